"""The two distributions, built and installed as a user would, but with nothing downloaded."""

import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from sedem_stream import extras

ROOT = Path(__file__).parents[1]
# These are imported only once their extra is known to be there.
BEHIND_AN_EXTRA = (
    "sedem_stream.bench.models.offline",
    "sedem_stream.bench.plots",
    "sedem_stream.cli.llm",
    "sedem_stream.ingest.kafka.",
    "sedem_stream.on_ray.",
)
USE_IT = f"""
import importlib, pkgutil, sys
import sedem_client, sedem_stream

assert sedem_client.__file__.startswith(sys.prefix) and sedem_stream.__file__.startswith(sys.prefix)
for module in pkgutil.walk_packages(sedem_stream.__path__, "sedem_stream."):
    if not module.name.startswith({(*BEHIND_AN_EXTRA, "sedem_stream.__main__")}):
        importlib.import_module(module.name)

model = sedem_stream.Sedem()
model.learn([dict(grams=grams) for grams in range(300)], ["grape"] * 150 + ["apple"] * 150)
assert model.predict([dict(grams=8)]).labels == ["grape"]
"""


def run(*command, status=0, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == status, result.stderr
    return result


def project_in(folder):
    return tomllib.loads((folder / "pyproject.toml").read_text())["project"]


def needed_for(requirements):
    """The names of the distributions that pip would install."""
    pending, seen = [(text, "") for text in requirements], set()
    while pending:
        text, parents_extra = pending.pop()
        requirement = Requirement(text)
        if requirement.marker and not requirement.marker.evaluate({"extra": parents_extra}):
            continue
        for extra in ("", *requirement.extras):
            if (requirement.name, extra) not in seen:
                seen.add((requirement.name, extra))
                pending += [(each, extra) for each in metadata.requires(requirement.name) or []]
    return {name for name, _ in seen}


def installed(project, folder):
    """Install a project's wheel in a new environment, which borrows only what that depends on."""
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=project)
    (wheel,) = folder.glob("*.whl")
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    names = needed_for(project_in(project)["dependencies"])
    entries = {file.parts[0] for name in names for file in metadata.files(name)}
    for entry in entries - {"..", "__pycache__"}:
        (packages / entry).symlink_to(Path(sysconfig.get_path("purelib"), entry))
    pip = sys.executable, "-m", "pip", "--python", folder / "bin/python"
    run(*pip, "install", "--no-index", "--no-compile", wheel)
    return folder


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """An environment with no extra."""
    return installed(ROOT, tmp_path_factory.mktemp("plain"))


def test_the_wheel_holds_two_packages_and_the_console(plain):
    with zipfile.ZipFile(next(plain.glob("*.whl"))) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert {name.partition("/")[0] for name in names} == {"sedem_stream", "sedem_client"}
    console = (ROOT / "sedem_stream/service/http/console").rglob("*.*")
    assert names > {path.relative_to(ROOT).as_posix() for path in console} > set()


def test_the_plain_install_imports_and_learns(plain):
    run(plain / "bin/python", "-I", "-c", USE_IT)


def test_a_command_names_the_extra_that_it_lacks(plain, taught):
    (plain / "rows.parquet").write_bytes(b"PAR1")
    sedem = plain / "bin/python", "-I", plain / "bin/sedem"
    daemon = "--address", taught.address, "--model", taught.model
    for extra, *words in [
        ("parquet", "learn", "rows.parquet"),
        ("kafka", "learn", "kafka://127.0.0.1:1/rows"),
        ("teacher", "predict", "-", "--teacher", "http://127.0.0.1:1"),
        ("bench", "evaluate", "-", "--confusion", "confusion.png"),
    ]:
        refusal = run(*sedem, *words, *daemon, status=1, cwd=plain, input="").stderr
        assert refusal.endswith(f"`{extra}` extra; in a clone, run: pip install '.[{extra}]'\n")


def test_each_extra_brings_the_modules_that_are_looked_for():
    declared = project_in(ROOT)["optional-dependencies"]
    assert declared.keys() - {"dev"} == extras.MODULES.keys()
    for extra, modules in extras.MODULES.items():
        names = [Requirement(each).name.replace("-", "_") for each in declared[extra]]
        assert tuple(names) == modules
        assert extras.has_extra(extra)


def test_the_client_installs_alone(tmp_path):
    python = installed(ROOT / "client", tmp_path) / "bin/python"
    run(python, "-I", "-c", "import sedem_client")
    assert not list(tmp_path.glob("lib/*/site-packages/torch*"))
