"""What it costs to run `sedem learn` on a table that has not changed, beside the first run.

python -m benchmarks.learning_again [--rows 100000] [--ids]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import numpy as np
import pandas as pd

from sedem_stream.bench.launcher import DaemonProcess
from sedem_stream.bench.usage import cpu_seconds

NUMBERS, CATEGORIES, LABELS = 8, 4, 5


def table(rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    labels = rng.integers(LABELS, size=rows)
    numbers = rng.normal(size=(LABELS, NUMBERS))[labels] + rng.normal(size=(rows, NUMBERS))
    frame = pd.DataFrame(numbers.round(4)).add_prefix("number ")
    for column in range(CATEGORIES):
        frame[f"category {column}"] = rng.choice(list("abcdefghij"), rows)
    return frame.assign(label=labels)


@click.command()
@click.option("--rows", default=100_000)
@click.option("--ids", is_flag=True, help="Give the table a column of ids.")
def main(rows: int, ids: bool) -> None:
    frame = table(rows)
    if ids:
        frame["id"] = [f"row-{number}-x" for number in range(rows)]
    with tempfile.TemporaryDirectory() as folder, DaemonProcess() as daemon:
        path = Path(folder, "rows.csv")
        frame.to_csv(path, index=False)
        command = [sys.executable, "-m", "sedem_stream", "learn", str(path)]

        def used() -> np.ndarray:
            times = os.times()
            own = times.children_user + times.children_system
            return np.array([time.monotonic(), own, cpu_seconds(daemon.pid)])

        totals = []
        for run in ("first", "again"):
            before = used()
            subprocess.run([*command, "--address", daemon.address], check=True, capture_output=True)
            seconds, own, served = used() - before
            totals.append(own + served)
            click.echo(
                f"{run}: {seconds:.1f} s; CPU {own:.1f} s here, {served:.1f} s in the daemon"
            )
    click.echo(f"again over first, by CPU time: {totals[1] / totals[0]:.2f}")


if __name__ == "__main__":
    main()
