"""The commands that talk to a daemon."""

import json
import re
import subprocess
import sys

import pytest

from tests.forking import forked_daemons
from tests.streams import blobs


@pytest.fixture
def sedem(run):
    return lambda *words, **expected: run(*words, **expected).output


def test_help_does_not_import_torch():
    check = (
        "import sys; from sedem_stream.cli import main\n"
        "for words in ([], ['serve']): main([*words, '--help'], standalone_mode=False)\n"
        "assert 'torch' not in sys.modules"
    )
    result = subprocess.run([sys.executable, "-c", check], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "--data-dir" in result.stdout


def test_status_shows_labels_as_text(sedem, taught):
    taught.learn(*blobs(["[bold]x\x1b[2J"], 1))
    shown = sedem("status")
    assert re.search(r"samples held\s+101", shown)
    assert r"[bold]x\x1b[2J" in shown
    assert json.loads(sedem("status", "--json"))["labels"]["cat"] == 50


def test_a_refusal_is_one_line(sedem):
    assert re.fullmatch(r"Error: there is no model named .*\n", sedem("status", status=1))


def test_health(sedem):
    assert "is serving" in sedem("health")


def test_forget_and_rename(sedem, taught):
    taught.learn(*blobs([7], 1))
    sedem("forget", 7)
    sedem("rename", "cat", "lion")
    sedem("rename", "dog", 8)
    assert list(taught.status().labels) == ["lion", 8]


def test_forgotten_samples_leave_every_count(sedem, taught):
    assert taught.forget("cat").samples_seen == 100
    assert re.search(r"samples held\s+50\b", sedem("status"))
    assert json.loads(sedem("status", "--json"))["samples_held"] == 50
    assert re.search(rf"{taught.model}\s+\S+\s+50\b", sedem("model", "list"))


def test_models(sedem, client):
    sedem("model", "create", client.model, "--preset", "paper")
    assert re.search(rf"{client.model}\s+pixels", sedem("model", "list"))
    assert "Aborted" in sedem("model", "delete", client.model, status=1)
    sedem("model", "delete", client.model, "--yes")
    assert client.model not in sedem("model", "list")


def test_checkpoints(sedem, taught, tmp_path):
    sedem("checkpoint", "create", "monday")
    sedem("checkpoint", "export", "monday", tmp_path / "file")
    sedem("checkpoint", "delete", "monday")
    taught.forget("cat")
    sedem("checkpoint", "import", "backup", tmp_path / "file")
    listed = sedem("checkpoint", "list")
    assert re.search(r"backup\s+100", listed)
    assert "monday" not in listed
    sedem("checkpoint", "rollback", "backup")
    assert "cat" in taught.status().labels


def test_the_demo_adds_experts_and_keeps_the_first_task(sedem):
    with forked_daemons():
        printed = sedem("demo")
    (last_row,) = re.findall(r"^task 4 +(\d+) +([\d.]+)%", printed, re.MULTILINE)
    experts, first_task = map(float, last_row)
    assert experts > 1
    assert first_task > 85
