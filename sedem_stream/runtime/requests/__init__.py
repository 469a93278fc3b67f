"""What callers ask of a model, and the rules that hold whichever transport they use."""

from sedem_stream.runtime.requests.checks import (
    check_ids,
    check_source,
    read_table,
    require_distinct,
)
from sedem_stream.runtime.requests.reads import Filter, Listing, PredictOptions, Query
from sedem_stream.runtime.requests.writes import (
    Action,
    Chain,
    CheckedRebuild,
    Delete,
    Feedback,
    Origin,
    Rebuild,
    Relabel,
    Rollback,
    SetHistory,
    Undo,
    Write,
    described,
    erases,
)

__all__ = [
    "Action",
    "Chain",
    "CheckedRebuild",
    "Delete",
    "Feedback",
    "Filter",
    "Listing",
    "Origin",
    "PredictOptions",
    "Query",
    "Rebuild",
    "Relabel",
    "Rollback",
    "SetHistory",
    "Undo",
    "Write",
    "check_ids",
    "check_source",
    "described",
    "erases",
    "read_table",
    "require_distinct",
]
