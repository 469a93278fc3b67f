"""`sedem bench`: one subcommand for each scenario."""

import json
import signal
from collections.abc import Callable, Sequence
from functools import partial, reduce
from pathlib import Path
from typing import Any

import click

from sedem_stream.bench.scenarios import SCENARIOS
from sedem_stream.bench.trial import Protocol
from sedem_stream.cli.display import print_unwrapped
from sedem_stream.cli.speed import speed
from sedem_stream.extras import has_extra


@click.group()
def bench() -> None:
    """Measure presets and baselines on a stream.

    DATA is mnist, cifar10, cifar100, segments, an .npz or a CSV.
    """


def _seeds(context: click.Context, option: click.Parameter, text: str) -> list[int]:
    seeds = [click.IntRange(0, 2**32 - 1)(seed, option, context) for seed in text.split(",")]
    return list(dict.fromkeys(seeds))


def _assignments(
    context: click.Context, option: click.Parameter, texts: Sequence[str]
) -> list[tuple[str, list[Any]]]:
    assignments = []
    for text in texts:
        name, _, given = text.partition("=")
        if not given:
            raise click.BadParameter(f"{text!r} is not {option.metavar}")
        if name == "seed":
            raise click.BadParameter("give seeds with --seeds")
        values = given.split(",") if option.name == "sweeps" else [given]
        assignments.append((name, [_value(value) for value in values]))
    return assignments


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _option(*names: str, **details: Any) -> Callable[[Any], Any]:
    return click.option(*names, show_default=True, **details)


_DATA = [
    click.argument("source", metavar="DATA"),
    _option("--label", metavar="COLUMN", help="By default as for `learn`, or else a CSV's last."),
    _option("--validation", is_flag=True, help="Score on part of the training data, for tuning."),
]
_HELD_OUT = [
    _option("--test", metavar="FILE", help="Score on this file, and learn all of DATA."),
    _option(
        "--per-task",
        type=click.IntRange(1),
        help="Labels in a task; by default a twentieth of them, and at least 2.",
    ),
    _option("--shots", type=click.IntRange(1), help="Learn only so many samples of each label."),
    _option("--junk", is_flag=True, help="Add 30 columns of noise and 5 of random categories."),
]
_COMMON = [
    _option(
        "--preset",
        "presets",
        multiple=True,
        default=["default"],
        type=click.Choice(["default", "accurate", "paper"]),
        help="Repeat to compare presets.",
    ),
    _option("--stem", metavar="NAME", help="The image stem, as for `sedem serve`."),
    _option(
        "--set",
        "overrides",
        multiple=True,
        metavar="SETTING=VALUE",
        callback=_assignments,
        help="Replace a setting in every contender.",
    ),
    _option(
        "--sweep",
        "sweeps",
        multiple=True,
        metavar="SETTING=A,B",
        callback=_assignments,
        help="Add a contender for each value.",
    ),
    _option(
        "--baseline",
        "baselines",
        multiple=True,
        metavar="NAME",
        help="Add finetune, replay or lda on the first preset's stem; or, for tables, "
        "river-bayes, river-forest, river-knn, river-srp, river-softmax or last-label; or, "
        "fitted offline, boosted-trees, logistic or kernel-ridge.",
    ),
    _option("--seeds", default="0,1,2", metavar="LIST", callback=_seeds, help="One run for each."),
    _option("--daemon", is_flag=True, help="Run each preset in a daemon of its own, over gRPC."),
    _option("--device", default=Protocol.device, help="For the presets; baselines use the CPU."),
    _option(
        "--batch-size",
        type=click.IntRange(1),
        default=Protocol.batch_size,
        help="Samples in each call to learn.",
    ),
    _option(
        "--fraction",
        type=click.FloatRange(0, 1, min_open=True),
        default=Protocol.fraction,
        help="Learn only this share of the stream.",
    ),
    _option(
        "--out",
        type=click.Path(file_okay=False, path_type=Path),
        default="bench-results",
        help="Where the JSON result and the plots go.",
    ),
    _option("--resume", is_flag=True, help="Reuse the matching runs that --out already holds."),
]


def _run(
    command: str,
    *,
    source: str | None = None,
    test: str | None = None,
    label: str | None = None,
    presets: Sequence[str],
    stem: str | None,
    overrides: Sequence[tuple[str, list[Any]]],
    sweeps: Sequence[tuple[str, list[Any]]],
    baselines: Sequence[str],
    seeds: Sequence[int],
    out: Path,
    resume: bool,
    **protocol: Any,
) -> None:
    from rich.console import Console
    from rich.progress import Progress

    from sedem_stream.bench.benchmark import Benchmark
    from sedem_stream.bench.contenders import appendix_sweeps, line_up
    from sedem_stream.bench.results import RunFolder, summarise, write_json
    from sedem_stream.bench.table import tabulate

    # As on Ctrl-C, so that a daemon and its folder do not outlive the benchmark.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    appendix = command == "appendix"
    scenario = "split" if appendix else command
    settings = {name: value for name, (value,) in overrides} | ({"stem": stem} if stem else {})
    contenders = line_up(
        presets,
        settings,
        lambda base: [*(appendix_sweeps(base) if appendix else []), *sweeps],
        [*(["finetune", "replay", "lda"] if appendix else []), *baselines],
    )
    benchmark = Benchmark.prepare(
        scenario, source, test, label, Protocol(**protocol), contenders, seeds
    )
    with Progress(console=Console(stderr=True, highlight=False), transient=True) as progress:
        runs = benchmark.run(RunFolder(out / "runs"), progress, resume=resume)
    print_unwrapped(tabulate(summarise(runs)))
    name = f"{command}-{benchmark.data.name}" if benchmark.data else command
    written = [out / f"{name}.json"]
    write_json(written[0], benchmark.report(runs))
    if has_extra("bench"):
        from sedem_stream.bench.plots import draw

        written += draw(runs, out, name)
    else:
        click.echo("No plots: install the `bench` extra, then add --resume.", err=True)
    click.echo(f"Wrote {', '.join(map(str, written))}", err=True)


def _add(name: str, about: str | None, run: Callable[..., None], options: Sequence[Any]) -> None:
    decorated = reduce(lambda command, option: option(command), reversed(options), run)
    bench.command(name, help=about)(decorated)


for _name, _scenario in SCENARIOS.items():
    _add(
        _name,
        _scenario.run.__doc__,
        partial(_run, _name),
        [
            *(_DATA if _scenario.data != "generated" else []),
            *(_HELD_OUT if _scenario.data == "held out" else []),
            *_COMMON,
        ],
    )
_add(
    "appendix",
    "The split scenario with the paper's ablations, sweeps and baselines.",
    partial(_run, "appendix"),
    [*_DATA, *_HELD_OUT, *_COMMON],
)
bench.add_command(speed)
