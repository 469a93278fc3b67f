"""Which writes count after an undo or a rollback, and what follows for the samples.

Nothing here changes the history. `runtime/editing/undo.py` applies a selection.
"""

from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter

from sedem_client.targets import Label
from sedem_stream.errors import NotFound, NotReady, Stale
from sedem_stream.store.database import JSON_LIST, json_list
from sedem_stream.store.history.history import History
from sedem_stream.store.history.index import SAMPLE_ID
from sedem_stream.store.history.inventory import Inventory
from sedem_stream.store.history.label_cells import target_in
from sedem_stream.store.history.outcomes import (
    DORMANT,
    Outcome,
    Version,
    VersionKind,
    counted_outcomes,
    key_or_none,
)

# This selects the versions, grouped by id, of every id on which one of the listed writes has a
# version. If the first parameter is true, it selects those of all ids.
_VERSIONS_BY_ID = f"""
SELECT {SAMPLE_ID}, samples.label, is_correction, write, number, kind, versions.label, digest
FROM samples JOIN versions USING (number)
WHERE ? OR {SAMPLE_ID} IN (
    SELECT {SAMPLE_ID} FROM samples JOIN versions USING (number) WHERE write IN {JSON_LIST}
)
ORDER BY 1, write
"""


@dataclass(frozen=True)
class WriteSelection:
    dropped: set[int]
    """Every write that is not to count."""
    outcomes: dict[int, Outcome]
    """The new outcome of each sample that changes, by number."""
    unexplained: list[int] = field(default_factory=list)
    """The samples whose outcome follows from no write, as with a checkpoint of format 2."""

    def missing_versions(self, write: int) -> list[Version]:
        """Return versions by which `write` accounts for the unexplained outcomes."""
        return [
            Version(write, number, VersionKind.SET, self.outcomes[number].label)
            for number in self.unexplained
        ]


def without_source(history: History, source: str, *, force: bool) -> WriteSelection:
    """Select all writes but those that a source has made so far."""
    undone = history.writes.of_source(source)
    is_sealed = history.writes.is_sealed(source)
    if not (undone or is_sealed):
        raise NotFound(f"the history has no write from the source {source!r}")
    if is_sealed and not force:
        raise NotReady(
            f"some writes from {source!r}, or samples that they replaced, have left the history; "
            "force the undo to take back the rest, or roll back to a checkpoint"
        )
    return _also_without(history, undone)


def without_writes(history: History, writes: set[int], *, force: bool) -> WriteSelection:
    """Select all writes but these. Any of them that changed nothing is ignored."""
    versions = history.versions.by_writes(writes)
    undone = {version.write for version in versions}
    undone |= writes.intersection(edit.write for edit in history.label_edits.counted())
    is_sealed = not history.is_whole and min(writes) <= history.state.base_changed
    if is_sealed and not force:
        raise NotReady(
            f"write {min(writes)}, or a sample that it replaced, may have left the history; "
            "force the undo to take back the rest, or roll back to a checkpoint"
        )
    if not (undone or is_sealed):
        raise NotFound(
            "there is nothing to take back: the write has been undone, or changed no label"
        )
    latest_writes = history.versions.latest_writes({version.number for version in versions})
    labelled_since = [number for number, write in latest_writes.items() if write not in undone]
    if labelled_since and not force:
        sample = next(history.index.numbered(labelled_since))
        raise Stale(
            f"a later write has labelled the sample {sample.id!r}, so this one was not taken back"
        )
    return _also_without(history, undone)


def as_at_checkpoint(history: History, inventory: Inventory | None) -> WriteSelection | None:
    """Select the writes that give a checkpoint's samples, except for those erased since.

    Returns:
        The selection, or None if this history cannot give those samples.
    """
    state = history.state
    if not (state.capacity and inventory and inventory.is_ancestor_of(history)):
        return None
    # A base cannot be changed, so it must hold nothing that came after the checkpoint.
    is_base_older = state.base_changed < inventory.next_write
    is_base_usable = inventory.is_whole if history.is_whole else is_base_older
    if not is_base_usable:
        return None

    labels = history.index.labels()
    erased = set(history.index.erased_numbers())
    first_unsealed = 0 if history.is_whole else history.index.first_number(state.next_number)
    wanted = {
        number: label
        for number, label in inventory.learned()
        if number >= first_unsealed and number not in erased
    }
    if not wanted.keys() <= labels.keys() or _holds_replaced(history, inventory, erased):
        return None

    dropped = {*inventory.dropped_writes, *range(inventory.next_write, state.next_write)}
    outcomes = _changes_without(history, dropped)
    labels |= {number: key_or_none(outcome.label) for number, outcome in outcomes.items()}
    unexplained = [number for number, label in labels.items() if label != wanted.get(number)]
    outcomes |= {number: Outcome(wanted.get(number)) for number in unexplained}
    return WriteSelection(dropped, outcomes, unexplained)


def changed_by_forgetting(history: History, label: Label) -> set[int]:
    """Return the samples that would have a label now, if it had never been forgotten."""
    forgets = {
        edit.write
        for edit in history.label_edits.counted()
        if edit.label == str(label) and edit.into is None
    }
    return set(_also_without(history, forgets).outcomes) if forgets else set()


def _also_without(history: History, writes: set[int]) -> WriteSelection:
    dropped = history.writes.dropped() | writes
    return WriteSelection(dropped, _changes_without(history, dropped))


def _changes_without(history: History, dropped: set[int]) -> dict[int, Outcome]:
    """Return the samples that would change, if exactly these writes did not count."""
    changed = {}
    with history.database.transaction() as connection:
        toggled = history.writes.dropped() ^ dropped
        all_edits = history.label_edits.all()
        edits = [edit for edit in all_edits if edit.write not in dropped]
        # Any sample may have the label of an edit that is dropped or restored.
        affects_all = any(edit.write in toggled for edit in all_edits)
        rows = connection.execute(_VERSIONS_BY_ID, (affects_all, json_list(toggled)))
        for _, rows_of_id in groupby(rows, key=itemgetter(0)):
            present = {}
            versions = []
            for _, label, is_correction, write, number, kind, given_label, digest in rows_of_id:
                present[number] = Outcome(target_in(label), bool(is_correction))
                if write not in dropped:
                    versions.append(Version(write, number, kind, target_in(given_label), digest))
            counted = counted_outcomes(versions, edits)
            for number, outcome in present.items():
                wanted = counted.get(number, DORMANT)
                if not _is_same(outcome, wanted):
                    changed[number] = wanted
    return changed


def _is_same(present: Outcome, wanted: Outcome) -> bool:
    """Compare an outcome from the index, whose labels are texts, with one from versions."""
    if present.label is None or wanted.label is None:
        return present.label is wanted.label
    return present == wanted._replace(label=key_or_none(wanted.label))


def _holds_replaced(history: History, inventory: Inventory, erased: set[int]) -> bool:
    """Say whether a checkpoint of format 2 has a sample that was replaced afterwards.

    That format erased a sample when it was replaced, so only the checkpoint still has it.
    """
    if inventory.has_writes:
        return False
    return not erased.isdisjoint(inventory.numbers_of(history.index.counted_ids()))
