"""Steps lengthen while a stream is calm, and shorten as soon as it is not."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sedem_stream.learner.pipeline import Pipeline
from tests.learner.teaching import clusters, pipeline_of, small_learner, teach, teach_tasks


def steps_of(lesson, memory_size=0):
    """Map the first sample's number to the length, for each step of `lesson(learner)`."""
    steps = {}
    step = Pipeline._step

    def recorded(pipeline, rows, now):
        steps[now] = step(pipeline, rows, now)
        return steps[now]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Pipeline, "_step", recorded)
        lesson(small_learner(buffer_capacity=300, warmup=1, memory_size=memory_size))
    return steps


def test_steps_grow_until_a_new_label_begins_a_short_one():
    steps = steps_of(lambda learner: teach_tasks(learner, [[0, 1], [2, 3]], rows=1501))
    assert (steps[0], max(steps.values()), steps[1501]) == (32, 256, 32)


def test_drift_cuts_a_long_step_short():
    def lesson(learner):
        teach(learner, *clusters(["a", "b"], 2000), batch=500)
        teach(learner, clusters(["turned"], 300)[0], ["a"] * 300)

    ends = [start + length for start, length in steps_of(lesson).items()]
    assert 2000 < min(end for end in ends if end > 2000) <= 2032


def test_a_column_that_begins_to_vary_begins_a_short_step():
    x, labels = clusters(["a", "b"], 1300)
    x[:1001, 0] = 0
    assert steps_of(lambda learner: teach(learner, x, labels))[1001] == 32


def test_a_stream_that_is_seen_to_wander_keeps_to_short_steps():
    def lesson(learner):
        x, labels = clusters(["a", "b"], 1280)
        walk = 0.1 * np.random.default_rng(0).normal(size=x.shape).cumsum(0)
        teach(learner, x + walk, labels)

    assert {length for start, length in steps_of(lesson).items() if start > 800} == {32}


@settings(derandomize=True, deadline=None, max_examples=8)
@given(st.lists(st.integers(1, 400), min_size=2, max_size=3), st.integers(3, 500))
def test_batches_do_not_move_the_steps(tasks, batch):
    parts = [clusters([task], rows) for task, rows in enumerate(tasks)]
    x, labels = (np.concatenate(each) for each in zip(*parts, strict=True))
    batched = steps_of(lambda learner: teach(learner, x, labels, batch), memory_size=99)
    assert batched == steps_of(
        lambda learner: teach(learner, x, labels, len(labels)), memory_size=99
    )


def test_with_a_memory_a_step_ends_wherever_a_fit_falls_due():
    steps = steps_of(lambda learner: teach(learner, *clusters("ab", 1100)), memory_size=99)
    ends = {start + length for start, length in steps.items()}
    assert {*range(1, 9), *range(512, 1025, 128)} <= ends


def test_a_step_that_the_next_batch_ends_is_reported_with_that_batch():
    learner = small_learner(buffer_capacity=300)
    x, labels = clusters(["a", "b"], 1256)
    teach(learner, x[:1000], labels[:1000])
    # On to the end of a step, so that the next has room for all of the shifted samples.
    while pipeline_of(learner).batcher.waiting:
        row = learner.samples_seen
        teach(learner, x[[row]], [labels[row]])
    assert teach(learner, clusters(["turned"], 100)[0], ["a"] * 100) == []
    events = teach(learner, *clusters(["new"], 1))
    assert "new_look" in {event.kind for event in learner.snapshot().status.events}
    assert events == learner.snapshot().status.events
