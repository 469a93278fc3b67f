"""The options with which a file or a topic is read."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

Note = Callable[[str], object]
"""A callback that tells the user what a reader has decided or left out."""

KIND_OPTIONS = ("text", "photo", "category", "number", "date")
"""The options that say what kind of input a column holds."""


@dataclass(frozen=True)
class ReadOptions:
    """Why a file is read, what its user says of it, and what the model already takes."""

    purpose: Literal["learn", "predict", "evaluate", "feedback"]

    # The user's flags, to which `remembered.for_model` adds those of earlier runs.
    label: str | None = None
    id: str | None = None
    ignore: tuple[str, ...] = ()
    mixed: tuple[str, ...] = ()
    """Columns that may have words among their numbers or dates."""
    text: tuple[str, ...] = ()
    photo: tuple[str, ...] = ()
    category: tuple[str, ...] = ()
    number: tuple[str, ...] = ()
    date: tuple[str, ...] = ()
    multi_label: bool = False
    label_separator: str | None = None
    """Each of its characters separates two labels in a cell."""
    decimal: str | None = None
    """The decimal mark."""
    date_order: str | None = None
    keep: bool = False
    """Whether the inputs of predictions are to wait in the daemon for feedback."""

    # What the model remembers of its earlier files. It decides where this one is ambiguous.
    usual_decimal: str | None = None
    usual_date_order: str | None = None
    usual_label_separator: str | None = None
    order: tuple[str, ...] = ()
    """Columns that were left out because they only followed the order of labelling."""
    remembered: frozenset[str] = frozenset()
    """The flags that come from the model and not from the user, each as `option=column`."""

    # The model's present state.
    is_new_model: bool = False
    """Whether it has yet to learn a sample, so that the file decides if it is multi-label."""
    model_labels: frozenset[str] = frozenset()
    model_columns: tuple[str, ...] = ()
    model_inputs: Mapping[str, str] = field(default_factory=dict)
    """The kind of each input, as in `Status.inputs`."""

    is_sparse: bool = False
    """Whether any column may be absent, as it may from a few messages of a topic."""
    note: Note = lambda note: None

    def given(self, option: str) -> list[str]:
        """Return the columns that the user has named in an option, which the table must have."""
        value = getattr(self, option)
        if value is None:
            return []
        names = value if isinstance(value, tuple) else [value]
        return [name for name in names if f"{option}={name}" not in self.remembered]

    @property
    def needs_labels(self) -> bool:
        return self.purpose != "predict"

    @property
    def needs_names(self) -> bool:
        """Whether the samples are sent with the ids under which the model keeps them."""
        return self.keep or self.purpose in ("learn", "feedback")

    @property
    def model_takes(self) -> str | None:
        """The model's kind of input, such as `rows`, `text` or `vector`, or None if it is new."""
        if self.model_columns:
            return "rows"
        return next(iter(self.model_inputs.values()), None)
