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
from sedem_stream.ingest.options import KIND_OPTIONS, ReadOptions
from sedem_stream.notation.column_names import fold_name
from sedem_stream.notation.readings import MULTI_LABEL

# The options that name one column, and those that name several.
_SINGLE_OPTIONS = ("label", "id")
_INPUT_OPTIONS = ("ignore", *KIND_OPTIONS)
_LIST_OPTIONS = (*_INPUT_OPTIONS, "mixed", "order")


def for_model(options: ReadOptions, status: Status | None) -> ReadOptions:
    """Add what the model already takes, and what it remembers. A new model has no status."""
    has_learned = bool(status and status.input)
    is_new = options.purpose == "learn" and not has_learned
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
    return _with_remembered(options, status.reading)


def _with_remembered(options: ReadOptions, reading: Iterable[str]) -> ReadOptions:
    """Fill in the options that the user has left out. A flag that is given now takes precedence."""
    entries = defaultdict[str, list[str]](list)
    for entry in reading:
        option, _, value = entry.partition("=")
        entries[option].append(value)
    # To leave one of the model's own columns out of one file says nothing about the next.
    entries["ignore"] = [name for name in entries["ignore"] if not is_learned(name, options)]
    # A column called `id` is found anyway, and each file's must be checked before it is trusted.
    entries["id"] = [name for name in entries["id"] if fold_name(name) != "id"]

    def first(option: str) -> str | None:
        return next(iter(entries[option]), None)

    return replace(
        _with_remembered_columns(options, entries),
        label_separator=options.label_separator or first("label_separator"),
        usual_label_separator=first("usual_label_separator"),
        usual_decimal=first("decimal"),
        usual_date_order=first("date_order"),
    )


def _with_remembered_columns(options: ReadOptions, entries: Mapping[str, list[str]]) -> ReadOptions:
    """Give each column its remembered role, unless the user has now given it one."""
    inputs_given = {fold_name(name) for each in _INPUT_OPTIONS for name in getattr(options, each)}
    all_given = inputs_given | {fold_name(name) for name in (options.label, options.id) if name}

    changes: dict[str, Any] = {}
    remembered = set[str]()
    for option in _SINGLE_OPTIONS:
        names = [name for name in entries[option] if fold_name(name) not in all_given]
        if names and getattr(options, option) is None:
            changes[option] = names[0]
            remembered.add(f"{option}={names[0]}")
    for option in _LIST_OPTIONS:
        # The label's column may also be `mixed`.
        overridden = inputs_given if option == "mixed" else all_given
        given = getattr(options, option)
        names = [name for name in entries[option] if fold_name(name) not in overridden]
        names = [name for name in names if name not in given]
        changes[option] = (*given, *names)
        remembered.update(f"{option}={name}" for name in names)
    return replace(options, **changes, remembered=frozenset(remembered))


def reading_of(
    options: ReadOptions, found_columns: Mapping[str, Iterable[str]], found_separator: str | None
) -> tuple[str, ...]:
    """Return the entries for the model to remember: the options, and what the readers found.

    Args:
        options: The options that the file was read with.
        found_columns: For each option, the columns that were read as if it had named them.
        found_separator: The character that turned out to separate labels, if any did.
    """
    values: dict[str, list[str | None]] = {
        "label": [options.label],
        "id": [options.id],
        MULTI_LABEL: ["yes" if options.multi_label else None],
        "label_separator": [options.label_separator],
        "usual_label_separator": [found_separator or options.usual_label_separator],
        "decimal": [options.decimal or options.usual_decimal],
        "date_order": [options.date_order or options.usual_date_order],
    }
    for option in _LIST_OPTIONS:
        values[option] = [*getattr(options, option), *found_columns.get(option, ())]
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
    """Say whether the model has a column of this name, perhaps as the parts of a date."""
    spellings = {fold_name(name), fold_name(date_columns(name)[0])}
    return not spellings.isdisjoint(map(fold_name, options.model_columns))
