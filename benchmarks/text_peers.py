"""Labels added in rounds, from a few texts each, beside other libraries on the same encoder.

python -m benchmarks.text_peers TRAIN.csv TEST.csv

The tables have the columns `text` and `label`. The peers are no dependencies of this project:
install `adaptive-classifier` and `setfit` in an environment of their own.
"""

import tempfile
import time
from abc import ABC, abstractmethod
from contextlib import ExitStack
from importlib import import_module

import click
import numpy as np
import pandas as pd

from sedem_client import Client
from sedem_stream.bench.launcher import DaemonProcess
from sedem_stream.bench.usage import cpu_seconds

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
# SetFit's default is every pair of texts, which for 1,500 texts is 140,000 steps.
SETFIT_STEPS = 500


class Contender(ABC):
    """Its encoder is loaded once it is made, so that no figure includes that."""

    @abstractmethod
    def __init__(self, stack: ExitStack, seed: int) -> None: ...

    @abstractmethod
    def learn(self, rounds: list[pd.DataFrame]) -> None: ...

    @abstractmethod
    def predict(self, texts: list[str]) -> list[str]: ...

    def cpu_seconds(self) -> float:
        return time.process_time()


class Served(Contender):
    """A daemon with its log on disk. Its CPU time is added to the client's."""

    def __init__(self, stack: ExitStack, seed: int) -> None:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        options = "--data-dir", folder, "--text-stem", ENCODER, "--set", f"seed={seed}"
        self._daemon = stack.enter_context(DaemonProcess(*options))
        self._client = stack.enter_context(Client(self._daemon.address, "warmup"))
        self._client.learn(["This loads the encoder."], ["none"])
        self._client.model = "rounds"

    def learn(self, rounds: list[pd.DataFrame]) -> None:
        for each in rounds:
            self._client.learn(list(each.text), list(each.label))

    def predict(self, texts: list[str]) -> list[str]:
        return list(map(str, self._client.predict(texts).labels))

    def cpu_seconds(self) -> float:
        return time.process_time() + cpu_seconds(self._daemon.pid)


class Adaptive(Contender):
    def __init__(self, stack: ExitStack, seed: int) -> None:
        library = import_module("adaptive_classifier")
        self._model = library.AdaptiveClassifier(ENCODER, seed=seed, use_onnx=False)

    def learn(self, rounds: list[pd.DataFrame]) -> None:
        for each in rounds:
            self._model.add_examples(list(each.text), list(each.label))

    def predict(self, texts: list[str]) -> list[str]:
        return [best for ((best, _),) in self._model.predict_batch(texts, k=1)]


class SetFit(Contender):
    """It cannot add a label, so it is fitted once, on all the rounds."""

    def __init__(self, stack: ExitStack, seed: int) -> None:
        self._library = import_module("setfit")
        self._model = self._library.SetFitModel.from_pretrained(ENCODER)
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        self._arguments = self._library.TrainingArguments(
            folder, max_steps=SETFIT_STEPS, seed=seed, save_strategy="no", report_to="none"
        )

    def learn(self, rounds: list[pd.DataFrame]) -> None:
        samples = import_module("datasets").Dataset.from_pandas(pd.concat(rounds))
        self._library.Trainer(self._model, self._arguments, train_dataset=samples).train()

    def predict(self, texts: list[str]) -> list[str]:
        return list(self._model.predict(texts))


CONTENDERS: dict[str, type[Contender]] = {
    "sedem": Served,
    "adaptive-classifier": Adaptive,
    "setfit": SetFit,
}


def in_rounds(table: pd.DataFrame, count: int, shots: int, seed: int) -> list[pd.DataFrame]:
    drawn = table.groupby("label").sample(shots, random_state=seed)
    labels = np.random.default_rng(seed).permutation(drawn.label.unique().tolist())
    return [drawn[drawn.label.isin(part)] for part in np.array_split(labels, count)]


@click.command(help=__doc__)
@click.argument("train")
@click.argument("test")
@click.option("--only", multiple=True, type=click.Choice(list(CONTENDERS)), help="By default, all.")
@click.option("--rounds", default=10, show_default=True)
@click.option("--shots", default=10, show_default=True, help="Texts of each label.")
@click.option("--seed", "seeds", multiple=True, default=[0], help="Draws the texts and the order.")
def main(
    train: str, test: str, only: tuple[str, ...], rounds: int, shots: int, seeds: tuple[int, ...]
) -> None:
    learned, scored = (pd.read_csv(path, dtype=str) for path in (train, test))
    for seed in seeds:
        for name in only or CONTENDERS:
            with ExitStack() as stack:
                contender = CONTENDERS[name](stack, seed)
                start = contender.cpu_seconds()
                contender.learn(in_rounds(learned, rounds, shots, seed))
                middle = contender.cpu_seconds()
                accuracy = (scored.label == contender.predict(list(scored.text))).mean()
                click.echo(
                    f"{name}, seed {seed}: {accuracy:.2%}; CPU seconds to learn "
                    f"{middle - start:.1f}, to answer {contender.cpu_seconds() - middle:.1f}"
                )


if __name__ == "__main__":
    main()
