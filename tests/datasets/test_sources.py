import struct

import numpy as np
import pytest

from sedem_stream.datasets import batches, load
from sedem_stream.errors import InvalidInput

X = np.arange(100.0).reshape(50, 2)
Y = np.arange(50) % 5


def archive(tmp_path, **arrays):
    np.savez(tmp_path / "data.npz", **arrays)
    return tmp_path / "data.npz"


def test_an_archive_keeps_its_own_test_part(tmp_path):
    data = load(archive(tmp_path, x_train=X, y_train=Y[:, None], x_test=X[:3], y_test=Y[:3]))
    assert (data.x_train == X).all()
    assert data.y_train.tolist() == Y.tolist()
    assert data.y_test.tolist() == [0, 1, 2]


def test_training_validation_and_test_parts_share_no_sample(tmp_path):
    data = load(archive(tmp_path, x=X, y=Y))
    tuning = data.for_validation()
    parts = [tuning.x_train, tuning.x_test, data.x_test]
    assert [len(part) for part in parts] == [32, 8, 10]
    assert sorted(np.concatenate(parts)[:, 0]) == X[:, 0].tolist()
    assert (tuning.x_test[:, 0] // 2 % 5 == tuning.y_test).all()


def test_thinning_leaves_the_test_part_whole():
    data = load("segments").thinned(0.25)
    assert (data.x_train.shape, data.x_test.shape) == ((462, 18), (462, 18))


def test_batches_cover_the_samples_with_plain_labels():
    parts = list(batches(X, Y, 20))
    assert [len(x) for x, _ in parts] == [20, 20, 10]
    assert type(parts[0][1][0]) is int


def test_mnist_comes_from_torchvisions_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    raw = tmp_path / "hub/datasets/MNIST/raw"
    raw.mkdir(parents=True)
    for part, count in [("train", 3), ("t10k", 2)]:
        images = struct.pack(">4i", 2051, count, 28, 28) + bytes(count * 784)
        labels = struct.pack(">2i", 2049, count) + bytes(range(count))
        (raw / f"{part}-images-idx3-ubyte").write_bytes(images)
        (raw / f"{part}-labels-idx1-ubyte").write_bytes(labels)
    data = load("mnist")
    assert (data.x_train.shape, data.x_train.dtype) == ((3, 28, 28), np.uint8)
    assert data.y_test.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"images": X}, "needs x_train and y_train; it has images"),
        ({"x": X, "y": Y[:7]}, "one label for each"),
        ({"x": X, "y": Y / 2}, "labels are integers or strings"),
        ({"x": X[:3], "y": Y[:3]}, "too few"),
    ],
)
def test_a_malformed_archive_is_refused(tmp_path, arrays, cause):
    with pytest.raises(InvalidInput, match=cause):
        load(archive(tmp_path, **arrays))


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(InvalidInput, match="mnist, cifar10"):
        load("minst")
