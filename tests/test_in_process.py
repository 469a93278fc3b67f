import doctest

import numpy as np
import pytest
import torch

from sedem_stream import Sedem, in_process
from sedem_stream.errors import InvalidInput, NotFound
from sedem_stream.store.errors import Damaged
from tests.streams import SMALL, accuracy, blobs


def test_the_example_runs():
    results = doctest.testmod(in_process)
    assert results.attempted
    assert not results.failed


def test_a_loaded_model_goes_on_as_the_saved_one_does(tmp_path):
    model = Sedem(**SMALL)
    model.learn(*blobs(["cat", 7], 150))
    model.save(tmp_path / "model")
    twins = model, Sedem.load(str(tmp_path / "model"))
    x, labels = blobs(["bird", "fish"], 150)
    for twin in twins:
        twin.learn(x, labels)
        twin.rename("fish", "cod")
        twin.forget("cat")
    assert twins[0].status() == twins[1].status()
    assert twins[1].status().labels == {7: 75, "bird": 75, "cod": 75}
    assert np.array_equal(*(twin.predict(x).novelty for twin in twins))


def test_what_is_not_a_checkpoint_is_refused(tmp_path):
    with pytest.raises(NotFound):
        Sedem.load(tmp_path / "absent")
    torch.save({"weights": torch.ones(3)}, tmp_path / "pickled")
    with pytest.raises(Damaged, match="not a sedem checkpoint"):
        Sedem.load(tmp_path / "pickled")


def test_saving_into_a_missing_folder_names_it(tmp_path):
    with pytest.raises(FileNotFoundError) as caught:
        Sedem(**SMALL).save(tmp_path / "absent" / "model")
    assert caught.value.filename == str(tmp_path / "absent")


def test_an_unknown_setting_is_named():
    with pytest.raises(InvalidInput, match="'sed'"):
        Sedem(sed=1)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(("writer", "reader"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_a_file_opens_on_the_other_device(tmp_path, writer, reader):
    model = Sedem(device=writer, **SMALL)
    model.learn(*blobs([0, 1], 200))
    model.save(tmp_path / "model")
    moved = Sedem.load(tmp_path / "model", device=reader)
    moved.learn(*blobs([2, 3], 200))
    assert moved.status().device.startswith(reader)
    assert accuracy(moved, *blobs(range(4), 40, seed=1)) == 1
