"""Drift: detecting it for each label, telling its two kinds apart, and responding.

- In *covariate shift*, a label's inputs move to a region that no label occupies. The label gains a
  component there, and the event is `new_look`.
- In *concept drift*, inputs that had one label now get another. The component that models them
  changes its label, and the event is `new_answer`.

`monitor` watches the `signals` and makes a diagnosis, by the test in `shift_test`. `response` then
changes the model.
"""
