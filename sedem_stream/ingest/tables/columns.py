"""Finding columns by name, and the role of each: the label, the id, or an input."""

import re
from collections.abc import Collection, Iterable

from sedem_client.dates import date_columns
from sedem_stream.errors import InvalidInput
from sedem_stream.ingest.options import KIND_OPTIONS, ReadOptions
from sedem_stream.ingest.tables.header import LABEL_NAMES, repeats_of
from sedem_stream.ingest.tables.profile import TableProfile
from sedem_stream.ingest.wording import listing
from sedem_stream.notation.column_names import fold_name

# After `id` come the names under which pandas saves its row numbers.
ID_NAMES = ("id", "", "Unnamed: 0", "__index_level_0__")
# From this width on, the learner does better with a vector than with named columns.
FEWEST_EMBEDDING_COLUMNS = 128
_NUMBERED_NAME = re.compile(r"(?P<prefix>\D*)(?P<number>\d{1,9})")


def find(name: str, names: Collection[str]) -> str | None:
    """Return the one of `names` that differs from `name` in nothing but letter case and spacing."""
    if name in names:
        return name
    matches = [each for each in names if fold_name(each) == fold_name(name)]
    return matches[0] if len(matches) == 1 else None


def among(wanted: Iterable[str], names: Collection[str]) -> list[str]:
    """Return those of the `wanted` columns that `names` has, as `names` spells them."""
    found = (find(name, names) for name in wanted)
    return [name for name in found if name is not None]


def require(file: str, name: str, names: Collection[str]) -> str:
    found = find(name, names)
    if found is None:
        raise InvalidInput(f"{file} has no column {name!r}; it has {listing(names)}")
    return found


def named_by(option: str, profile: TableProfile, options: ReadOptions) -> list[str]:
    """Return the columns that an option names. Only the remembered ones may be absent."""
    if not options.is_sparse:
        for name in options.given(option):
            require(profile.name, name, profile.columns)
    found = among(getattr(options, option), profile.columns)
    return [each for name in found for each in with_repeats(name, profile.columns)]


def with_repeats(name: str | None, names: Collection[str]) -> list[str]:
    """Return a column, if there is one, and the others that have the same heading in the file."""
    return [] if name is None else [name, *repeats_of(name, names)]


def label_column(file: str, names: Collection[str], options: ReadOptions) -> str | None:
    """Return the labels' column. It is None only if the labels are not needed."""
    is_required = options.needs_labels and options.given("label")
    if options.label is not None and (is_required or find(options.label, names)):
        return require(file, options.label, names)
    usual = [name for name in usual_labels(names) if find(name, options.model_columns) is None]
    if len(usual) == 1:
        return usual[0]
    if not options.needs_labels:
        return None
    choices = listing(usual or names)
    hint = "" if usual else "; if those are data, add a header"
    raise InvalidInput(f"give --label with one of these columns of {file}: {choices}{hint}")


def usual_labels(names: Collection[str]) -> list[str]:
    """Return the columns that are called `label`, `class` or `target`."""
    return among(LABEL_NAMES, names)


def id_column(file: str, names: Collection[str], options: ReadOptions) -> str | None:
    if options.id is not None and (options.given("id") or find(options.id, names)):
        return require(file, options.id, names)
    return next(iter(among(ID_NAMES, names)), None)


def input_columns(profile: TableProfile, label: str | None, options: ReadOptions) -> list[str]:
    """Return the columns that are neither the label, nor an id, nor ignored."""
    file = profile.name
    names = profile.columns
    ids = {find(name, names) for name in ID_NAMES if find(name, options.model_columns) is None}
    if options.id is not None:
        ids.add(id_column(file, names, options))
    declared = {option: named_by(option, profile, options) for option in KIND_OPTIONS}
    for declared_names in declared.values():
        ids.difference_update(declared_names)
    left_out = {*with_repeats(label, names), *ids, *named_by("ignore", profile, options)}

    with_a_role = set(left_out)
    for option, declared_names in declared.items():
        for name in dict.fromkeys(declared_names):
            if name in with_a_role and find(name, options.given(option)):
                raise InvalidInput(f"--{option} {name}: that column has another part already")
            with_a_role.add(name)

    inputs = [name for name in names if name not in left_out]
    if not inputs:
        raise InvalidInput(f"{file} has no column to use as input; it has {listing(names)}")
    return inputs


def vector_columns(
    profile: TableProfile, inputs: list[str], options: ReadOptions
) -> list[str] | None:
    """Return the columns in a vector's order, if the model takes one or they spell an embedding."""
    series = _as_numbered_series(inputs)
    incomplete = [name for name in inputs if not profile.is_all_numbers(name)]
    if options.model_takes != "vector":
        is_embedding = len(inputs) >= FEWEST_EMBEDDING_COLUMNS and not incomplete
        return series if is_embedding and not options.model_columns else None
    if incomplete:
        raise InvalidInput(
            f"the model takes vectors, but {profile.name} has text or gaps in {listing(incomplete)}"
        )
    return series or inputs


def model_column_names(file: str, inputs: list[str], options: ReadOptions) -> dict[str, str]:
    """Map each column that is to be sent to its name in the model."""
    known = dict.fromkeys(options.model_columns)
    if not known:
        return {name: name for name in inputs}
    unmatched = {fold_name(name): name for name in known if name not in inputs}
    matches: dict[str, str | None] = {}
    for name in inputs:
        matches[name] = name if name in known else unmatched.pop(fold_name(name), None)

    new = [name for name, match in matches.items() if match is None]
    # A pipe whose first dates were gaps has left an empty column beside their parts.
    absent = [name for name in unmatched.values() if date_columns(name)[0] not in known]
    if new and absent and not options.is_sparse:
        raise InvalidInput(
            f"{file} lacks the model's {listing(absent)}, but has {listing(new)}; "
            "rename those, --ignore them, or add the model's as empty columns"
        )
    if absent:
        options.note(f"{file} lacks {listing(absent)}, which the model will take as missing")
    if options.purpose == "learn":
        return {name: match or name for name, match in matches.items()}
    if new:
        options.note(f"{file}: left out {listing(new)}, which the model has not learned")
    return {name: match for name, match in matches.items() if match is not None}


def _as_numbered_series(names: list[str]) -> list[str] | None:
    """Sort names such as `e0`, `e1` and `e10` by their numbers. Return None for any others."""
    prefixes = set()
    numbers = {}
    for name in names:
        match = _NUMBERED_NAME.fullmatch(name.casefold())
        if match is None:
            return None
        prefixes.add(match["prefix"])
        numbers[name] = int(match["number"])
    return sorted(names, key=lambda name: numbers[name]) if len(prefixes) == 1 else None
