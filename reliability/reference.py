"""What a model should be after some writes, worked out with no disk and no daemon."""

from dataclasses import replace

from sedem_stream.device import CPU
from sedem_stream.learner import Learner, Settings
from sedem_stream.runtime.requests import Action, Delete
from sedem_stream.store.changes import Forget, Learn, Rename, apply
from sedem_stream.store.history.batches import rebatched


class Reference:
    """A learner, and the samples that it should hold, by id."""

    def __init__(self, settings: Settings) -> None:
        self.learner, self.samples = Learner(settings, CPU), dict[str, Learn]()

    def apply(self, action: Action) -> None:
        samples = self.samples.items()
        match action:
            case Learn(ids=ids):
                self.samples |= {id_: action.take([row]) for row, id_ in enumerate(ids)}
            case Forget(label):
                self.samples = {id_: each for id_, each in samples if each.labels != [label]}
            case Rename(old, new):
                renamed = (id_ for id_, each in samples if each.labels == [old])
                self.samples |= {id_: replace(self.samples[id_], labels=[new]) for id_ in renamed}
        if isinstance(action, Learn | Forget | Rename):
            apply(action, self.learner)
        elif isinstance(action, Delete):
            self.samples = {id_: each for id_, each in samples if id_ not in action.ids}
            self.learner = Learner(self.learner.settings, CPU)
            for batch in rebatched(self.samples.values()):
                apply(batch, self.learner)
