"""A sample's label as a cell of the database. A set is a BLOB, which no single label ever is."""

from typing import Any

from sedem_client.targets import Label, Target

# This byte surrounds each label of a set. It never occurs in UTF-8.
_BOUNDARY = b"\xff"


def cell_of(target: Target | None) -> Label | bytes | None:
    """Make a target's cell. The cell of the set of one label is part of every set that has it."""
    if not isinstance(target, tuple):
        return target
    return b"".join(_BOUNDARY + str(label).encode() for label in target) + _BOUNDARY


def target_in(cell: Any) -> Any:
    """Read a cell. The labels of a set come back as texts."""
    if not isinstance(cell, bytes):
        return cell
    return tuple(label.decode() for label in cell.split(_BOUNDARY)[1:-1])


def cells_for(label: Label) -> tuple[str, Label | bytes | None]:
    """Return the two values for a condition such as `label = ? OR instr(label, ?)`."""
    return str(label), cell_of((label,))
