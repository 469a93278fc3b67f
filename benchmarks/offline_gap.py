"""One class-ordered pass through a daemon, beside offline logistic regression on the same features.

python -m benchmarks.offline_gap EMBEDDINGS.npz
python -m benchmarks.offline_gap PHOTO_FOLDER --stem resnet18
"""

from pathlib import Path

import click
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_client import Client
from sedem_stream.datasets import as_batch, batches, load, split_order
from sedem_stream.datasets.dataset import Dataset, Samples
from sedem_stream.learner import Settings, preset
from sedem_stream.learner.inputs import Schema, read_batch
from sedem_stream.service.process import DaemonProcess

BATCH = 256
# Weight penalties, for features of unit mean length. A validation fifth chooses among them.
PENALTIES = (1.0, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001)


def read_photos(folder: Path) -> Dataset:
    """One subfolder for each label."""
    suffixes = (".jpg", ".jpeg", ".png")
    paths = sorted(path for path in folder.glob("*/*") if path.suffix.lower() in suffixes)
    files = np.array([path.read_bytes() for path in paths], dtype=object)
    return Dataset.holding_out(folder.name, files, np.array([path.parent.name for path in paths]))


def one_pass_accuracy(data: Dataset, stem: str, per_task: int) -> float:
    order = split_order(data.y_train, per_task)
    with DaemonProcess("--stem", stem) as daemon, Client(daemon.address) as client:
        for x, labels in batches(data.x_train[order], data.y_train[order], BATCH):
            client.learn(x, labels)
        tests = batches(data.x_test, data.y_test, BATCH)
        answers = [label for x, _ in tests for label in client.predict(x).labels]
    return float(np.mean(np.array(answers) == data.y_test))


def stem_features(data: Dataset, settings: Settings, per_task: int) -> Dataset:
    """Images as the daemon's stem encodes them. Vectors stay as they were sent."""
    if data.x_train.ndim == 2:
        return data
    warmup = data.x_train[split_order(data.y_train, per_task)[: settings.warmup]]
    first = read_batch(as_batch(warmup), settings)
    schema = Schema.of(first, settings)
    encoder = schema.fit_encoder(schema.read(first, settings), settings)

    def encode(samples: Samples) -> Samples:
        whole = read_batch(as_batch(samples), settings)
        parts = (whole[at : at + BATCH] for at in range(0, len(whole), BATCH))
        return torch.cat([encoder(schema.read(part, settings)) for part in parts]).numpy()

    return Dataset(data.name, encode(data.x_train), data.y_train, encode(data.x_test), data.y_test)


def regression_accuracy(data: Dataset, penalty: float) -> float:
    names, ids = np.unique(data.y_train, return_inverse=True)
    centre = data.x_train.mean(0)
    length = np.linalg.norm(data.x_train - centre, axis=1).mean()
    train, test = (torch.tensor((x - centre) / length).float() for x in (data.x_train, data.x_test))
    weights = torch.zeros(len(names), train.shape[1], requires_grad=True)
    bias = torch.zeros(len(names), requires_grad=True)
    optimizer = torch.optim.LBFGS(
        [weights, bias], max_iter=300, history_size=20, line_search_fn="strong_wolfe"
    )

    def loss() -> Tensor:
        optimizer.zero_grad()
        total = F.cross_entropy(F.linear(train, weights, bias), torch.tensor(ids), reduction="sum")
        total = total + penalty * weights.square().sum() / 2
        total.backward()
        return total

    optimizer.step(loss)
    answers = F.linear(test, weights, bias).argmax(1).numpy()
    return float(np.mean(names[answers] == data.y_test))


@click.command(help=__doc__)
@click.argument("source")
@click.option("--stem", default=Settings.stem, show_default=True, help="For images.")
@click.option("--per-task", default=1, show_default=True, help="Labels that arrive together.")
@click.option("--fraction", default=1.0, help="Learn from this share of the training part.")
def main(source: str, stem: str, per_task: int, fraction: float) -> None:
    data = (read_photos(Path(source)) if Path(source).is_dir() else load(source)).thinned(fraction)
    labels = len(np.unique(data.y_train))
    click.echo(f"{labels} labels, {len(data.y_train)} samples learned, {len(data.y_test)} scored")
    streamed = 100 * one_pass_accuracy(data, stem, per_task)
    click.echo(f"one pass: {streamed:.2f}%")

    features = stem_features(data, preset(stem=stem), per_task)
    penalty = max(PENALTIES, key=lambda each: regression_accuracy(features.for_validation(), each))
    offline = 100 * regression_accuracy(features, penalty)
    click.echo(f"offline logistic regression (penalty {penalty}): {offline:.2f}%")
    click.echo(f"gap: {offline - streamed:.2f} points")


if __name__ == "__main__":
    main()
