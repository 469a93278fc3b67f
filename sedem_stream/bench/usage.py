"""What a process has cost so far, as Linux reports it. NaN where there is no `/proc`."""

import math
import os
import re
import time
from pathlib import Path


def cpu_seconds(pid: int) -> float:
    """Over all threads. Unlike the clock, it hardly moves with what else the machine is doing."""
    if pid == os.getpid():
        return time.process_time()
    if not (path := Path(f"/proc/{pid}/stat")).exists():
        return math.nan
    user, system = path.read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def peak_megabytes(pid: int) -> float:
    """The most resident memory. `getrusage` would not do: a child inherits its parent's peak."""
    path = Path(f"/proc/{pid}/status")
    found = re.search(r"VmHWM:\s+(\d+) kB", path.read_text()) if path.exists() else None
    return int(found[1]) * 1024 / 1e6 if found else math.nan
