"""Messages as samples, feedback and tombstones. A sample is read as a line of JSON Lines is.

A file is refused whole, but a message must not suffer for its neighbours. So each batch is read as
a small file of its own, and only the model carries over what the columns hold.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import lru_cache
from typing import Any, NamedTuple

from confluent_kafka import Message

from sedem_client.targets import Target
from sedem_stream.errors import InvalidInput
from sedem_stream.ingest.kafka.envelopes import Row, primary_key, read_key, read_row
from sedem_stream.ingest.kafka.strays import StrayFields
from sedem_stream.ingest.remembered import reading_of, with_reading
from sedem_stream.ingest.source import LABEL_NAMES, Label, ReadOptions, label_of, listing
from sedem_stream.ingest.tables import columns
from sedem_stream.ingest.tables.cells import WORDY, CellType, Shape, type_of
from sedem_stream.ingest.tables.features import Features
from sedem_stream.ingest.tables.label_sets import label_reader
from sedem_stream.ingest.tables.list_cells import as_list, find_list_columns
from sedem_stream.ingest.tables.profile import MOST_COLUMNS, TableProfile, brief
from sedem_stream.ingest.tables.table import BATCH_ROWS
from sedem_stream.notation.column_names import fold_name
from sedem_stream.runtime.label_order import LabelOrder

NAME = "the message"
_NUMBER = "number"
# Where the label was: a table of one column would be suspected of having lost its header.
_LABEL = "\0"


class Kind(Enum):
    SAMPLE = auto()
    FEEDBACK = auto()
    TOMBSTONE = auto()
    BAD = auto()


@dataclass(slots=True, eq=False)
class Entry:
    """What a message says."""

    message: Message
    kind: Kind
    id: str = ""
    """For a tombstone, the key to erase."""
    label: Target | None = None
    cells: dict[str, Any] = field(default_factory=dict)
    key: str = ""
    fault: str = ""
    """Why it is bad, until that has been reported."""


Run = list[Entry]
"""Messages in the order of their partitions, of which the good ones make one call."""


class _Roles(NamedTuple):
    """The parts that a message's fields play."""

    label: Any
    id: Any
    left_out: set[str]
    """Those that are no input."""
    typed: dict[str, Any]
    new: list[str]
    """The inputs that the model has no column for."""


class Reader:
    """For one state of the model."""

    def __init__(
        self,
        options: ReadOptions,
        messages: list[Message],
        strays: StrayFields,
        *,
        key_is_id: bool = False,
    ) -> None:
        """Before its first batch, a model is taken to expect what most of `messages` hold."""
        self._options = replace(options, is_sparse=True)
        is_mixed = bool(columns.among(options.mixed, [options.label or "", *LABEL_NAMES]))
        self._labels = label_reader(options, self._label_cells(messages), is_mixed=is_mixed)
        self._options = replace(self._options, multi_label=self._labels.is_multi_label)
        self._strays, self._key_is_id = strays, key_is_id
        self._roles = lru_cache(256)(self._roles_of)
        self._expected: dict[str, str | Shape] = {}
        """What each column holds, by its folded name."""
        if options.model_columns:
            self._expected = _by_folded_name(options.model_inputs)
        elif not options.model_takes:
            entries = map(self.entry, messages[:BATCH_ROWS])
            self._expected = _by_folded_name(_usual([e.cells for e in entries if e.cells]))
            self._roles.cache_clear()

    def entry(self, message: Message) -> Entry:
        try:
            return self._entry(message)
        except InvalidInput as error:
            return Entry(message, Kind.BAD, fault=str(error))

    def samples(self, entries: list[Entry]) -> Any:
        """The `x` of a call. If this refuses several messages, it may yet take each alone."""
        options = self._options
        names = list(dict.fromkeys(name for each in entries for name in each.cells))
        # No other field may stand in for a text that is missing.
        absent = [name for name in options.given("text") if not columns.find(name, names)]
        gaps = dict.fromkeys([_LABEL, *absent])
        records = [(place_of(each.message)[1], each.cells | gaps) for each in entries]
        told = (*options.mixed, *options.text, *options.category, *options.number, *options.date)
        spoken_for = columns.among(told, names)
        others = [name for name in names if name not in spoken_for]
        for name in find_list_columns(NAME, records, others, options):
            for _, row in records:
                row[name] = as_list(row.get(name))
        profile = _Profile(NAME, "offset", options.number)
        profile.add(records)
        features = Features(_LABEL, None, replace(options, id=None))
        order = LabelOrder.of(each.label for each in entries if each.label is not None)
        features.fit(profile, order.is_sorted)
        samples = [features.read(row, NAME) for _, row in records]
        if any(sample is None for sample in samples):
            raise InvalidInput("it lacks the model's input")
        return with_reading(samples, reading_of(options, features.found))

    def _label_cells(self, messages: list[Message]) -> Iterator[Any]:
        for value in (message.value() for message in messages):
            with suppress(InvalidInput):  # It is reported when its turn comes.
                cells = {} if value is None else read_row(value).cells
                yield cells.get(columns.label_column(NAME, cells, self._options) or "")

    def _entry(self, message: Message) -> Entry:
        options, value, key = self._options, message.value(), read_key(message.key())
        row = Row({}, is_deleted=True) if value is None else read_row(value)
        if row.is_deleted:
            return self._tombstone(message, row, key)
        cells, roles = row.cells, self._roles(tuple(row.cells))
        label, id_ = cells.get(roles.label), self._id(row, key, cells.get(roles.id))
        for name in (*roles.left_out, *self._stray_fields(message, roles.new)):
            del cells[name]
        if row.is_partial:
            # Its label may have changed, and the sample has the rest.
            cells = {}
        else:
            self._check(cells, roles.typed)
        label = self._labels.read_alone(label) if options.needs_labels else None
        if options.needs_labels and label is None:
            raise InvalidInput(f"it has no label in {roles.label!r}")
        # An answer and its feedback go by the key if need be, which replaces no sample.
        if not (id_ or options.given("id") or (cells and options.needs_labels)):
            id_ = key
        if cells:
            return Entry(message, Kind.SAMPLE, id_, label, cells, key)
        if not options.needs_labels:
            raise InvalidInput("it has no input")
        if not id_:
            raise InvalidInput("it has only a label; feedback also needs an id or a key")
        return Entry(message, Kind.FEEDBACK, id_, label, key=key)

    def _tombstone(self, message: Message, row: Row, key: str) -> Entry:
        """A deleted row that has no key goes by its id."""
        id_name = columns.find(self._options.id or "id", row.cells)
        erased = key or self._id(row, "", None if id_name is None else row.cells[id_name])
        if not erased and self._options.needs_labels:
            raise InvalidInput("a tombstone needs a key")
        return Entry(message, Kind.TOMBSTONE, erased)

    def _id(self, row: Row, key: str, cell: Any) -> str:
        if key and not self._options.given("id"):
            if row.is_change:
                return primary_key(key)
            if self._key_is_id:
                return key
        named = _one(cell, "id")
        return "" if named is None else str(named)

    def _stray_fields(self, message: Message, new: list[str]) -> list[str]:
        strays = self._strays.among(new, len(self._expected), place_of(message))
        if strays:
            self._options.note(f"left out fields that few messages have: {listing(strays)}")
        return strays

    def _roles_of(self, names: tuple[str, ...]) -> _Roles:
        options = self._options
        if len(names) > MOST_COLUMNS:
            raise InvalidInput(f"it has over {MOST_COLUMNS} fields")
        if options.needs_labels and not (options.label or columns.usual_labels(names)):
            raise InvalidInput(f"it has no {' or '.join(LABEL_NAMES)}, and --label is not given")
        label = columns.label_column(NAME, names, options)
        id_ = columns.find(options.id or "id", names)
        left_out = {name for name in (label, id_, *columns.among(options.ignore, names)) if name}
        inputs = [name for name in names if name not in left_out]
        found = {name: self._expected.get(fold_name(name)) for name in inputs}
        if self._expected and set(found.values()) == {None}:
            raise InvalidInput(f"it has {listing(inputs)}, and none of {listing(self._expected)}")
        free = columns.among((*options.mixed, *options.text, *options.number), inputs)
        typed = {
            name: kind
            for name, kind in found.items()
            if name not in free and (kind == _NUMBER or isinstance(kind, tuple))
        }
        new = [name for name, kind in found.items() if kind is None] if self._expected else []
        return _Roles(label, id_, left_out, typed, new)

    def _check(self, cells: dict[str, Any], typed: dict[str, Any]) -> None:
        """What a file's other rows would show to be wrong."""
        for name, kind in typed.items():
            cell = cells[name]
            if kind == _NUMBER:
                if isinstance(cell, str) and type_of(cell) in WORDY:
                    raise InvalidInput(
                        f"{name!r} holds numbers, but {brief(cell)} is not a plain one; "
                        "if that is meant, give --mixed with the column"
                    )
            elif type_of(cell) not in (kind, CellType.MISSING):
                raise InvalidInput(f"{name!r} holds lists of shape {list(kind)}, not {brief(cell)}")


def in_runs(entries: Iterable[Entry]) -> Iterator[Run]:
    """In order, each for one call: of one kind, with ids or without, and with no id twice.

    Bad messages go with whichever run they fall into.
    """
    run: Run = []
    form, ids = None, set[str]()
    for entry in entries:
        is_good = entry.kind is not Kind.BAD
        is_other = form not in (None, (entry.kind, bool(entry.id))) or entry.id in ids
        if len(run) == BATCH_ROWS or (is_good and is_other):
            yield run
            run, form, ids = [], None, set()
        run.append(entry)
        if is_good:
            form = entry.kind, bool(entry.id)
        if entry.id:
            ids.add(entry.id)
    if run:
        yield run


def good_of(run: Run) -> list[Entry]:
    return [each for each in run if each.kind is not Kind.BAD]


def ends_of(run: Run) -> dict[int, int]:
    return {partition: offset + 1 for partition, offset in (place_of(e.message) for e in run)}


def place_of(message: Message) -> tuple[int, int]:
    return message.partition() or 0, message.offset() or 0


class _Profile(TableProfile):
    def error_at(self, line: int, cause: str) -> InvalidInput:
        """Only a lone message's refusal is shown, and beside its place."""
        return InvalidInput(cause)


def _by_folded_name(kinds: Mapping[str, str | Shape]) -> dict[str, str | Shape]:
    return {fold_name(name): kind for name, kind in kinds.items()}


def _usual(rows: list[dict[str, Any]]) -> dict[str, str | Shape]:
    """The columns that most rows have, each with what it mostly holds."""
    types = defaultdict[str, Counter[CellType | Shape]](Counter)
    for row in rows:
        for name, cell in row.items():
            types[name][type_of(cell)] += 1
    usual: dict[str, str | Shape] = {}
    for name, counts in types.items():
        ((commonest, count),) = counts.most_common(1)
        if 2 * count <= len(rows):
            continue
        is_number = commonest in (CellType.NUMBER, CellType.POINT)
        usual[name] = commonest if isinstance(commonest, tuple) else _NUMBER if is_number else ""
    return usual


def _one(cell: Any, what: str) -> Label | None:
    if isinstance(cell, list | dict):
        raise InvalidInput(f"its {what} is {brief(cell)}; give one value")
    return label_of(cell)
