"""The two distributions, built and installed side by side, without their dependencies."""

import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# The dependencies are borrowed from the tests' own environment, last on the path.
FIND_CLIENT = f"""
import sys
sys.path.append({sysconfig.get_path("purelib")!r})
import sedem_client
print(sedem_client.__file__)
"""


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    for project in (ROOT, ROOT / "client"):
        run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=project)
    return list(folder.iterdir())


def test_the_wheel_holds_the_console(wheels):
    folder = ROOT / "sedem_stream/service/http/console"
    files = {path.relative_to(ROOT).as_posix() for path in folder.rglob("*.*")}
    (wheel,) = (each for each in wheels if each.name.startswith("sedem_stream"))
    with zipfile.ZipFile(wheel) as archive:
        assert set(archive.namelist()) > files > set()


@pytest.mark.parametrize(
    ("first", "second"), [("sedem-client", "sedem-stream"), ("sedem-stream", "sedem-client")]
)
def test_uninstalling_one_leaves_the_other_its_client(wheels, tmp_path, first, second):
    venv.create(tmp_path, symlinks=True)
    python = tmp_path / "bin/python"
    pip = sys.executable, "-m", "pip", "--python", python, "--disable-pip-version-check"
    run(*pip, "install", "--no-index", "--no-deps", "--no-compile", "--ignore-installed", *wheels)

    run(*pip, "uninstall", "--yes", first)
    assert Path(run(python, "-I", "-c", FIND_CLIENT).strip()).is_relative_to(tmp_path)
    run(*pip, "uninstall", "--yes", second)
    assert not list(tmp_path.glob("lib/*/site-packages/sedem*"))
