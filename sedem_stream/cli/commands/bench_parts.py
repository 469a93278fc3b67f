"""`sedem bench speed` and `sedem bench cost`, which each run the parts that the user names."""

import signal
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sedem_stream.bench.measurement import Measurement, tabulate
from sedem_stream.bench.results import write_json
from sedem_stream.cli.output.display import print_unwrapped

if TYPE_CHECKING:
    from sedem_stream.bench.rig import Rig

SPEED_PARTS = {
    "serving": "One image from a daemon, and 32 callers, beside a bare echo",
    "serving-rows": "The same for one table row",
    "rows": "Predict, then learn, row by row, beside river's forest",
    "recent": "The same under the prior `recent`",
    "replay": "Learning images through gRPC, beside experience replay",
    "text": "One short text, beside its encoder in eager torch",
    "start": "From a daemon's start to its first answer, beside `import torch`",
    "learning": "Learning images through gRPC, beside learning them in process",
    "tables": "Learning a table in batches, beside river's learners",
    "stems": "One photo, beside its network in eager torch",
    "ingestion": "`sedem learn` on a folder of photos, beside the first photo stem alone",
    "scaling": "Time and memory over ten times the stream",
    "labels": "10,000 labels, beside 100",
}
COST_PARTS = {
    "http": "Predicting a batch over HTTP, beside gRPC",
    "search": "A search by words among 100,000 texts",
    "replica": "A prediction from a replica, alone and in batches",
    "texts": "Learning texts, beside their encoder alone; answering long ones",
    "history": "A full history, beside none",
    "erase": "Erasing rows, beside learning them",
    "rerun": "`sedem learn` on an unchanged table, beside its first run",
    "models": "1,000 small text models in one daemon",
}
DEFAULT_TEXT_STEM = "sentence-transformers/all-MiniLM-L6-v2"

Part = Callable[[], Iterator[Measurement]]
"""Loads a part's data, and returns an iterator that measures only when it is read."""

out_option = click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="bench-results",
    help="Where the results go.",
)
fraction_option = click.option(
    "--fraction",
    type=click.FloatRange(0, 1, min_open=True),
    default=1.0,
    help="Use only this share of each stream.",
)
_device_option = click.option("--device", default="auto", help="As for `sedem serve`.")


def stop_cleanly_on_sigterm() -> None:
    """Treat SIGTERM as Ctrl-C, so that a daemon and its folder do not outlive the benchmark."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def _command_of_parts(parts: Mapping[str, str]) -> Callable[[Callable[..., Any]], click.Command]:
    lines = [f"  {name:<14}{description}" for name, description in parts.items()]
    # The backspace keeps click from wrapping the lines.
    return click.command(epilog="\n".join(["\b", "Parts:", *lines]))


@_command_of_parts(SPEED_PARTS)
@click.argument("names", nargs=-1, type=click.Choice(SPEED_PARTS), metavar="[PART]...")
@click.option("--images", metavar="DATA", default="cifar10", help="For `replay` and `learning`.")
@click.option("--queries", metavar="DATA", default="mnist", help="The images for `serving`.")
@click.option("--table", metavar="DATA", default="segments", help="The rows for `tables`.")
@click.option(
    "--rows",
    "row_sources",
    metavar="DATA",
    multiple=True,
    default=["segments"],
    help="A table for `rows` and `recent`; repeat it for more. The first is also used by "
    "`serving-rows` and `start`.",
)
@click.option("--text-stem", metavar="NAME", default=DEFAULT_TEXT_STEM, help="For `text`.")
@click.option(
    "--photo-stem",
    "photo_stems",
    metavar="NAME",
    multiple=True,
    default=["resnet18", "facebook/dinov2-small"],
    help="For `stems` and `ingestion`; repeat it for more.",
)
@_device_option
@fraction_option
@out_option
def speed(
    names: Sequence[str],
    images: str,
    queries: str,
    table: str,
    row_sources: Sequence[str],
    text_stem: str,
    photo_stems: Sequence[str],
    device: str,
    fraction: float,
    out: Path,
) -> None:
    """Time the default preset beside references. Run it on an idle machine."""
    from sedem_stream.bench.speed import (
        ingestion,
        labels,
        learning,
        rows,
        scaling,
        serving,
        start,
        stems,
    )

    rig = _new_rig(device, fraction)
    parts: dict[str, Part] = {
        "serving": lambda: serving.measure_images(rig, rig.load_images(queries)),
        "serving-rows": lambda: serving.measure_rows(rig, rig.load_table(row_sources[0])),
        "rows": lambda: rows.measure(rig, [*map(rig.load_table, row_sources)], prior="auto"),
        "recent": lambda: rows.measure(rig, [*map(rig.load_table, row_sources)], prior="recent"),
        "replay": lambda: learning.beside_replay(rig, rig.load_images(images)),
        "text": lambda: stems.measure_text(rig, text_stem),
        "start": lambda: start.measure(rig, rig.load_table(row_sources[0])),
        "learning": lambda: learning.beside_in_process(rig, rig.load_images(images)),
        "tables": lambda: learning.beside_river(rig, rig.load_table(table)),
        "stems": lambda: stems.measure_photos(rig, photo_stems),
        "ingestion": lambda: ingestion.measure(rig, photo_stems[0]),
        "scaling": lambda: scaling.measure(rig),
        "labels": lambda: labels.measure(rig),
    }
    _run_parts(rig, parts, names or list(SPEED_PARTS), out / "speed.json")


@_command_of_parts(COST_PARTS)
@click.argument("names", nargs=-1, required=True, type=click.Choice(COST_PARTS), metavar="PART...")
@click.option(
    "--data",
    "replica_sources",
    metavar="DATA",
    multiple=True,
    default=["segments"],
    help="What `replica` serves; repeat it for more.",
)
@click.option("--ray", is_flag=True, help="Run `replica` under Ray Serve.")
@click.option("--texts", "text_source", metavar="FILE", help="A CSV of short texts, for `texts`.")
@click.option(
    "--text-stem", metavar="NAME", help="For `texts` and `models`; by default that for English."
)
@_device_option
@fraction_option
@out_option
def cost(
    names: Sequence[str],
    replica_sources: Sequence[str],
    ray: bool,
    text_source: str | None,
    text_stem: str | None,
    device: str,
    fraction: float,
    out: Path,
) -> None:
    """Measure a daemon's CPU time, memory and disk. It needs Linux."""
    if "texts" in names and text_source is None:
        raise click.UsageError("the part `texts` needs --texts FILE")
    from sedem_stream.bench.cost import history, http_calls, many_models, replica, texts

    rig = _new_rig(device, fraction)
    parts: dict[str, Part] = {
        "http": lambda: http_calls.measure_batches(rig),
        "search": lambda: http_calls.measure_search(rig),
        "replica": lambda: replica.measure(rig, [*map(rig.load, replica_sources)], on_ray=ray),
        "texts": lambda: texts.measure(
            rig, rig.load_texts(str(text_source)), text_stem or DEFAULT_TEXT_STEM
        ),
        "history": lambda: history.measure_keeping(rig),
        "erase": lambda: history.measure_erasing(rig),
        "rerun": lambda: history.measure_rerun(rig),
        # A daemon loads a named encoder as it starts, which would hide the start's own cost.
        "models": lambda: many_models.measure(rig, text_stem or "auto"),
    }
    _run_parts(rig, parts, names, out / "cost.json")


def _new_rig(device: str, fraction: float) -> "Rig":
    from sedem_stream.bench.rig import Rig
    from sedem_stream.learner import find_device

    return Rig(find_device(device), fraction)


def _run_parts(rig: "Rig", parts: Mapping[str, Part], names: Sequence[str], result: Path) -> None:
    # Every data set is loaded, and so checked, before the first long measurement starts.
    pending = {name: parts[name]() for name in names}
    result.parent.mkdir(parents=True, exist_ok=True)
    stop_cleanly_on_sigterm()
    measurements: list[Measurement] = []
    for name, part in pending.items():
        click.echo(f"Measuring {name} on {rig.device}", err=True)
        measurements += part
        write_json(result, {"device": str(rig.device), "measurements": measurements})
    print_unwrapped(tabulate(measurements))
