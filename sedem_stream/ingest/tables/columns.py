"""The part that each of a table's columns plays."""

import re
from collections.abc import Collection, Iterable

from sedem_client.dates import date_columns
from sedem_stream.errors import InvalidInput
from sedem_stream.ingest.source import LABEL_NAMES, ReadOptions, listing
from sedem_stream.ingest.tables.header import repeats_of
from sedem_stream.ingest.tables.profile import TableProfile
from sedem_stream.notation.column_names import fold_name

# After `id`, the names under which pandas saves its row numbers.
ID_NAMES = ("id", "", "Unnamed: 0", "__index_level_0__")
# From here on the learner does better with a vector than with named columns.
WIDE = 128
_INPUT_OPTIONS = ("text", "photo", "category", "number", "date")


def find(name: str, names: Collection[str]) -> str | None:
    """The one of `names` that differs from `name` in nothing but letter case and spacing."""
    if name in names:
        return name
    matches = [each for each in names if fold_name(each) == fold_name(name)]
    return matches[0] if len(matches) == 1 else None


def require(file: str, name: str, names: Collection[str]) -> str:
    if (found := find(name, names)) is None:
        raise InvalidInput(f"{file} has no column {name!r}; it has {listing(names)}")
    return found


def told(option: str, profile: TableProfile, options: ReadOptions) -> list[str]:
    """The columns that an option names. The table may lack those that the model remembers."""
    if not options.is_sparse:
        for name in options.given(option):
            require(profile.name, name, profile.columns)
    found = among(getattr(options, option), profile.columns)
    return [each for name in found for each in (name, *repeats_of(name, profile.columns))]


def label_column(file: str, names: Collection[str], options: ReadOptions) -> str | None:
    is_required = options.needs_labels and options.given("label")
    if options.label is not None and (is_required or find(options.label, names)):
        return require(file, options.label, names)
    usual = [name for name in usual_labels(names) if find(name, options.model_columns) is None]
    if len(usual) != 1 and options.needs_labels:
        choices = listing(usual or names)
        hint = "" if usual else "; if those are data, add a header"
        raise InvalidInput(f"give --label with one of these columns of {file}: {choices}{hint}")
    return usual[0] if len(usual) == 1 else None


def usual_labels(names: Collection[str]) -> list[str]:
    return among(LABEL_NAMES, names)


def id_column(file: str, names: Collection[str], options: ReadOptions) -> str | None:
    if options.id is not None and (options.given("id") or find(options.id, names)):
        return require(file, options.id, names)
    return next(iter(among(ID_NAMES, names)), None)


def input_columns(profile: TableProfile, label: str | None, options: ReadOptions) -> list[str]:
    file, names = profile.name, profile.columns
    ids = {find(name, names) for name in ID_NAMES if find(name, options.model_columns) is None}
    ids |= {id_column(file, names, options)} if options.id is not None else set()
    parts = {option: told(option, profile, options) for option in _INPUT_OPTIONS}
    ids -= {name for named in parts.values() for name in named}
    labels = [] if label is None else [label, *repeats_of(label, names)]
    left_out = {*labels, *ids, *told("ignore", profile, options)}
    taken = set(left_out)
    for option, named in parts.items():
        for name in dict.fromkeys(named):
            if name in taken and find(name, options.given(option)):
                raise InvalidInput(f"--{option} {name}: that column has another part already")
            taken.add(name)
    if not (inputs := [name for name in names if name not in left_out]):
        raise InvalidInput(f"{file} has no column to use as input; it has {listing(names)}")
    return inputs


def vector_columns(
    profile: TableProfile, inputs: list[str], options: ReadOptions
) -> list[str] | None:
    """The columns in a vector's order, if the model takes one or they spell out an embedding."""
    numbered = [re.fullmatch(r"(\D*)(\d{1,9})", name.casefold()) for name in inputs]
    series = {match[1] if match else None for match in numbered}
    is_series = len(series) == 1 and None not in series
    is_embedding = is_series and len(inputs) >= WIDE and all(map(profile.is_complete, inputs))
    if options.model_takes != "vector" and (options.model_columns or not is_embedding):
        return None
    if gaps := [name for name in inputs if not profile.is_complete(name)]:
        raise InvalidInput(
            f"the model takes vectors, but {profile.name} has text or gaps in {listing(gaps)}"
        )
    places = {match.string: int(match[2]) for match in numbered if match}
    return sorted(inputs, key=lambda name: places[name.casefold()]) if is_series else inputs


def model_column_names(file: str, inputs: list[str], options: ReadOptions) -> dict[str, str]:
    """The name to send for each column that is to be sent."""
    known = dict.fromkeys(options.model_columns)
    if not known:
        return {name: name for name in inputs}
    spellings = {fold_name(name): name for name in known if name not in inputs}
    sent = {
        name: name if name in known else spellings.pop(fold_name(name), None) for name in inputs
    }
    new = [name for name, match in sent.items() if match is None]
    # A pipe whose first dates were gaps has left an empty column beside their parts.
    absent = [name for name in spellings.values() if date_columns(name)[0] not in known]
    if new and absent and not options.is_sparse:
        raise InvalidInput(
            f"{file} lacks the model's {listing(absent)}, but has {listing(new)}; "
            "rename those, --ignore them, or add the model's as empty columns"
        )
    if absent:
        options.note(f"{file} lacks {listing(absent)}, which the model will take as missing")
    if options.purpose == "learn":
        return {name: match or name for name, match in sent.items()}
    if new:
        options.note(f"{file}: left out {listing(new)}, which the model has not learned")
    return {name: match for name, match in sent.items() if match is not None}


def among(wanted: Iterable[str], names: Collection[str]) -> list[str]:
    return [found for name in wanted if (found := find(name, names)) is not None]
