"""In process, a batch is learned whole or not at all, wherever Ctrl-C comes."""

import pickle
import signal
import sys
from contextlib import contextmanager
from itertools import count
from unittest.mock import patch

import pandas as pd
import pytest

from sedem_stream import Sedem, SedemClassifier
from sedem_stream.learner import Learner
from sedem_stream.store.history.history import History
from tests.runtime.test_edits import answers, stream, taught
from tests.streams import SMALL

X, LABELS, IDS = stream(150)


@pytest.mark.parametrize("history", ["1MiB", 0])
@pytest.mark.parametrize(("kind", "method"), [(Learner, "learn"), (History, "append")])
def test_an_interrupted_batch_is_not_learned_at_all(history, kind, method):
    model, never = (taught(X[:100], LABELS[:100], IDS[:100], history=history) for _ in range(2))
    original = getattr(kind, method)

    def interrupted(*args, **options):
        original(*args, **options)
        raise KeyboardInterrupt

    with patch.object(kind, method, interrupted), pytest.raises(KeyboardInterrupt):
        model.learn(X[100:], ["secret"] * 50, ids=[f"secret {row}" for row in range(50)])
    assert b"secret" not in pickle.dumps(model)
    for each in (model, never):
        each.learn(X[100:], LABELS[100:], ids=IDS[100:])
    assert answers(model) == answers(never)


@contextmanager
def interrupted_as_a_transaction_ends(place):
    """Python handles a signal as it enters a function, which may be a block's `__exit__`."""
    ends = count()

    def on_call(frame, *_):
        if frame.f_code.co_qualname != "_GeneratorContextManager.__exit__":
            return
        if frame.f_locals["self"].gen.__name__ == "transaction" and next(ends) == place:
            raise KeyboardInterrupt

    previous = sys.gettrace()
    sys.settrace(on_call)
    try:
        yield
    finally:
        sys.settrace(previous)


def test_an_interrupted_transaction_takes_no_later_write_with_it():
    model, tracebacks = Sedem(**SMALL), []
    for row in range(60):
        try:
            with interrupted_as_a_transaction_ends(place=row):
                model.learn(X[row : row + 1], ["interrupted"], ids=[f"interrupted {row}"])
        except KeyboardInterrupt as error:
            tracebacks.append(error)  # As a notebook does, which keeps the block suspended.
        model.learn(X[row : row + 1], ["later"], ids=[f"later {row}"])
        for error in tracebacks:
            error.__traceback__ = None
    assert 0 < len(tracebacks) < 60
    counts = model.status().labels
    assert counts["later"] == 60
    assert counts == {label: len(model.samples(100, label=label)) for label in counts}


def test_the_river_classifier_finishes_its_batch_first():
    model, never = SedemClassifier(**SMALL), SedemClassifier(**SMALL)
    rows, labels = pd.DataFrame(X), pd.Series(LABELS)
    original = Learner.learn

    def interrupted(*args):
        signal.raise_signal(signal.SIGINT)
        return original(*args)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with patch.object(Learner, "learn", interrupted), pytest.raises(KeyboardInterrupt):
            model.learn_many(rows, labels)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous)
    never.learn_many(rows, labels)
    assert model.predict_proba_many(rows).equals(never.predict_proba_many(rows))
