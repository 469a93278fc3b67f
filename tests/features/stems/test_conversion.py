import os

import pytest
import torch
from torch import nn

from sedem_stream.features.stems import conversion
from sedem_stream.features.stems.conversion import to_onnx
from tests.features.conftest import seeded

EXAMPLES = [seeded(lambda n=n: (torch.zeros(n), torch.randn(n, 4))) for n in (2, 9)]


class Network(nn.Module):
    def __init__(self, last=lambda rows: rows):
        super().__init__()
        self.layers, self.last = seeded(lambda: nn.Sequential(nn.Linear(4, 4), nn.Dropout())), last

    def forward(self, unread, rows):
        return self.last(self.layers(rows))


def test_a_graph_gives_the_networks_output_at_sizes_between_the_examples(graph_runs, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    with torch.inference_mode():
        graph = to_onnx("linear", network := Network(), EXAMPLES)
    inputs = torch.zeros(5), seeded(lambda: torch.randn(5, 4))
    torch.testing.assert_close(graph(*inputs), network(*inputs))
    assert graph_runs[-1] == (5, 4)
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


@pytest.mark.parametrize(
    ("last", "reason"),
    [
        (lambda rows: rows if rows.shape[0] < 5 else -rows, "other features"),
        (torch.special.i0e, "special_i0e"),
    ],
    ids=["a branch", "an unknown operator"],
)
def test_a_network_that_cannot_be_converted_runs_in_torch(last, reason, caplog, capfd):
    assert to_onnx("odd", network := Network(last), EXAMPLES) is network
    assert "stem 'odd' runs in torch" in caplog.text and reason in caplog.text
    assert not capfd.readouterr().out


def test_the_users_module_and_a_large_network_are_left_as_they_are(monkeypatch):
    assert to_onnx("module:0", network := Network(), EXAMPLES) is network
    monkeypatch.setattr(conversion, "MAX_NETWORK_BYTES", 64)
    assert to_onnx("large", network, EXAMPLES) is network
