import re
import subprocess
import sys

import numpy as np
import psutil
from playwright.sync_api import expect
from sklearn.datasets import load_digits

from sedem_client import Client
from sedem_stream.cli.demos.console import WRONG_LABELS, bundled_datasets, prepare


def test_the_demo_leaves_work_to_do_until_it_is_stopped(visit, tmp_path):
    digits = load_digits(n_class=4)
    x, y = (digits.images[:250] * 15).astype(np.uint8), digits.target[:250]
    np.savez(file := tmp_path / "digits.npz", x=x, y=y)
    command = [sys.executable, "-m", "sedem_stream", "demo", "--console", "--data", file]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        try:
            line = next(line for line in demo.stdout if "The console is at" in line)
            url, address = re.findall(r"at ([^\s,]+)", line)
            (daemon,) = psutil.Process(demo.pid).children()
            with Client(address, "demo") as client:
                assert set(client.status().labels) == {0, 1, 2}
                suspects = client.suspects(WRONG_LABELS, inputs=True)
            truth = {image.tobytes(): label for image, label in zip(x, y, strict=True)}
            assert sum(truth[s.input.tobytes()] != s.label for s in suspects) > WRONG_LABELS / 2
            user = visit(url, "demo")
            user.open("review")
            expect(user.cards.locator("img")).to_have_count(24)
            user.open("overview")
        finally:
            demo.terminate()
    assert demo.returncode == 0
    assert not daemon.is_running()
    expect(user.connection).to_contain_text("The daemon cannot be reached")


def test_the_default_data_can_be_taught(client):
    kinds = {}
    for dataset in bundled_datasets():
        client.model = dataset.name
        prepare(client, dataset.thinned(0.03))
        kinds[dataset.name] = set(client.status().inputs.values())
    assert kinds == {"docstrings": {"text"}, "digits": {"image"}, "segments": {"number"}}
