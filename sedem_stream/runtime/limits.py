"""What a daemon will take on. Each is an option of `sedem serve`, described here."""

from dataclasses import dataclass, field
from typing import Any

from sedem_stream.errors import InvalidInput, LimitExceeded

MIB = 1 << 20
MAX_ID_LENGTH = 256
# A write's source has room for the longest name of a file or a topic, with a prefix.
MAX_SOURCE_LENGTH = 512
# Each word of a search is looked for in every sample.
MAX_SEARCH_LENGTH = 512
# Rows times top_k, and the text of those labels: they bound the size of a reply.
MAX_CANDIDATES = 1 << 20
MAX_CANDIDATE_BYTES = 64 * MIB
# A table's cell takes many times the memory, and the time, that its bytes in a message suggest.
MAX_CELLS = 1 << 22
# And each distinct category, several times a cell's.
MAX_CATEGORIES = 1 << 20
# Samples in one list, and in a list of suspects with no inputs.
MAX_LISTED, MAX_SUSPECTS = 1000, 1 << 16
# The nearest samples, or the columns, that one answer lists.
MAX_EXPLAINED = 100
# Outside logs whose offsets one model keeps.
MAX_SOURCES = 10_000


def _limit(default: float, help: str) -> Any:
    return field(default=default, metadata={"help": help})


@dataclass(frozen=True)
class Limits:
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
        """`columns` are a table's."""
        if not rows:
            raise InvalidInput("the batch is empty")
        if rows > self.max_batch_rows:
            raise LimitExceeded(
                f"the batch has {rows} rows; the limit is {self.max_batch_rows} rows"
            )
        if (cells := rows * columns) > MAX_CELLS:
            raise LimitExceeded(f"the table has {cells} cells; the limit is {MAX_CELLS} a request")

    def require_labels(self, count: int) -> None:
        """Refuse a request whose samples' sets have too many labels between them."""
        if count > MAX_CANDIDATES:
            raise LimitExceeded(f"the batch has {count} labels; the limit is {MAX_CANDIDATES}")
