"""`sedem bench`, which has a subcommand for each scenario, and `speed` and `cost`."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click

from sedem_stream.bench.results import RunFolder, summarise, write_json
from sedem_stream.bench.scenarios.registry import SCENARIOS
from sedem_stream.bench.scenarios.scorecard import ORDERS
from sedem_stream.bench.table import tabulate
from sedem_stream.bench.trial import StreamOptions
from sedem_stream.cli.commands.bench_parts import (
    cost,
    fraction_option,
    out_option,
    speed,
    stop_cleanly_on_sigterm,
)
from sedem_stream.cli.output.display import print_unwrapped
from sedem_stream.extras import has_extra

Decorator = Callable[[Any], Any]
Assignment = tuple[str, list[Any]]
"""A setting's name and its values, of which `--set` gives one and `--sweep` several."""


@click.group(context_settings={"show_default": True})
def bench() -> None:
    """Measure accuracy beside baselines, speed, and a daemon's costs.

    DATA is mnist, cifar10, cifar100, segments, an .npz or a CSV.
    """


def _parse_seeds(context: click.Context, option: click.Parameter, text: str) -> list[int]:
    seed_type = click.IntRange(0, 2**32 - 1)
    seeds = [seed_type(seed, option, context) for seed in text.split(",")]
    return list(dict.fromkeys(seeds))


def _parse_assignments(
    context: click.Context, option: click.Parameter, texts: Sequence[str]
) -> list[Assignment]:
    assignments = []
    for text in texts:
        name, _, given = text.partition("=")
        if not given:
            raise click.BadParameter(f"{text!r} is not {option.metavar}")
        if name == "seed":
            raise click.BadParameter("give seeds with --seeds")
        values = given.split(",") if option.name == "sweeps" else [given]
        assignments.append((name, [_parse_value(value) for value in values]))
    return assignments


def _parse_value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


_DATA_OPTIONS: list[Decorator] = [
    click.argument("source", metavar="DATA"),
    click.option(
        "--label", metavar="COLUMN", help="By default as for `learn`, or else a CSV's last."
    ),
    click.option(
        "--validation", is_flag=True, help="Score on part of the training data, for tuning."
    ),
]
_TEST_PART_OPTIONS: list[Decorator] = [
    click.option("--test", metavar="FILE", help="Score on this file, and learn all of DATA."),
    click.option("--junk", is_flag=True, help="Add 30 columns of noise and 5 of categories."),
]
_TASK_OPTIONS: list[Decorator] = [
    click.option(
        "--per-task",
        type=click.IntRange(1),
        help="Labels in a task; by default a twentieth of them, and at least 2.",
    ),
    click.option("--shots", type=click.IntRange(1), help="Learn so many samples of each label."),
]
_MODEL_OPTIONS: list[Decorator] = [
    click.option(
        "--baseline",
        "baselines",
        multiple=True,
        metavar="NAME",
        help="Add finetune, replay or lda on the first preset's stem; or, for tables, "
        "river-bayes, river-forest, river-knn, river-srp, river-softmax or last-label; or, "
        "fitted offline, boosted-trees, logistic or kernel-ridge.",
    ),
    click.option("--daemon", is_flag=True, help="Run each preset in a daemon of its own."),
]
_OPTIONS_BY_SCENARIO: dict[str, list[Decorator]] = {
    "scorecard": [
        click.option(
            "--order",
            type=click.Choice(ORDERS),
            default=StreamOptions.order,
            help="Teach the rows in random order, sorted by label, or twice over.",
        )
    ],
    "cascade": [
        click.option(
            "--target-accuracy",
            type=click.FloatRange(0, 1, min_open=True, max_open=True),
            default=StreamOptions.target_accuracy,
            help="How often the daemon's own answers are to agree with the teacher.",
        ),
        click.option(
            "--teacher-noise",
            type=click.FloatRange(0, 1),
            default=StreamOptions.teacher_noise,
            help="The share of the teacher's labels that are random.",
        ),
        click.option(
            "--late-labels",
            type=click.IntRange(0),
            default=StreamOptions.late_labels,
            help="Leave so many labels out of the stream's first half.",
        ),
    ],
}
_COMMON_OPTIONS: list[Decorator] = [
    click.option(
        "--preset",
        "presets",
        multiple=True,
        default=["default"],
        type=click.Choice(["default", "accurate", "paper"]),
        help="Repeat to compare presets.",
    ),
    click.option("--stem", metavar="NAME", help="The image stem, as for `sedem serve`."),
    click.option(
        "--set",
        "overrides",
        multiple=True,
        metavar="SETTING=VALUE",
        callback=_parse_assignments,
        help="Replace a setting in every contender.",
    ),
    click.option(
        "--sweep",
        "sweeps",
        multiple=True,
        metavar="SETTING=A,B",
        callback=_parse_assignments,
        help="Add a contender for each value.",
    ),
    click.option(
        "--seeds", default="0,1,2", metavar="LIST", callback=_parse_seeds, help="One run for each."
    ),
    click.option(
        "--device", default=StreamOptions.device, help="For the presets; baselines use the CPU."
    ),
    click.option(
        "--batch-size",
        type=click.IntRange(1),
        default=StreamOptions.batch_size,
        help="Samples in each call.",
    ),
    fraction_option,
    out_option,
    click.option("--resume", is_flag=True, help="Reuse the matching runs that --out holds."),
]


def _run_scenario(
    command: str,
    scenario: str,
    *,
    source: str | None = None,
    test: str | None = None,
    label: str | None = None,
    baselines: Sequence[str] = (),
    presets: Sequence[str],
    stem: str | None,
    overrides: Sequence[Assignment],
    sweeps: Sequence[Assignment],
    seeds: Sequence[int],
    out: Path,
    resume: bool,
    **stream_options: Any,
) -> None:
    from rich.console import Console
    from rich.progress import Progress

    from sedem_stream.bench.benchmark import Benchmark, prepare_data
    from sedem_stream.bench.contenders import list_contenders

    stop_cleanly_on_sigterm()
    settings = {name: value for name, (value,) in overrides}
    if stem:
        settings["stem"] = stem
    contenders = list_contenders(
        presets, settings, sweeps, baselines, with_appendix=command == "appendix"
    )
    options = StreamOptions(**stream_options)
    data = prepare_data(scenario, source, test, label, options) if source else None
    benchmark = Benchmark(scenario, data, options, contenders, seeds)
    with Progress(console=Console(stderr=True, highlight=False), transient=True) as progress:
        runs = benchmark.run(RunFolder(out / "runs"), progress, resume=resume)
    print_unwrapped(tabulate(summarise(runs)))

    name = f"{command}-{data.name}" if data else command
    written = [out / f"{name}.json"]
    write_json(written[0], benchmark.report(runs))
    if has_extra("bench"):
        from sedem_stream.bench.plots import write_plots

        written += write_plots(runs, out, name)
    else:
        click.echo("No plots: install the `bench` extra, then add --resume.", err=True)
    click.echo(f"Wrote {', '.join(map(str, written))}", err=True)


def _options_of(scenario_name: str) -> list[Decorator]:
    scenario = SCENARIOS[scenario_name]
    options = []
    if scenario.data != "generated":
        options += _DATA_OPTIONS
    if scenario.data == "held out":
        options += _TEST_PART_OPTIONS
    if scenario.data == "held out" and not scenario.needs_daemon:
        options += _TASK_OPTIONS
    if not scenario.needs_daemon:
        options += _MODEL_OPTIONS
    return options + _OPTIONS_BY_SCENARIO.get(scenario_name, []) + _COMMON_OPTIONS


def _add_command(name: str, scenario_name: str, help_text: str | None) -> None:
    command: Any = partial(_run_scenario, name, scenario_name)
    for add_option in reversed(_options_of(scenario_name)):
        command = add_option(command)
    bench.command(name, help=help_text)(command)


for _name, _scenario in SCENARIOS.items():
    _add_command(_name, _name, _scenario.run.__doc__)
_add_command("appendix", "split", "`split`, with the paper's ablations, sweeps and baselines.")
bench.add_command(speed)
bench.add_command(cost)
