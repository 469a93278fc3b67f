"""Figures along the stream, with its true shifts marked."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from sedem_stream.bench.figures import TRACE_TITLES
from sedem_stream.bench.results import Run, by_contender

# Traces that are read together share a file, one above the other.
PLOTS = {
    "retention": ["earliest"],
    "growth": ["experts", "signal"],
    "recovery": ["swapped"],
    "prequential": ["prequential"],
    "cost": ["speed", "prediction_ms", "memory"],
}


def draw(runs: Sequence[Run], folder: Path, name: str) -> Iterator[Path]:
    """Write each plot for which the runs have traces. A band spans the seeds."""
    for plot, wanted in PLOTS.items():
        traces = [trace for trace in wanted if any(trace in run.traces for run in runs)]
        if not traces:
            continue
        figure = Figure(figsize=(8, 1.2 + 2.3 * len(traces)), layout="constrained")
        panels = figure.subplots(len(traces), sharex=True, squeeze=False)[:, 0]
        for axes, trace in zip(panels, traces, strict=True):
            _draw_trace(axes, runs, trace)
        panels[-1].set_xlabel(f"Samples learned ({name})", parse_math=False)
        entries = {
            label: handle
            for axes in panels
            for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
        }
        figure.legend(entries.values(), entries, loc="outside right center", frameon=False)
        figure.savefig(path := folder / f"{name}-{plot}.png", dpi=110)
        yield path


def _draw_trace(axes: Axes, runs: Sequence[Run], trace: str) -> None:
    for place, (contender, own) in enumerate(by_contender(runs).items()):
        if trace not in own[0].traces:
            continue
        at = [samples for samples, _ in own[0].traces[trace]]
        values = np.array([np.interp(at, *np.transpose(run.traces[trace])) for run in own])
        # There are ten colours. Where lines coincide, the earlier contender stays on top.
        colour, dashes, depth = f"C{place}", "-" if place < 10 else "--", 2 + 1 / (1 + place)
        axes.plot(at, values.mean(0), dashes, color=colour, label=contender, lw=2, zorder=depth)
        axes.fill_between(at, values.min(0), values.max(0), color=colour, alpha=0.15, linewidth=0)
        if trace == "signal":
            threshold = own[0].traces["threshold"][0][1]
            axes.axhline(threshold, color=colour, linestyle=":", linewidth=1)
    if trace == "signal":
        axes.plot([], [], ":", color="grey", label="threshold")
    if trace == "experts":
        axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    for shift in runs[0].shifts:
        axes.axvline(shift, color="0.8", linewidth=1, zorder=0, label="true shift")
    axes.set_title(TRACE_TITLES[trace], loc="left")
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.spines[["top", "right"]].set_visible(False)
