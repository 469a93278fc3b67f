"""`sedem bench speed`."""

from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

import click

from sedem_stream.cli.display import print_unwrapped

PARTS = ("learning", "serving", "tables", "rows", "stems", "ingestion", "scaling", "labels")
CALLS = 2000


@click.command(context_settings={"show_default": True})
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--images", metavar="DATA", default="cifar10", help="The images for `learning`.")
@click.option("--queries", metavar="DATA", default="mnist", help="The images for `serving`.")
@click.option("--table", metavar="DATA", default="segments", help="The rows for `tables`.")
@click.option(
    "--rows",
    "streams",
    metavar="DATA",
    multiple=True,
    default=["segments"],
    help="A table for `rows`, in its own order; repeat it for more.",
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

    where, calls = find_device(device), max(round(fraction * CALLS), serving.CALLERS)
    measures: dict[str, Callable[[], Iterator[Ratio]]] = {
        "learning": lambda: learning.measure(data(images, has_images=True), where),
        "serving": lambda: serving.measure(data(queries, has_images=True), where, calls),
        "tables": lambda: tables.measure(data(table, has_images=False), where),
        "rows": lambda: chain(*(rows.measure(data(s, has_images=False), where) for s in streams)),
        "stems": lambda: stems.measure(where, calls),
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
