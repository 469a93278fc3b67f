"""`sedem status` and `sedem health`."""

import dataclasses
import json
import time
from contextlib import suppress

import click
from rich.console import Console, Group, RenderableType
from rich.live import Live

from sedem_client import CascadeStatus, Client, HistoryStatus, Status
from sedem_stream.cli.options.connection import with_client
from sedem_stream.cli.output.display import percent, plain, some, table
from sedem_stream.cli.output.scorecard import label_table, why_missing

WATCH_SECONDS = 1.0
EVENTS_SHOWN = 5


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print the whole status as one line of JSON.")
@click.option("--watch", is_flag=True, help="Refresh every second, until interrupted.")
@click.option(
    "--target-accuracy",
    "target",
    type=float,
    default=0.95,
    show_default=True,
    help="Show the confidence above which answers are right this often.",
)
@with_client
def status(client: Client, as_json: bool, watch: bool, target: float) -> None:
    """Show a model's accuracy, experts and labels."""
    if not watch:
        _print(client, as_json, target)
        return
    with suppress(KeyboardInterrupt):
        if as_json or not Console().is_terminal:
            _print_repeatedly(client, as_json, target)
        else:
            _redraw_repeatedly(client, target)


@click.command()
@with_client
def health(client: Client) -> None:
    """Check the daemon, and exit with 0 if it is serving."""
    click.echo(f"{client.address} is serving")


def _print_repeatedly(client: Client, as_json: bool, target: float) -> None:
    while True:
        _print(client, as_json, target)
        time.sleep(WATCH_SECONDS)


def _redraw_repeatedly(client: Client, target: float) -> None:
    with Live(auto_refresh=False) as live:
        while True:
            report = client.status(target_accuracy=target)
            live.update(render_status(client.model, report, target), refresh=True)
            time.sleep(WATCH_SECONDS)


def _print(client: Client, as_json: bool, target: float) -> None:
    report = client.status(target_accuracy=target)
    if as_json:
        fields = {"model": client.model, **dataclasses.asdict(report)}
        fields["samples_held"] = report.samples_held
        click.echo(json.dumps(fields))
    else:
        Console().print(render_status(client.model, report, target))


def render_status(model: str, report: Status, target: float) -> RenderableType:
    """Lay out a model's status as tables. `target` is the accuracy that it was asked for."""
    summary = {
        "device": report.device,
        "input": report.input or "none yet",
        "samples held": f"{report.samples_held:,}",
        "buffer": f"{report.buffer_size:,} of {report.buffer_capacity:,}",
        "memory": f"{report.memory_samples:,} samples, {report.memory_bytes / 2**20:.1f} MiB",
        "history": _history(report.history),
        "prior": report.prior,
        "prequential accuracy": _accuracy(report),
        "retained accuracy": _mean_recall(report),
        "worst recall": percent(report.worst_recall),
        f"right {percent(target)} of the time": _threshold(report),
        "expansion signal": f"{report.expansion_signal:.2f} of {report.expansion_threshold:.2f}",
        "drifts": some(f"{count} {kind}" for kind, count in report.drifts.items()) or "none",
    }
    if report.multi_label:
        summary["F1"] = f"micro {percent(report.micro_f1)}, macro {percent(report.macro_f1)}"
    if report.cascade:
        summary |= _cascade_rows(report.cascade)
    if report.misfits:
        summary["no longer fits the stem"] = some(report.misfits)
    parts: list[RenderableType] = [table(["model", model], summary.items())]
    if report.labels:
        parts += ["", _expert_table(report), "", label_table(report)]
    if report.recalls and "recalls" in report.missing:
        parts.append(plain(report.missing["recalls"]))
    if report.events:
        parts += ["", _event_table(report)]
    return Group(*parts)


def _cascade_rows(cascade: CascadeStatus) -> dict[str, str]:
    queries = cascade.answered + cascade.deferred
    rows = {
        "teacher's calls saved": f"{cascade.answered:,} of {queries:,}",
        "answered lately": cascade.note or percent(cascade.share_answered),
    }
    if cascade.audits:
        interval = f"{percent(cascade.agreement_low)} to {percent(cascade.agreement_high)}"
        rows["audited agreement"] = (
            f"{percent(cascade.agreement)} ({interval}) in {cascade.audits:,} audits, "
            f"for a target of {percent(cascade.target_accuracy)}"
        )
    return rows


def _history(history: HistoryStatus | None) -> str:
    if history is None:
        return "none"
    parts = [
        f"{history.samples:,} samples",
        f"{history.size_bytes / 2**20:,.1f} of {history.capacity_bytes / 2**20:,.0f} MiB",
    ]
    if history.sealed_samples:
        parts.append(f"{history.sealed_samples:,} more are sealed")
    if history.rebuilding:
        parts.append("rebuilding")
    if history.error:
        parts.append(f"the last rebuild failed: {history.error}")
    return ", ".join(parts)


def _accuracy(report: Status) -> str:
    if report.prequential_accuracy is None:
        return why_missing(report, "prequential_accuracy")
    accuracy = percent(report.prequential_accuracy)
    return f"{accuracy} to expect on new samples, from {report.samples_scored:,} scored"


def _mean_recall(report: Status) -> str:
    if report.retained_accuracy is None:
        return why_missing(report, "recalls")
    return f"{percent(report.retained_accuracy)}, the mean of {len(report.recalls):,} recalls"


def _threshold(report: Status) -> str:
    if report.confidence_threshold is None:
        return why_missing(report, "confidence_threshold")
    return (
        f"from confidence {report.confidence_threshold:.3f}: {percent(report.coverage)} of answers"
    )


def _event_table(report: Status) -> RenderableType:
    rows = []
    for event in report.events[-EVENTS_SHOWN:]:
        label = "" if event.label is None else event.label
        rows.append((f"{event.at:,}", event.kind, event.expert, label))
    return table(["at sample", "event", "expert", "label"], rows)


def _expert_table(report: Status) -> RenderableType:
    rows = [
        (
            expert.id,
            "frozen" if expert.frozen else "learning",
            f"{report.samples_seen - expert.born_at:,}",
            f"{expert.samples:,}",
            f"{expert.parameters:,}",
            some(expert.labels),
        )
        for expert in report.experts
    ]
    return table(["expert", "state", "age", "samples", "parameters", "labels"], rows)
