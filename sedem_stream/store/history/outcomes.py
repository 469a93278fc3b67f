"""What the writes that count make of the samples under one id."""

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

from sedem_client.targets import Label, Target, TargetKey, key_of, renamed


class Kind(IntEnum):
    """What a write said of a sample. The values are stored."""

    SET = 0
    """It has this label, or none, whatever came before. An upgraded history begins with these."""
    TAUGHT = 1
    """By `learn`, which replaces the id's other inputs."""
    ADDED = 2
    """By `feedback` on a new input, which replaces nothing."""
    RELABELLED = 3
    """By its id, so the label goes to whichever sample the id stands for."""
    CHOSEN = 4
    """Relabelled by its number, so the label goes to no other sample."""
    ANSWERED = 5
    """By a teacher's `feedback`. It replaces no other input, and is no correction."""
    OVERRULED = 6
    """Relabelled after a teacher. The sample then counts even if the teacher's writes do not."""


class Version(NamedTuple):
    write: int
    number: int
    kind: Kind
    label: Target | None
    digest: int | None = None
    """Of the sample's input."""


class LabelEdit(NamedTuple):
    write: int
    label: str
    into: Label | None
    """None forgets the label."""


class Outcome(NamedTuple):
    label: Target | None
    """None if the sample does not count."""
    is_correction: bool = False
    """Its label came by a person's feedback or by a relabelling."""


DORMANT = Outcome(None)


def key_or_none(target: Target | None) -> TargetKey | None:
    return None if target is None else key_of(target)


def outcomes(versions: Iterable[Version], edits: Iterable[LabelEdit] = ()) -> dict[int, Outcome]:
    """Return the samples that count, by number.

    >>> first, second = Version(1, 0, Kind.TAUGHT, "a", 10), Version(2, 1, Kind.TAUGHT, "b", 11)
    >>> outcomes([first, second])
    {1: Outcome(label='b', is_correction=False)}
    >>> outcomes([first], [LabelEdit(3, "a", "c")])
    {0: Outcome(label='c', is_correction=False)}
    """
    counted: dict[int, Outcome] = {}
    digests: dict[int, int | None] = {}
    events: list[Version | LabelEdit] = [*versions, *edits]
    for event in sorted(events, key=lambda each: each.write):
        if isinstance(event, LabelEdit):
            for number, outcome in counted.items():
                assert outcome.label is not None
                label = renamed(outcome.label, event.label, event.into)
                counted[number] = outcome._replace(label=label)
        else:
            digests[event.number] = event.digest
            _follow(event, counted, digests)
        counted = {number: each for number, each in counted.items() if each.label is not None}
    return counted


def _follow(version: Version, counted: dict[int, Outcome], digests: dict[int, int | None]) -> None:
    newest = max(counted, default=None)
    match version.kind:
        case Kind.SET | Kind.ANSWERED:
            counted[version.number] = Outcome(version.label)
        case Kind.ADDED | Kind.OVERRULED:
            counted[version.number] = Outcome(version.label, is_correction=True)
        case Kind.TAUGHT if newest is not None and digests[newest] == version.digest:
            if key_or_none(counted[newest].label) != key_or_none(version.label):
                counted[newest] = Outcome(version.label)
        case Kind.TAUGHT:
            counted.clear()
            counted[version.number] = Outcome(version.label)
        case Kind.RELABELLED if newest is not None:
            counted[newest] = Outcome(version.label, is_correction=True)
        case Kind.CHOSEN if version.number in counted:
            counted[version.number] = Outcome(version.label, is_correction=True)
