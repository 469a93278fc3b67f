"""Every `sh` and `python` example of the README and docs/, page by page, on a real daemon.

A page starts in a folder that holds the files of `workplace`. A block that follows the line
`<!-- not run: REASON -->` is left out. Every benchmark runs scaled down, whether or not an example
has it.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import pytest
from river.datasets import ImageSegments

from sedem_client import Client
from sedem_stream.cli.commands.bench import bench
from sedem_stream.cli.commands.bench_parts import COST_PARTS, SPEED_PARTS
from tests import scaled_down
from tests.photos import write_photos
from tests.texts import tickets

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"(<!-- not run: .*?-->\s*)?^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# Installing, containers and grpcurl are left out. `serve` and `bench` are noted in a file, and
# run once their block has ended.
PRELUDE = r"""
set -euo pipefail
for name in cd docker git grpcurl make pip pytest source .ci/run; do eval "$name() { :; }"; done
python() {
  case "$*" in
    "-m venv"*) ;;
    "server.py"*) sedem serve "${@:2}" ;;
    "-m tests.reliability."*) test -f "$REPOSITORY/${2//.//}.py" ;;
    *) command python "$@" ;;
  esac
}
python3() { python "$@"; }
sedem() {
  case "$*" in
    serve* | bench*) printf '%q ' "$@" >>"$NOTED" && echo >>"$NOTED" ;;
    *) command sedem "$@" ;;
  esac
}
"""

# What a benchmark is given when no example runs it. A scenario that is not here gets `mnist`.
ARGUMENTS = {
    "cost texts": ["--texts", "trec.csv"],
    "late-column": ["--fraction", "0.01"],
    "many-labels": ["--fraction", "0.01"],
    "random-labels": ["--fraction", "0.0002"],
}


def examples(page):
    """Return the language and the code of each block that is to run."""
    blocks = BLOCK.findall(page.read_text())
    return [(kind, code) for skip, kind, code in blocks if kind in ("sh", "python") and not skip]


def benchmarks_without_an_example():
    """Return every scenario, and every part of `speed` and `cost`, that no example runs."""
    code = "".join(code for page in PAGES for _, code in examples(page))
    in_examples = set()
    for words in re.findall(r"^sedem bench ((?:\w[\w-]* ?)+)", code, re.MULTILINE):
        command, *parts = words.split()
        in_examples |= {command, *(f"{command} {part}" for part in parts)}
    benchmarks = [name for name in bench.commands if name not in ("speed", "cost")]
    benchmarks += [f"speed {part}" for part in SPEED_PARTS]
    benchmarks += [f"cost {part}" for part in COST_PARTS]
    return [name for name in benchmarks if name not in in_examples]


@pytest.fixture
def workplace(tmp_path, monkeypatch, client):
    """Write the files that the examples assume, and afterwards delete the models that they made."""
    write_photos(tmp_path / "photos", ["bolt", "nut"], 3)
    write_photos(tmp_path / "new-photos", ["bolt", "nut"], 1, seed=1)
    rows = pd.DataFrame(x | {"label": y} for x, y in ImageSegments().take(200))
    rows[:150].to_csv(tmp_path / "parts.csv", index=False)
    rows[150:].to_csv(tmp_path / "new-parts.csv", index=False)
    named = tickets(36).assign(id=[f"T-{n}" for n in range(71, 107)])
    named[:30].to_csv(tmp_path / "tickets.csv", index=False)
    named[30:].drop(columns="label").to_csv(tmp_path / "new-tickets.csv", index=False)
    listings = {"title": ["Hex bolt", "Wing nut"], "picture": ["photos/bolt/0-0.JPG", None]}
    listings |= {"price": [4.9, None], "label": ["bolt", "nut"]}
    pd.DataFrame(listings).to_csv(tmp_path / "listings.csv", index=False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("SEDEM_ADDRESS", client.address)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("REPOSITORY", str(ROOT))
    monkeypatch.setenv("NOTED", str(tmp_path / "noted"))
    earlier = {model.name for model in client.list_models()}
    # Ray's socket paths would not fit under pytest's folder.
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setenv("RAY_TMPDIR", folder)
        yield
    for name in {model.name for model in client.list_models()} - earlier:
        client.model = name
        client.delete_model()


def run_noted(request):
    """Run the `serve` and `bench` commands that the latest block has noted."""
    noted = Path(os.environ["NOTED"])
    commands = [shlex.split(line) for line in noted.read_text().splitlines()]
    for name, *words in commands:
        if name == "bench":
            scaled_down.bench(*words)
    daemons = [words for name, *words in commands if name == "serve"]
    scaled_down.serve(daemons, bucket=lambda: request.getfixturevalue("bucket"))


@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
def test_a_pages_examples_run(page, workplace, client, daemon, request):
    # The default text stem would be a download.
    for name in set(re.findall(r"--model (tickets|listings)\b", page.read_text())):
        with Client(client.address, name) as other:
            other.create_model(text_stem="ngrams")
    variables = {}
    for kind, code in examples(page):
        code = code.replace("127.0.0.1:50051", client.address)
        code = code.replace("127.0.0.1:8080", daemon.http_address)
        if kind == "python" and "import tritonclient" not in code:
            exec(compile(code, page.name, "exec"), variables)
            continue
        if kind == "python":
            command = [ROOT / ".tools/clients/bin/python", "-c", code]
            if not command[0].exists():
                pytest.skip("`make test` installs Triton's client, which this page uses")
        else:
            command = ["bash", "-c", PRELUDE + code.replace(".venv/bin/", "") + "wait"]
        Path(os.environ["NOTED"]).write_text("")
        result = subprocess.run(command, input="", capture_output=True, text=True)
        assert result.returncode == 0, f"{code}\n{result.stderr}"
        run_noted(request)


@pytest.mark.parametrize("name", benchmarks_without_an_example())
def test_a_benchmark_that_no_example_has_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    usual_arguments = [] if " " in name else ["mnist"]
    scaled_down.bench(*name.split(), *ARGUMENTS.get(name, usual_arguments))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text())
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
