"""What a process has used so far, as Linux reports it. Without `/proc`, the figures are NaN."""

import math
import os
import re
import time
from contextlib import suppress
from pathlib import Path


def cpu_seconds(pid: int) -> float:
    """Return the CPU time of all the process's threads.

    That of another process is counted in ticks, which are usually 10 ms.
    """
    if pid == os.getpid():
        return time.process_time()
    try:
        fields = _stat_fields(pid)
    except OSError:
        return math.nan
    user_ticks, system_ticks = map(int, fields[11:13])
    return (user_ticks + system_ticks) / os.sysconf("SC_CLK_TCK")


def peak_megabytes(pid: int) -> float:
    """Return the peak of resident memory. `getrusage` would give a child its parent's peak."""
    return _status_number(pid, "VmHWM") * 1024 / 1e6


def thread_count(pid: int) -> float:
    return _status_number(pid, "Threads")


def process_tree(pid: int) -> list[int]:
    """Return the ids of a process and of all its descendants."""
    children: dict[int, list[int]] = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # The process may have ended meanwhile.
            parent = int(_stat_fields(int(folder.name))[1])
            children.setdefault(parent, []).append(int(folder.name))
    tree = [pid]
    for member in tree:
        tree += children.get(member, [])
    return tree


def folder_megabytes(folder: Path) -> float:
    size = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):  # A daemon may have dropped a checkpoint meanwhile.
            size += path.stat().st_size
    return size / 1e6


def _stat_fields(pid: int) -> list[str]:
    """Return the fields of `/proc/PID/stat` that follow the command's name. See proc(5)."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def _status_number(pid: int, name: str) -> float:
    try:
        status = Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return math.nan
    match = re.search(rf"^{name}:\s+(\d+)", status, re.MULTILINE)
    return int(match[1]) if match else math.nan
