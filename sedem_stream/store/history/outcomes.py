"""Working out which of the samples under one id count, and with which labels."""

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

from sedem_client.targets import Label, Target, TargetKey, key_of, renamed


class VersionKind(IntEnum):
    """How a write labelled a sample. The values are stored."""

    SET = 0
    """The sample has this label, or none, whatever came before. An upgrade writes these."""
    TAUGHT = 1
    """It came by `learn`, and replaces the id's other inputs."""
    ADDED = 2
    """It came by a person's `feedback` on a new input, and replaces nothing."""
    RELABELLED = 3
    """It was relabelled by its id, so the label goes to whichever sample the id stands for."""
    CHOSEN = 4
    """It was relabelled by its number, so the label goes to no other sample."""
    ANSWERED = 5
    """It came by a teacher's `feedback`. It replaces no other input, and is no correction."""
    OVERRULED = 6
    """A person relabelled it after a teacher. It counts even if the teacher's writes do not."""


class Version(NamedTuple):
    """What one write said about the label of one sample."""

    write: int
    number: int
    kind: VersionKind
    label: Target | None
    digest: int | None = None
    """The digest of the sample's input."""


class LabelEdit(NamedTuple):
    write: int
    label: str
    into: Label | None
    """The label's new name, or None if it is forgotten."""


class Outcome(NamedTuple):
    """What a sample's versions come to."""

    label: Target | None
    """The label, or None if the sample is dormant."""
    is_correction: bool = False
    """Whether the label came from a person's feedback or from a relabelling."""


DORMANT = Outcome(None)


def key_or_none(target: Target | None) -> TargetKey | None:
    return None if target is None else key_of(target)


def counted_outcomes(
    versions: Iterable[Version], edits: Iterable[LabelEdit] = ()
) -> dict[int, Outcome]:
    """Apply one id's versions and the label edits in order, and return the samples that count.

    >>> first = Version(write=1, number=0, kind=VersionKind.TAUGHT, label="a", digest=10)
    >>> second = Version(write=2, number=1, kind=VersionKind.TAUGHT, label="b", digest=11)
    >>> counted_outcomes([first, second])  # The second input replaces the first.
    {1: Outcome(label='b', is_correction=False)}
    >>> counted_outcomes([first], [LabelEdit(write=3, label="a", into="c")])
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
            _apply_version(event, counted, digests)
        counted = {number: each for number, each in counted.items() if each.label is not None}
    return counted


def _apply_version(
    version: Version, counted: dict[int, Outcome], digests: dict[int, int | None]
) -> None:
    newest = max(counted, default=None)
    match version.kind:
        case VersionKind.SET | VersionKind.ANSWERED:
            counted[version.number] = Outcome(version.label)
        case VersionKind.ADDED | VersionKind.OVERRULED:
            counted[version.number] = Outcome(version.label, is_correction=True)
        case VersionKind.TAUGHT if newest is not None and digests[newest] == version.digest:
            if key_or_none(counted[newest].label) != key_or_none(version.label):
                counted[newest] = Outcome(version.label)
        case VersionKind.TAUGHT:
            counted.clear()
            counted[version.number] = Outcome(version.label)
        case VersionKind.RELABELLED if newest is not None:
            counted[newest] = Outcome(version.label, is_correction=True)
        case VersionKind.CHOSEN if version.number in counted:
            counted[version.number] = Outcome(version.label, is_correction=True)
