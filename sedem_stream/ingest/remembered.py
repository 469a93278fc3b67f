"""How a model was told to read its files, which it keeps as entries such as `id=ticket`.

`learn` sends the entries with each batch, and Status returns those of the latest.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from sedem_client.batch import MalformedBatch
from sedem_client.dates import date_columns
from sedem_client.results import Status
from sedem_client.values import as_batch
from sedem_stream.errors import InvalidInput
from sedem_stream.ingest.source import ReadOptions
from sedem_stream.notation.column_names import fold_name
from sedem_stream.notation.readings import MULTI_LABEL

_SINGLE_COLUMNS = ("label", "id")
_INPUT_PARTS = ("ignore", "text", "photo", "category", "number", "date")
_LISTS = (*_INPUT_PARTS, "mixed", "order")


def for_model(options: ReadOptions, status: Status | None) -> ReadOptions:
    """Add what the model already takes, and what it remembers. Without a status, it is new."""
    is_new = options.purpose == "learn" and not (status and status.input)
    has_sets = options.multi_label or bool(options.label_separator)
    if status is None:
        return replace(options, multi_label=has_sets, is_new_model=is_new)
    if has_sets and not (is_new or status.multi_label):
        raise InvalidInput("the model gives each sample one label; for several, teach a new model")
    options = replace(
        options,
        multi_label=has_sets or status.multi_label,
        is_new_model=is_new and not status.multi_label,
        model_labels=frozenset(map(str, status.labels)),
        model_columns=status.columns,
        model_inputs=status.inputs,
    )
    return with_remembered(options, status.reading)


def with_remembered(options: ReadOptions, reading: Iterable[str]) -> ReadOptions:
    """Fill in what the user has left unsaid. What is said of a column now takes precedence."""
    entries = defaultdict[str, list[str]](list)
    for entry in reading:
        option, _, value = entry.partition("=")
        entries[option].append(value)

    inputs_given = {fold_name(name) for part in _INPUT_PARTS for name in getattr(options, part)}
    all_given = inputs_given | {fold_name(name) for name in (options.label, options.id) if name}
    # To leave one of the model's own columns out of one file says nothing about the next.
    entries["ignore"] = [name for name in entries["ignore"] if not is_learned(name, options)]
    # A column called `id` is found anyway, and each file's must be checked before it is trusted.
    entries["id"] = [name for name in entries["id"] if fold_name(name) != "id"]

    changes: dict[str, Any] = {}
    remembered = set[str]()
    for option in _SINGLE_COLUMNS:
        names = [name for name in entries[option] if fold_name(name) not in all_given]
        if names and getattr(options, option) is None:
            changes[option] = names[0]
            remembered.add(f"{option}={names[0]}")
    for option in _LISTS:
        overridden = inputs_given if option == "mixed" else all_given
        given = getattr(options, option)
        names = [n for n in entries[option] if fold_name(n) not in overridden and n not in given]
        changes[option] = (*given, *names)
        remembered.update(f"{option}={name}" for name in names)
    return replace(
        options,
        **changes,
        remembered=frozenset(remembered),
        label_separator=options.label_separator or next(iter(entries["label_separator"]), None),
        usual_decimal=next(iter(entries["decimal"]), None),
        usual_date_order=next(iter(entries["date_order"]), None),
    )


def reading_of(options: ReadOptions, found: Mapping[str, Iterable[str]]) -> tuple[str, ...]:
    """Return the entries to keep: the options, and the columns that were `found` to need one."""
    values: dict[str, list[str | None]] = {
        "label": [options.label],
        "id": [options.id],
        MULTI_LABEL: ["yes" if options.multi_label else None],
        "label_separator": [options.label_separator],
        "decimal": [options.decimal or options.usual_decimal],
        "date_order": [options.date_order or options.usual_date_order],
    }
    for option in _LISTS:
        values[option] = [*getattr(options, option), *found.get(option, ())]
    entries = (f"{option}={value}" for option in values for value in values[option] if value)
    return tuple(dict.fromkeys(entries))


def with_reading(x: Any, reading: tuple[str, ...]) -> Any:
    """Return a client's input as one that carries the entries to the model."""
    if not reading:
        return x
    try:
        return replace(as_batch(x), reading=reading)
    except MalformedBatch as error:
        raise InvalidInput(str(error)) from None


def is_learned(name: str, options: ReadOptions) -> bool:
    """Whether the model has a column of this name, perhaps as the parts of a date."""
    spellings = {fold_name(name), fold_name(date_columns(name)[0])}
    return not spellings.isdisjoint(map(fold_name, options.model_columns))
