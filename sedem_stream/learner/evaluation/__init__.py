"""How well the model does, measured on held-out predictions with no separate test set.

- `held_out` holds the predictions. They are made by `leave_one_out`, or else by `prequential`.
- `scorecard` computes the metrics from them, and `status` reports those.
- `review` ranks samples for a person to check or to label.
"""
