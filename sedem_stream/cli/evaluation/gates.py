"""`--at-least` and `--max-drop`, with which a script can make `sedem evaluate` fail."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import click

from sedem_stream.cli.evaluation.scoring import Report
from sedem_stream.cli.output.display import some

GATED_FIGURES = ("accuracy", "precision", "recall", "f1", "micro_f1", "macro_f1", "auc")
# In floating point, 0.8 - 0.7 is more than 0.1.
ROUNDING_TOLERANCE = 1e-12


class Gate(NamedTuple):
    """A bound on one figure of a report."""

    figure: str
    share: float

    @classmethod
    def parse(cls, text: str) -> "Gate":
        """Read `FIGURE=SHARE`, or a bare share for the accuracy."""
        figure, _, share = text.rpartition("=")
        figure = figure.lower() or "accuracy"
        if figure not in GATED_FIGURES:
            raise click.BadParameter(f"{figure!r} is none of {some(GATED_FIGURES)}")
        return cls(figure, parse_share(share))


def parse_share(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) <= 1:
            return float(text)
    raise click.BadParameter(f"{text!r} is not a number from 0 to 1")


def require_minimums(gates: Iterable[Gate], report: Report) -> None:
    for figure, minimum in gates:
        value = report[figure]
        if not report["samples"]:
            raise click.ClickException("no unseen sample was scored, so --at-least is not met")
        if value is None:
            raise click.ClickException(f"{figure} needs samples of two labels, so it is not met")
        if value < minimum:
            raise click.ClickException(f"{figure} is {value:.6g}, which is below {minimum}")


def require_no_larger_drops(gates: Iterable[Gate], report: Report) -> None:
    for figure, max_drop in gates:
        old = report["baseline"][figure]
        new = report[figure]
        if old is None or new is None:
            raise click.ClickException(
                f"{figure} needs samples of two labels that both models have"
            )
        if old - new > max_drop + ROUNDING_TOLERANCE:
            raise click.ClickException(
                f"{figure} fell from the baseline's {old:.6g} to {new:.6g}, "
                f"by more than {max_drop:g}"
            )
