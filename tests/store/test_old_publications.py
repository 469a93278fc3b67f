"""A replica serves every snapshot that formats 1 and 2 published.

One replica follows the four stored publications together, since starting it is most of the cost.
"""

import contextlib
import json
import shutil
import tarfile
from pathlib import Path

import pytest

from sedem_client import Client
from sedem_stream.bench.launcher import DaemonProcess
from sedem_stream.store.published.index import PublishedIndex
from sedem_stream.store.published.location import INDEX_FILE, Location
from tests.store import test_version_1, test_version_1_classes, test_version_2, test_version_2_kinds
from tests.store.version_1 import make as make_1
from tests.store.version_1 import make_classes
from tests.store.version_2 import make as make_2
from tests.store.version_2 import make_kinds

PUBLICATIONS = {
    "first": make_1.HERE / "published",
    "classes": make_classes.HERE / "published",
    "second": make_2.HERE / "published",
    "kinds": Path("published"),  # It is in the archive.
}


def merge_publications(merged):
    """Copy every publication's pieces and entries as they are, each model under a longer name."""
    entries = {}
    for prefix, folder in PUBLICATIONS.items():
        stored = json.loads((folder / INDEX_FILE).read_text())
        assert PublishedIndex.read(Location(str(folder))).models.keys() == stored["models"].keys()
        entries |= {f"{prefix}.{name}": entry for name, entry in stored["models"].items()}
        shutil.copytree(folder / "pieces", merged / "pieces", dirs_exist_ok=True)
    (merged / INDEX_FILE).write_text(json.dumps(stored | {"models": entries}))


@pytest.fixture(scope="module")
def follower(tmp_path_factory):
    folder = tmp_path_factory.mktemp("publications")
    # The models name their pretrained stems by paths from the working folder.
    with contextlib.chdir(folder):
        with tarfile.open(make_kinds.ARCHIVE) as archive:
            archive.extractall(filter="data")
        make_classes.write_backbone()
        merge_publications(folder / "merged")
        with DaemonProcess("--follow", folder / "merged", "--device=cpu") as daemon:
            yield daemon


@pytest.mark.parametrize("name", make_1.MODELS)
def test_the_models_of_format_1(follower, name):
    with Client(follower.address, f"first.{name}") as client:
        test_version_1.assert_answers_as_well(client, name)


@pytest.mark.parametrize("name", make_classes.MODELS)
def test_every_class_of_format_1(follower, name):
    kind = make_classes.MODELS[name][0]
    expected = test_version_1_classes.EXPECTED[name]
    with Client(follower.address, f"classes.{name}") as client:
        test_version_1_classes.assert_answers_as_well(client, kind, expected)


@pytest.mark.parametrize("name", test_version_2.EXPECTED["published"])
def test_the_models_of_format_2(follower, name):
    expected = test_version_2.EXPECTED["published"][name]
    with Client(follower.address, f"second.{name}") as client:
        test_version_2.assert_answers_as_well(client, name, expected)


@pytest.mark.parametrize("name", make_kinds.KINDS)
def test_every_kind_of_format_2(follower, name):
    expected = test_version_2_kinds.EXPECTED["served"][name]
    with Client(follower.address, f"kinds.{name}") as client:
        test_version_2_kinds.assert_is_whole(client, make_kinds.KINDS[name], expected)
