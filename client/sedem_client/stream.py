"""A stream of batches that outlives its connection.

The caller's thread adds batches. Another reads the acknowledgements and reconnects, so that a
source that is silent for an hour holds up no resend.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import grpc

from sedem_client.errors import SedemError
from sedem_client.retries import RetryPolicy
from sedem_client.v1 import sedem_pb2 as pb
from sedem_client.window import Window, in_batch


class LearnStream:
    """One run of `learn_stream`. `connect` opens a gRPC call, anew after each failure."""

    def __init__(
        self, connect: Callable[[Any], Any], retry_policy: Callable[[], RetryPolicy], window: Window
    ) -> None:
        self._connect = connect
        self._retry_policy = retry_policy
        self._window = window
        self._changed = threading.Condition()
        self._call: Any = None
        self._attempt = 0
        self._ended = False
        self._failure: BaseException | None = None

    def run(self, batches: Iterable[pb.LearnStreamRequest]) -> None:
        """Send the batches, and return once all have been acknowledged."""
        threading.Thread(target=self._deliver, name="sedem-stream", daemon=True).start()
        try:
            try:
                for batch in batches:
                    self._add(batch)
            except Exception:
                # What came before a faulty batch is learned, as it is before a refused one.
                self._finish()
                raise
            self._finish()
        finally:
            self._end(None)

    def _add(self, batch: pb.LearnStreamRequest) -> None:
        with self._changed:
            self._window.add(batch)
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._window.has_room or self._ended)
            if self._failure:
                raise self._failure

    def _finish(self) -> None:
        with self._changed:
            self._window.closed = True
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._ended)
            if self._failure:
                raise self._failure

    def _end(self, failure: BaseException | None) -> None:
        with self._changed:
            self._ended = True
            self._failure = self._failure or failure
            if self._call is not None:
                self._call.cancel()
            self._changed.notify_all()

    def _deliver(self) -> None:
        try:
            self._deliver_until_finished()
            self._end(None)
        except BaseException as error:
            self._end(error)

    def _deliver_until_finished(self) -> None:
        window = self._window
        policy = self._retry_policy()
        while call := self._open():
            first = window.acknowledged
            try:
                for reply in call:
                    with self._changed:
                        window.acknowledge(reply)
                        self._changed.notify_all()
            except grpc.RpcError as failure:
                if window.acknowledged > first:  # After progress, the patience starts afresh.
                    policy = self._retry_policy()
                try:
                    pause = policy.pause_after(failure)
                except SedemError as error:
                    raise in_batch(window.acknowledged, error) from None
                with self._changed:
                    self._changed.wait_for(lambda: self._ended, pause)

    def _open(self) -> Any:
        """Open a new call once there is something to send. Return None if there never will be."""
        window = self._window
        with self._changed:
            self._attempt += 1
            self._changed.notify_all()
            self._changed.wait_for(
                lambda: window.added > window.acknowledged or window.closed or self._ended
            )
            if window.finished or self._ended:
                return None
            self._call = self._connect(self._requests(self._attempt, window.acknowledged))
            return self._call

    def _requests(self, attempt: int, number: int) -> Iterator[pb.LearnStreamRequest]:
        """Yield the batches from `number` on, until the stream ends or another attempt begins."""
        window = self._window
        resumed_at = number if attempt > 1 else None
        while True:
            with self._changed:
                while True:
                    all_sent = window.closed and number == window.added
                    if all_sent or self._ended or self._attempt != attempt:
                        return
                    if window.may_send(number, resumed_at):
                        break
                    self._changed.wait()
                request = window.request(number)
            yield request
            number += 1
