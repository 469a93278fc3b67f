"""`sedem learn` and `sedem evaluate` on tables of texts or photos, beside what they should match.

python -m benchmarks.raw_files texts TRAIN.csv TEST.csv [--stem ngrams]
python -m benchmarks.raw_files photos TRAIN.csv TEST.csv [--resolution N]
python -m benchmarks.raw_files mixed TRAIN.csv TEST.csv --text COLUMN

Each table has a column `label`. The first two kinds have one other, of texts or of photos' paths.
"""

import json
import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
from sklearn import (  # type: ignore[import-untyped]
    feature_extraction,
    linear_model,
    model_selection,
    pipeline,
)

from sedem_client.batch import Photos
from sedem_stream.bench.launcher import DaemonProcess
from sedem_stream.bench.models.offline import Offline, logistic
from sedem_stream.bench.usage import cpu_seconds
from sedem_stream.features.inputs.images import ImageLayout
from sedem_stream.features.stems.languages import ENGLISH
from sedem_stream.learner import preset

TEXT_STEM, PHOTO_STEM = ENGLISH, "facebook/dinov2-small"


def through_command(train: Path, test: Path, serve: Sequence[str], *flags: str) -> str:
    with DaemonProcess(*serve) as daemon:

        def run(*words: object) -> str:
            command = [sys.executable, "-m", "sedem_stream", *words, "--address", daemon.address]
            return subprocess.check_output([*map(str, command), *flags], text=True)

        start = cpu_seconds(daemon.pid)
        run("learn", train)
        seconds = cpu_seconds(daemon.pid) - start
        accuracy = json.loads(run("evaluate", test, "--json"))["accuracy"]
    return f"{accuracy:.2%}, learned in {seconds:.0f} CPU seconds"


def on_embeddings(train: Path, test: Path, embed: Callable[[Path], Any]) -> float:
    model = Offline(logistic, seed=0)
    model.learn([(embed(train), _labels(train))])
    return float(np.mean(model.predict(embed(test)).labels == np.array(_labels(test))))


def on_tf_idf(train: Path, test: Path) -> float:
    """Of words, or of words and characters, as a fifth of the training rows decides."""
    terms = partial(feature_extraction.text.TfidfVectorizer, sublinear_tf=True, dtype=np.float32)
    words = terms(ngram_range=(1, 2))
    characters = terms(analyzer="char_wb", ngram_range=(2, 5), min_df=2)
    regression = linear_model.LogisticRegression(solver="newton-cg", tol=1e-5)
    search = model_selection.GridSearchCV(
        pipeline.Pipeline([("terms", words), ("fit", regression)]),
        {"terms": [words, pipeline.make_union(words, characters)], "fit__C": [10, 100]},
        cv=model_selection.StratifiedShuffleSplit(1, test_size=0.2, random_state=0),
    )
    return float(search.fit(_inputs(train), _labels(train)).score(_inputs(test), _labels(test)))


def embed_texts(table: Path, stem: str) -> Any:
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(stem, device="cpu").encode(_inputs(table))


def embed_photos(table: Path, stem: str, resolution: int) -> Any:
    """The very features that the daemon learns from."""
    settings = preset(stem=stem, resolution=resolution)
    photos = Photos([(table.parent / path).read_bytes() for path in _inputs(table)])
    return ImageLayout.of(photos, settings).read(photos, settings, 0).numpy()


def _inputs(table: Path) -> list[str]:
    return list(pd.read_csv(table, dtype=str).drop(columns="label").iloc[:, 0])


def _labels(table: Path) -> list[Any]:
    return list(pd.read_csv(table, dtype=str).label)


@click.command(help=__doc__)
@click.argument("kind", type=click.Choice(["texts", "photos", "mixed"]))
@click.argument("train", type=Path)
@click.argument("test", type=Path)
@click.option("--stem", help=f"By default {TEXT_STEM}, or {PHOTO_STEM}.")
@click.option("--resolution", default=0, help="At which the stem reads photos; by default its own.")
@click.option("--text", help="The text column of a mixed table.")
@click.option("--only", type=click.Choice(["command", "offline"]), help="Run one side alone.")
def main(
    kind: str,
    train: Path,
    test: Path,
    stem: str | None,
    resolution: int,
    text: str,
    only: str | None,
) -> None:
    name = stem or (PHOTO_STEM if kind == "photos" else TEXT_STEM)
    serve = [
        "--stem" if kind == "photos" else "--text-stem",
        name,
        f"--set=resolution={resolution}",
    ]
    if kind == "mixed":
        others = list(pd.read_csv(train, nrows=0).columns.drop([text, "label"]))
        for title, left_out in {"whole row": [], "text": others, "others": [text]}.items():
            flags = [f"--ignore={column}" for column in left_out]
            click.echo(f"{title}: {through_command(train, test, serve, *flags)}")
        return
    if only != "offline":
        click.echo(f"one pass: {through_command(train, test, serve)}")
    if only != "command" and name == "ngrams":
        click.echo(f"offline TF-IDF and logistic regression: {on_tf_idf(train, test):.2%}")
    elif only != "command":
        embed = partial(embed_photos, resolution=resolution) if kind == "photos" else embed_texts
        accuracy = on_embeddings(train, test, lambda table: embed(table, name))
        click.echo(f"offline logistic regression: {accuracy:.2%}")


if __name__ == "__main__":
    main()
