"""`sedem bench speed`."""

from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

import click

from sedem_stream.cli.display import print_unwrapped

PARTS = {
    "serving": "One image from a daemon, and 32 callers, beside a bare echo",
    "serving-rows": "The same for one table row",
    "rows": "Predict, then learn, row by row, beside river's forest",
    "recent": "The same under the prior `recent`",
    "replay": "Learning images through gRPC, beside experience replay",
    "text": "One short text, beside its encoder in eager torch",
    "start": "From a daemon's start to its first answer, beside `import torch`",
    "learning": "Learning images through gRPC, beside learning them in process",
    "tables": "Learning a table in batches, beside other online learners",
    "stems": "One photo, beside its network in eager torch",
    "ingestion": "`sedem learn` on a folder of photos, beside the stem alone",
    "scaling": "Time and memory over ten times the stream",
    "labels": "10,000 labels, beside 100",
}
# A backspace keeps click from wrapping the lines.
PARTS_HELP = "\b\nParts:\n" + "\n".join(f"  {part:<14}{what}" for part, what in PARTS.items())
CALLS = 2000


@click.command(context_settings={"show_default": True}, epilog=PARTS_HELP)
@click.argument("parts", nargs=-1, type=click.Choice(PARTS), metavar="[PART]...")
@click.option("--images", metavar="DATA", default="cifar10", help="For `replay` and `learning`.")
@click.option("--queries", metavar="DATA", default="mnist", help="The images for `serving`.")
@click.option("--table", metavar="DATA", default="segments", help="The rows for `tables`.")
@click.option(
    "--rows",
    "streams",
    metavar="DATA",
    multiple=True,
    default=["segments"],
    help="A table for `rows` and `recent`; repeat it for more. The first also serves "
    "`serving-rows` and `start`.",
)
@click.option("--device", default="auto", help="As for `sedem serve`.")
@click.option(
    "--fraction",
    type=click.FloatRange(0, 1, min_open=True),
    default=1.0,
    help="Use only this share of each stream.",
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="bench-results",
    help="Where the JSON result goes.",
)
def speed(
    parts: tuple[str, ...],
    images: str,
    queries: str,
    table: str,
    streams: tuple[str, ...],
    device: str,
    fraction: float,
    out: Path,
) -> None:
    """The default preset's speeds, each beside a reference. Run it on an idle machine."""
    from sedem_stream.bench.results import write_json
    from sedem_stream.bench.speed import (
        ingestion,
        labels,
        learning,
        rows,
        scaling,
        serving,
        start,
        stems,
        tables,
    )
    from sedem_stream.bench.speed.ratios import Ratio, tabulate
    from sedem_stream.datasets import Dataset, load
    from sedem_stream.errors import InvalidInput
    from sedem_stream.learner import find_device

    def data(source: str, *, has_images: bool) -> Dataset:
        loaded = load(source).thinned(fraction)
        if loaded.has_images != has_images:
            raise InvalidInput(f"{source} must hold {'images' if has_images else 'table rows'}")
        return loaded

    def row_by_row(prior: str) -> Iterator[Ratio]:
        return chain(*(rows.measure(data(s, has_images=False), where, prior) for s in streams))

    where, calls = find_device(device), max(round(fraction * CALLS), serving.CALLERS)
    measures: dict[str, Callable[[], Iterator[Ratio]]] = {
        "serving": lambda: serving.of_images(data(queries, has_images=True), where, calls),
        "serving-rows": lambda: serving.of_rows(data(streams[0], has_images=False), where, calls),
        "rows": lambda: row_by_row("auto"),
        "recent": lambda: row_by_row("recent"),
        "replay": lambda: learning.beside_replay(data(images, has_images=True), where),
        "text": lambda: stems.of_text(where, calls),
        "start": lambda: start.measure(data(streams[0], has_images=False), where, fraction),
        "learning": lambda: learning.measure(data(images, has_images=True), where),
        "tables": lambda: tables.measure(data(table, has_images=False), where),
        "stems": lambda: stems.of_photos(where, calls),
        "ingestion": lambda: ingestion.measure(where, fraction),
        "scaling": lambda: scaling.measure(where, fraction),
        "labels": lambda: labels.measure(where, fraction),
    }
    # Every data set is loaded, and so checked, before the first long measurement starts.
    pending = {part: measures[part]() for part in parts or PARTS}
    out.mkdir(parents=True, exist_ok=True)
    ratios = []
    for part, measurement in pending.items():
        click.echo(f"Measuring {part} on {where}", err=True)
        ratios += list(measurement)
        write_json(out / "speed.json", {"device": str(where), "ratios": ratios})
    print_unwrapped(tabulate(ratios))
