"""Plots of the figures along the stream, with its true shifts marked."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from sedem_stream.bench.figures import TRACE_TITLES
from sedem_stream.bench.results import Run, by_contender

# The traces of each plot, which are drawn one above the other.
PLOTS = {
    "retention": ["earliest"],
    "growth": ["experts", "signal"],
    "recovery": ["swapped"],
    "prequential": ["prequential"],
    "cost": ["speed", "prediction_ms", "memory"],
}
# Matplotlib's default cycle has this many colours. Further contenders are dashed.
COLOURS = 10


def write_plots(runs: Sequence[Run], folder: Path, name: str) -> list[Path]:
    """Write each plot for which the runs have traces, and return the files."""
    recorded = {trace for run in runs for trace in run.traces}
    paths = []
    for plot, its_traces in PLOTS.items():
        traces = [trace for trace in its_traces if trace in recorded]
        if traces:
            paths.append(folder / f"{name}-{plot}.png")
            _draw_figure(runs, traces, name).savefig(paths[-1], dpi=110)
    return paths


def _draw_figure(runs: Sequence[Run], traces: Sequence[str], name: str) -> Figure:
    figure = Figure(figsize=(8, 1.2 + 2.3 * len(traces)), layout="constrained")
    panels = figure.subplots(len(traces), sharex=True, squeeze=False)[:, 0]
    handles_by_label: dict[str, Artist] = {}
    for axes, trace in zip(panels, traces, strict=True):
        _draw_panel(axes, runs, trace)
        handles, labels = axes.get_legend_handles_labels()
        handles_by_label |= dict(zip(labels, handles, strict=True))
    panels[-1].set_xlabel(f"Samples learned ({name})", parse_math=False)
    figure.legend(
        handles_by_label.values(), handles_by_label, loc="outside right center", frameon=False
    )
    return figure


def _draw_panel(axes: Axes, runs: Sequence[Run], trace: str) -> None:
    for number, its_runs in enumerate(by_contender(runs).values()):
        if trace in its_runs[0].traces:
            _draw_contender(axes, its_runs, trace, number)
    if trace == "signal":
        axes.plot([], [], ":", color="grey", label="threshold")
    if trace == "experts":
        axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    for shift in runs[0].shifts:
        axes.axvline(shift, color="0.8", linewidth=1, zorder=0, label="true shift")
    axes.set_title(TRACE_TITLES[trace], loc="left")
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.spines[["top", "right"]].set_visible(False)


def _draw_contender(axes: Axes, runs: Sequence[Run], trace: str, number: int) -> None:
    """Draw the mean over one contender's seeds as a line, and their range as a band."""
    first = runs[0]
    positions = [samples for samples, _ in first.traces[trace]]
    values = np.array([np.interp(positions, *np.transpose(run.traces[trace])) for run in runs])
    colour = f"C{number}"
    axes.plot(
        positions,
        values.mean(0),
        linestyle="-" if number < COLOURS else "--",
        linewidth=2,
        color=colour,
        label=first.contender,
        # Where lines coincide, the earlier contender stays on top.
        zorder=2 + 1 / (1 + number),
    )
    axes.fill_between(positions, values.min(0), values.max(0), color=colour, alpha=0.15, lw=0)
    if trace == "signal":
        _, threshold = first.traces["threshold"][0]
        axes.axhline(threshold, color=colour, linestyle=":", linewidth=1)
