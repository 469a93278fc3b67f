"""The limits on what a daemon will take on."""

from dataclasses import dataclass, field
from typing import Any

from sedem_stream.errors import InvalidInput, LimitExceeded

MIB = 1 << 20
MAX_ID_LENGTH = 256
# A write's source has room for the longest name of a file or a topic, with a prefix.
MAX_SOURCE_LENGTH = 512
# Each word of a search is looked for in every sample.
MAX_SEARCH_LENGTH = 512
# These bound the size of a reply: its rows times top_k, and the text of those labels.
MAX_CANDIDATES = 1 << 20
MAX_CANDIDATE_BYTES = 64 * MIB
# A table's cell takes many times the memory, and the time, that its bytes in a message suggest.
MAX_CELLS = 1 << 22
# Each distinct category takes several times what a cell does.
MAX_CATEGORIES = 1 << 20
# A listing has this many samples at most. One of suspects, with no inputs, may have more.
MAX_LISTED = 1000
MAX_SUSPECTS = 1 << 16
# One answer lists this many similar samples at most, and as many reasons.
MAX_EXPLAINED = 100
# One model keeps the offsets of this many outside logs at most.
MAX_SOURCES = 10_000


def _limit(default: float, help: str) -> Any:
    return field(default=default, metadata={"help": help})


@dataclass(frozen=True)
class Limits:
    """The limits that an operator can set. Each is an option of `sedem serve`, with this help."""

    max_message_mib: int = _limit(64, "Size of one request.")
    max_batch_rows: int = _limit(65_536, "Samples in one request.")
    max_models: int = _limit(1000, "Models in this daemon.")
    # A young text model takes 3 MB, so these keep such a daemon under 1.8 GB with its encoder.
    max_loaded_models: int = _limit(100, "Those in memory; the least recently used make room.")
    max_loaded_mib: int = _limit(2048, "The memory that they take, apart from their encoders.")
    max_monitored_models: int = _limit(32, "Models that have their own series in the metrics.")
    max_streams: int = _limit(512, "Streams open at once; as many checkpoint transfers.")
    max_checkpoints: int = _limit(32, "Named checkpoints of one model.")
    max_import_mib: int = _limit(4096, "Size of an imported checkpoint.")
    max_waiting_inputs: int = _limit(1_000_000, "Inputs that one model keeps for feedback.")
    max_waiting_mib: int = _limit(1024, "Their total size.")
    max_waiting_days: float = _limit(7.0, "Their age.")
    max_replay_seconds: float = _limit(30.0, "Learning between two automatic checkpoints.")
    max_replay_mib: int = _limit(128, "Log written between two automatic checkpoints.")

    def require_rows(self, rows: int, columns: int = 0) -> None:
        """Refuse an empty batch, or one with too many rows or, given a table's columns, cells."""
        if not rows:
            raise InvalidInput("the batch is empty")
        if rows > self.max_batch_rows:
            raise LimitExceeded(
                f"the batch has {rows} rows; the limit is {self.max_batch_rows} rows"
            )
        cells = rows * columns
        if cells > MAX_CELLS:
            raise LimitExceeded(f"the table has {cells} cells; the limit is {MAX_CELLS} a request")

    def require_labels(self, count: int) -> None:
        """Refuse a request whose samples' sets have too many labels between them."""
        if count > MAX_CANDIDATES:
            raise LimitExceeded(f"the batch has {count} labels; the limit is {MAX_CANDIDATES}")
