"""The batches of a stream that have been sent and not yet acknowledged."""

from collections import deque
from collections.abc import Callable

from sedem_client import decoding
from sedem_client.errors import SedemError
from sedem_client.results import Receipt
from sedem_client.v1 import sedem_pb2 as pb

OnReceipt = Callable[[Receipt], object]

# This is enough in flight that the daemon never waits for the network, and little to resend.
MAX_BATCHES = 256
MAX_BYTES = 16 << 20


class Window:
    """A sliding window over a stream's batches, which are numbered from 0 as they are added."""

    def __init__(self, on_receipt: OnReceipt | None) -> None:
        self.acknowledged = 0
        self.closed = False
        """No more batches will be added."""
        self.last_receipt: Receipt | None = None
        self._on_receipt = on_receipt
        self._batches: deque[tuple[pb.LearnStreamRequest, int]] = deque()
        self._bytes = 0

    @property
    def added(self) -> int:
        return self.acknowledged + len(self._batches)

    @property
    def has_room(self) -> bool:
        return len(self._batches) < MAX_BATCHES and self._bytes < MAX_BYTES

    @property
    def finished(self) -> bool:
        return self.closed and not self._batches

    def add(self, request: pb.LearnStreamRequest) -> None:
        size = request.ByteSize()
        self._batches.append((request, size))
        self._bytes += size

    def may_send(self, number: int, resumed_at: int | None) -> bool:
        """Say whether the batch with this number is there, and may be sent now.

        After a failure, the batch at which the stream has resumed goes alone, so that its refusal
        cannot race with the sending of another.
        """
        if resumed_at == self.acknowledged and number > resumed_at:
            return False
        return number < self.added

    def request(self, number: int) -> pb.LearnStreamRequest:
        return self._batches[number - self.acknowledged][0]

    def acknowledge(self, reply: pb.LearnStreamResponse) -> None:
        _, size = self._batches.popleft()
        self._bytes -= size
        self.acknowledged += 1
        self.last_receipt = decoding.receipt(reply.receipt)
        if self._on_receipt:
            self._on_receipt(self.last_receipt)


def in_batch(number: int, error: SedemError) -> SedemError:
    """Add the number of a stream's batch to its refusal."""
    return SedemError(error.code, f"batch {number}: {error}")
