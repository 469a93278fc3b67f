"""Writes that the learner has applied, on their way to one commit."""

from dataclasses import dataclass, field
from itertools import groupby

import structlog

from sedem_client.batch import Batch
from sedem_client.results import Event, Receipt
from sedem_stream.runtime.requests import Feedback, Origin
from sedem_stream.store.changes import Change, Forget, Learn, Rename, Restore
from sedem_stream.store.model_folder import ModelFolder
from sedem_stream.store.producers import LastWrite
from sedem_stream.store.waiting import WaitingInput, WaitingInputs

log = structlog.get_logger()


@dataclass
class PendingCommit:
    """Its look-ups see the disk as it will be after the commit."""

    folder: ModelFolder
    waiting: WaitingInputs
    changes: list[Change] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    last_writes: dict[str, LastWrite] = field(default_factory=dict)
    spent: set[int] = field(default_factory=set)
    """The arrival numbers of the waiting inputs that now have a label."""

    @property
    def is_milestone(self) -> bool:
        """It holds an expansion, a drift, a correction or a rollback."""
        return bool(self.events) or not all(isinstance(each, Learn) for each in self.changes)

    def last_write(self, producer: str) -> LastWrite | None:
        return self.last_writes.get(producer) or self.folder.producers.last_write(producer)

    def record(self, origin: Origin, receipt: Receipt) -> None:
        self.last_writes[origin.producer] = LastWrite(origin.sequence, receipt)

    def inputs_for(self, feedback: Feedback, max_bytes: int) -> dict[str, WaitingInput]:
        found = self.waiting.find(feedback.ids, max_bytes)
        return {id_: kept for id_, kept in found.items() if kept.arrival not in self.spent}

    def commit(self) -> int:
        """Put all of it on disk, or none. Returns the bytes that the log grew by."""
        with self.folder.database.transaction():
            for producer, write in self.last_writes.items():
                self.folder.producers.record(producer, write)
            self.waiting.discard(self.spent)
            return self.folder.log.append(self.changes)

    def report(self) -> None:
        """Log what an operator would want to find later."""
        model = self.folder.name
        for change in self.changes:
            # Field by field, so that no change's samples can reach the log.
            match change:
                case Forget(label):
                    log.info("forget", model=model, label=label)
                case Rename(label, new_label):
                    log.info("rename", model=model, label=label, new_label=new_label)
                case Restore(position):
                    log.info("restore", model=model, position=position)
        for event in self.events:
            details = {"model": model, "at": event.at, "expert": event.expert}
            if event.label is None:
                log.info(event.kind, **details)
            else:
                log.info("drift", kind=event.kind, label=event.label, **details)


def as_batches(feedback: Feedback, inputs: dict[str, WaitingInput]) -> list[Learn]:
    """The labelled inputs in the caller's order, a batch for each run of one form."""
    pairs = zip(feedback.ids, feedback.labels, strict=True)
    found = [(inputs[id_].sample, label) for id_, label in pairs if id_ in inputs]
    runs = (list(run) for _, run in groupby(found, key=lambda pair: pair[0].form))
    return [Learn(Batch.joined([x for x, _ in run]), [label for _, label in run]) for run in runs]
