"""Many models in one daemon."""

from concurrent.futures import ThreadPoolExecutor
from itertools import repeat

from sedem_client import ModelInfo
from tests.streams import blobs, refused


def test_a_model_takes_the_preset_and_the_stem_that_it_was_created_with(connect):
    paper, mirrored = connect(), connect()
    paper.create_model(preset="paper")
    mirrored.create_model(stem="mirrored")
    listed = paper.list_models()
    assert ModelInfo(paper.model, "pixels", 0, None) in listed
    assert ModelInfo(mirrored.model, "mirrored", 0, None) in listed
    with refused("ALREADY_EXISTS"):
        paper.create_model()


def test_a_caller_picks_a_stem_only_from_the_list(client, tmp_path):
    for stem in ("resnet50", str(tmp_path)):
        with refused("INVALID_ARGUMENT", "--allow-stem"):
            client.create_model(stem=stem)
    with refused("INVALID_ARGUMENT", "unknown preset 'best'"):
        client.create_model(preset="best")


def test_deleting_a_model_under_load_frees_its_name_and_its_folder(taught, connect, data_dir):
    other = connect()
    other.learn(*blobs([1], 5))
    taught.create_checkpoint("kept")
    taught.predict(blobs(["cat"], 1)[0], ids=["a"])

    def rename_until_it_is_gone():
        with refused("NOT_FOUND"):
            for label in repeat("cat"):
                taught.rename(label, label)

    with ThreadPoolExecutor(2) as pool:
        writers = [pool.submit(rename_until_it_is_gone) for _ in range(2)]
        taught.delete_model()
    assert [writer.result() for writer in writers] == [None, None]
    assert not (data_dir / "models" / taught.model).exists()

    taught.learn([[1.0, 2.0]], ["fresh"])
    assert (taught.status().labels, taught.list_checkpoints()) == ({"fresh": 1}, [])
    assert taught.feedback(["a"], ["cat"]).expired_ids == ("a",)
    assert other.status().labels == {1: 5}
