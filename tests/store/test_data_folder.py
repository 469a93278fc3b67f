from contextlib import closing

import pytest

from sedem_stream.store.data_folder import DataFolder
from sedem_stream.store.errors import NewerFormat, StorageFailure


def test_a_folder_is_held_by_one_daemon_at_a_time(tmp_path):
    with closing(DataFolder(tmp_path)), pytest.raises(StorageFailure, match="in use"):
        DataFolder(tmp_path)
    DataFolder(tmp_path).close()


def test_a_folder_of_a_newer_release_is_refused(tmp_path):
    (tmp_path / "sedem.json").write_text('{"format_version": 99}')
    with pytest.raises(NewerFormat, match="format version 99"):
        DataFolder(tmp_path)


def test_someone_else_s_models_folder_is_left_alone(tmp_path):
    (tmp_path / "models" / "resnet").mkdir(parents=True)
    with pytest.raises(StorageFailure, match=r"no sedem\.json"):
        DataFolder(tmp_path)


def test_a_model_appears_whole_or_not_at_all(tmp_path):
    with closing(DataFolder(tmp_path)) as data:
        with pytest.raises(KeyError), data.creating("half"):
            raise KeyError
        assert data.models() == []


def test_what_a_killed_daemon_was_writing_is_removed(tmp_path):
    DataFolder(tmp_path).close()
    (draft := tmp_path / "models" / "m" / "automatic" / ".staging-abc").mkdir(parents=True)
    DataFolder(tmp_path).close()
    assert not draft.exists()


def test_a_folder_whose_name_no_model_can_have_is_left_alone(tmp_path):
    """It could be neither called nor deleted, and replicas would refuse an index that named it."""
    DataFolder(tmp_path).close()
    for name in ("parts", "parts (copy)"):
        (tmp_path / "models" / name).mkdir()
    with closing(DataFolder(tmp_path)) as data:
        assert [model.name for model in data.models()] == ["parts"]
    assert not list((tmp_path / "models" / "parts (copy)").iterdir())
