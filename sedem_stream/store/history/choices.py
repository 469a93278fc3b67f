"""Which writes count after an undo or a rollback, and what follows for the samples."""

from dataclasses import dataclass, field

from sedem_stream.errors import NotFound, NotReady, Stale
from sedem_stream.store.history.history import History
from sedem_stream.store.history.inventory import Inventory
from sedem_stream.store.history.outcomes import Kind, Outcome, Version, key_or_none


@dataclass(frozen=True)
class Choice:
    dropped: set[int]
    """Every write that is not to count."""
    outcomes: dict[int, Outcome]
    """The samples that change, by number."""
    unexplained: list[int] = field(default_factory=list)
    """Those whose outcome no write accounts for, as for a checkpoint of an earlier release."""

    def versions(self, write: int) -> list[Version]:
        """Return those by which the write that makes this choice accounts for them."""
        return [Version(write, n, Kind.SET, self.outcomes[n].label) for n in self.unexplained]


def without_source(history: History, source: str, *, force: bool) -> Choice:
    """Return what takes back every write that a source has made so far."""
    own = history.writes.of_source(source)
    is_sealed = history.writes.is_sealed(source)
    if not (own or is_sealed):
        raise NotFound(f"the history has no write from the source {source!r}")
    if is_sealed and not force:
        raise NotReady(
            f"some writes from {source!r}, or samples that they replaced, have left the history; "
            "force the undo to take back the rest, or roll back to a checkpoint"
        )
    dropped = history.writes.dropped() | own
    return Choice(dropped, history.writes.outcomes_without(dropped))


def without_writes(history: History, writes: set[int], *, force: bool) -> Choice:
    """Return what takes back some writes. Those that changed nothing are passed over."""
    versions = history.writes.versions_by(writes)
    own = {version.write for version in versions}
    own |= writes.intersection(edit.write for edit in history.writes.label_edits(after=0))
    is_sealed = not history.is_whole and min(writes) <= history.state.base_changed
    if is_sealed and not force:
        raise NotReady(
            f"write {min(writes)}, or a sample that it replaced, may have left the history; "
            "force the undo to take back the rest, or roll back to a checkpoint"
        )
    if not (own or is_sealed):
        raise NotFound(
            "there is nothing to take back: the write has been undone, or changed no label"
        )
    latest = history.writes.latest_on({version.number for version in versions})
    overruled = [number for number, write in latest.items() if write not in own]
    if overruled and not force:
        entry = next(history.index.numbered(overruled))
        raise Stale(
            f"a later write has labelled the sample {entry.id!r}, so this one was not taken back"
        )
    dropped = history.writes.dropped() | own
    return Choice(dropped, history.writes.outcomes_without(dropped))


def as_at(history: History, inventory: Inventory | None) -> Choice | None:
    """Return what gives a checkpoint's samples, less the erased, or None if nothing does."""
    state = history.state
    if not (state.capacity and inventory and history.descends_from(inventory)):
        return None
    # A base cannot be changed, so it must hold nothing that came after the checkpoint.
    is_base_older = state.base_changed < inventory.next_write
    if not (inventory.is_whole if history.is_whole else is_base_older):
        return None

    present = history.index.labels()
    erased = set(history.index.erased())
    first = 0 if history.is_whole else history.index.first_number(state.next_number)
    wanted = {n: label for n, label in inventory.learned() if n >= first and n not in erased}
    if not wanted.keys() <= present.keys() or _holds_replaced(history, inventory, erased):
        return None

    dropped = {*inventory.dropped_writes, *range(inventory.next_write, state.next_write)}
    outcomes = history.writes.outcomes_without(dropped)
    present |= {n: key_or_none(each.label) for n, each in outcomes.items()}
    unexplained = [number for number, label in present.items() if label != wanted.get(number)]
    outcomes |= {number: Outcome(wanted.get(number)) for number in unexplained}
    return Choice(dropped, outcomes, unexplained)


def _holds_replaced(history: History, inventory: Inventory, erased: set[int]) -> bool:
    """Format 2 erased what was replaced, so only the checkpoint still has such a sample."""
    if inventory.has_writes:
        return False
    return not erased.isdisjoint(inventory.numbers_named(history.index.learned_ids()))
