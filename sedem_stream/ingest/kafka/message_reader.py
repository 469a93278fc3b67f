"""Reading messages as samples, feedback and tombstones. A sample is read as a JSON line is.

A file is refused whole, but a message must not suffer for its neighbours. So each batch is read as
a small file of its own, and only the model carries over what the columns hold.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from confluent_kafka import Message

from sedem_client.targets import Target
from sedem_stream.errors import InvalidInput
from sedem_stream.ingest.kafka.envelopes import Payload, primary_key, read_key, read_payload
from sedem_stream.ingest.kafka.messages import MessageKind, ParsedMessage, partition_and_offset
from sedem_stream.ingest.kafka.rare_fields import RareFields
from sedem_stream.ingest.options import ReadOptions
from sedem_stream.ingest.remembered import reading_of, with_reading
from sedem_stream.ingest.source import BATCH_ROWS, label_of
from sedem_stream.ingest.tables import columns
from sedem_stream.ingest.tables.cells import WORD_TYPES, CellType, Record, Shape, type_of
from sedem_stream.ingest.tables.header import LABEL_NAMES
from sedem_stream.ingest.tables.inputs import InputReader
from sedem_stream.ingest.tables.joined_labels import JoinedLabelFinder
from sedem_stream.ingest.tables.label_readers import label_reader
from sedem_stream.ingest.tables.list_cells import as_list, find_list_columns
from sedem_stream.ingest.tables.profile import MOST_COLUMNS, TableProfile
from sedem_stream.ingest.wording import brief, listing
from sedem_stream.notation.column_names import fold_name
from sedem_stream.runtime.adaptation.label_order import LabelOrder

# A topic's messages seldom have more different sets of fields than this.
CACHED_FIELD_SETS = 256
# The table readers' notes and refusals call a message this.
_TABLE_NAME = "the message"
# A column of this name stands in for the label, since a table of one column would be suspected of
# having lost its header.
_LABEL_PLACEHOLDER = "\0"
_NUMBER = "number"

FieldKind = str | Shape
"""A kind as in `Status.inputs`, or the shape of a field's lists."""


class _FieldRoles(NamedTuple):
    """The roles of the fields in messages that have the same names."""

    label: Any
    id: Any
    not_inputs: set[str]
    typed: dict[str, FieldKind]
    """The inputs that must hold a number, or a list of some shape."""
    new: list[str]
    """The inputs that the model has no column for."""


class MessageReader:
    """Reads the messages of one poll, for one state of the model."""

    def __init__(
        self,
        options: ReadOptions,
        messages: list[Message],
        rare_fields: RareFields,
        *,
        key_is_id: bool = False,
    ) -> None:
        """Prepare to read `messages`. A new model is taken to expect what most of them hold."""
        self._options = replace(options, is_sparse=True)
        self._rare_fields = rare_fields
        self._key_is_id = key_is_id
        is_mixed = bool(columns.among(options.mixed, [options.label or "", *LABEL_NAMES]))
        self._labels = label_reader(options, self._label_cells(messages), is_mixed=is_mixed)
        self._options = replace(self._options, multi_label=self._labels.is_multi_label)
        self._joined_labels = JoinedLabelFinder(options.model_labels)
        self._roles = lru_cache(CACHED_FIELD_SETS)(self._find_roles)

        self._expected: dict[str, FieldKind] = {}
        """What each column holds, by its folded name."""
        if options.model_columns:
            self._expected = _by_folded_name(options.model_inputs)
        elif not options.model_takes:
            first_messages = map(self.parse, messages[:BATCH_ROWS])
            rows = [each.cells for each in first_messages if each.cells]
            self._expected = _by_folded_name(_usual_kinds(rows))
            self._roles.cache_clear()

    def parse(self, message: Message) -> ParsedMessage:
        try:
            return self._parse(message)
        except InvalidInput as error:
            return ParsedMessage(message, MessageKind.UNREADABLE, fault=str(error))

    def inputs_of(self, samples: list[ParsedMessage]) -> Any:
        """Return the `x` of a call. Messages that are refused together may yet pass alone."""
        options = self._options
        records = self._as_records(samples)
        profile = _BatchProfile(_TABLE_NAME, "offset", options.number)
        profile.add(records)
        label_order = LabelOrder.of(each.label for each in samples if each.label is not None)
        reader = InputReader(_LABEL_PLACEHOLDER, delimiter=None, options=replace(options, id=None))
        reader.fit(profile, label_order.is_sorted)

        inputs = [reader.read(row, _TABLE_NAME) for _, row in records]
        if any(x is None for x in inputs):
            raise InvalidInput("it lacks the model's input")
        reading = reading_of(options, reader.found_columns, self._labels.found_separator)
        return with_reading(inputs, reading)

    def _as_records(self, samples: list[ParsedMessage]) -> list[Record]:
        """Return samples as a table's rows, with the lists that were sent as text parsed."""
        options = self._options
        names = list(dict.fromkeys(name for each in samples for name in each.cells))
        # No other field may stand in for a text that is missing.
        absent_texts = [name for name in options.given("text") if not columns.find(name, names)]
        gaps = dict.fromkeys([_LABEL_PLACEHOLDER, *absent_texts])
        records = [(each.message.offset() or 0, each.cells | gaps) for each in samples]

        flagged = (*options.mixed, *options.text, *options.category, *options.number, *options.date)
        declared = columns.among(flagged, names)
        candidates = [name for name in names if name not in declared]
        for name in find_list_columns(_TABLE_NAME, records, candidates, options):
            for _, row in records:
                row[name] = as_list(row.get(name))
        return records

    def _label_cells(self, messages: list[Message]) -> Iterator[Any]:
        for message in messages:
            with suppress(InvalidInput):  # It is reported when its turn comes.
                cells = read_payload(message.value()).cells
                yield cells.get(columns.label_column(_TABLE_NAME, cells, self._options) or "")

    def _parse(self, message: Message) -> ParsedMessage:
        options = self._options
        key = read_key(message.key())
        payload = read_payload(message.value())
        if payload.is_deleted:
            return self._tombstone(message, payload, key)

        cells = payload.cells
        roles = self._roles(tuple(cells))
        label_cell = cells.get(roles.label)
        id_ = self._id(payload, key, cells.get(roles.id))
        for name in (*roles.not_inputs, *self._rare_among(roles.new, message)):
            del cells[name]
        if payload.is_partial:
            # Its label may have changed, and the sample has the rest.
            cells = {}
        else:
            _check_types(cells, roles.typed)
        label = self._label(label_cell, roles.label) if options.needs_labels else None

        # An answer and its feedback go by the key if they have no id. A sample to learn does not,
        # since it would then replace the others under its key.
        is_learned_sample = cells and options.needs_labels
        if not (id_ or options.given("id") or is_learned_sample):
            id_ = key
        if cells:
            return ParsedMessage(message, MessageKind.SAMPLE, id_, label, cells, key)
        if not options.needs_labels:
            raise InvalidInput("it has no input")
        if not id_:
            raise InvalidInput("it has only a label; feedback also needs an id or a key")
        return ParsedMessage(message, MessageKind.FEEDBACK, id_, label, key=key)

    def _tombstone(self, message: Message, payload: Payload, key: str) -> ParsedMessage:
        """Return a deletion of the message's key or, if it has none, of the deleted row's id."""
        id_field = columns.find(self._options.id or "id", payload.cells)
        id_cell = None if id_field is None else payload.cells[id_field]
        erased = key or self._id(payload, "", id_cell)
        if not erased and self._options.needs_labels:
            raise InvalidInput("a tombstone needs a key")
        return ParsedMessage(message, MessageKind.TOMBSTONE, erased)

    def _label(self, cell: Any, field: str | None) -> Target:
        label = self._labels.read(cell)
        if label is None:
            raise InvalidInput(f"it has no label in {field!r}")
        if not self._labels.allows_joined:
            joined = self._joined_labels.judge_alone(label)
            if joined:
                raise self._labels.refusal_of_several(joined)
        return label

    def _id(self, payload: Payload, key: str, cell: Any) -> str:
        if key and not self._options.given("id"):
            if payload.is_change_event:
                return primary_key(key)
            if self._key_is_id:
                return key
        if isinstance(cell, list | dict):
            raise InvalidInput(f"its id is {brief(cell)}; give one value")
        id_ = label_of(cell)
        return "" if id_ is None else str(id_)

    def _rare_among(self, new_fields: list[str], message: Message) -> list[str]:
        place = partition_and_offset(message)
        rare = self._rare_fields.among(new_fields, len(self._expected), place)
        if rare:
            self._options.note(f"left out fields that few messages have: {listing(rare)}")
        return rare

    def _find_roles(self, names: tuple[str, ...]) -> _FieldRoles:
        options = self._options
        if len(names) > MOST_COLUMNS:
            raise InvalidInput(f"it has over {MOST_COLUMNS} fields")
        if options.needs_labels and not (options.label or columns.usual_labels(names)):
            raise InvalidInput(f"it has no {' or '.join(LABEL_NAMES)}, and --label is not given")
        label = columns.label_column(_TABLE_NAME, names, options)
        id_ = columns.find(options.id or "id", names)
        not_inputs = {name for name in (label, id_, *columns.among(options.ignore, names)) if name}
        inputs = [name for name in names if name not in not_inputs]

        kinds = {name: self._expected.get(fold_name(name)) for name in inputs}
        new = [name for name in inputs if kinds[name] is None] if self._expected else []
        if new and len(new) == len(inputs):
            raise InvalidInput(f"it has {listing(inputs)}, and none of {listing(self._expected)}")
        unchecked = columns.among((*options.mixed, *options.text, *options.number), inputs)
        typed: dict[str, FieldKind] = {}
        for name, kind in kinds.items():
            if kind and name not in unchecked and (kind == _NUMBER or isinstance(kind, tuple)):
                typed[name] = kind
        return _FieldRoles(label, id_, not_inputs, typed, new)


class _BatchProfile(TableProfile):
    def error_at(self, line: int, cause: str) -> InvalidInput:
        """Leave the place out, since a refusal is shown only for one message, beside its offset."""
        return InvalidInput(cause)


def _check_types(cells: dict[str, Any], typed: dict[str, FieldKind]) -> None:
    """Refuse a cell that, in a file, the other rows would show to be wrong."""
    for name, kind in typed.items():
        cell = cells[name]
        if isinstance(kind, tuple):
            if type_of(cell) not in (kind, CellType.MISSING):
                raise InvalidInput(f"{name!r} holds lists of shape {list(kind)}, not {brief(cell)}")
        elif isinstance(cell, str) and type_of(cell) in WORD_TYPES:
            raise InvalidInput(
                f"{name!r} holds numbers, but {brief(cell)} is not a plain one; "
                "if that is meant, give --mixed with the column"
            )


def _by_folded_name(kinds: Mapping[str, FieldKind]) -> dict[str, FieldKind]:
    return {fold_name(name): kind for name, kind in kinds.items()}


def _usual_kinds(rows: list[dict[str, Any]]) -> dict[str, FieldKind]:
    """Return the fields that have one type in most rows, each with its kind."""
    types = defaultdict[str, Counter[CellType | Shape]](Counter)
    for row in rows:
        for name, cell in row.items():
            types[name][type_of(cell)] += 1
    usual: dict[str, FieldKind] = {}
    for name, counts in types.items():
        commonest, count = counts.most_common(1)[0]
        if 2 * count <= len(rows):
            continue
        if isinstance(commonest, tuple):
            usual[name] = commonest
        elif commonest in (CellType.NUMBER, CellType.POINT):
            usual[name] = _NUMBER
        else:
            usual[name] = "category"
    return usual
