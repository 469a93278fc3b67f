"""Edits of a model whose stems are pretrained."""

import pytest

from sedem_stream import Sedem
from tests.features.inputs.test_mixed import listings
from tests.streams import SMALL, answers


@pytest.mark.parametrize("column", ["body", None], ids=["texts", "mixed rows"])
def test_edits_are_exact_and_run_no_stem_again(text_model, backbone, graph_runs, column):
    rows, labels = listings(24)
    x = [row[column] for row in rows] if column else rows
    edited, clean = (Sedem(text_stem=text_model, stem=backbone, **SMALL) for _ in range(2))
    edited.learn(x, ["wrong", *labels[1:]], ids=range(24))
    clean.learn(x[:-2], labels[:-2], ids=range(22))
    assert graph_runs

    graph_runs.clear()
    edited.relabel([0], labels[:1])
    edited.delete([22, 23])
    edited.rebuild()
    clean.rebuild()
    assert not graph_runs
    assert answers(edited, x) == answers(clean, x)
