"""Any history of writes, checkpoints, crashes and damage leaves the model that the writes imply."""

import tempfile
from contextlib import suppress
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from reliability.workload import contents
from sedem_stream.errors import NotFound
from sedem_stream.learner import Learner
from sedem_stream.runtime.requests import Origin, Rollback, Write
from sedem_stream.store.changes import Forget, Learn, Rename
from sedem_stream.store.checkpoint import Checkpoint
from tests.runtime.rig import CPU, SETTINGS, Rig, lesson

labels = st.sampled_from(["a", "b", 3])
lessons = st.builds(lesson, labels, st.integers(1, 90), st.integers(0, 9))
changes = lessons | st.builds(Forget, labels) | st.builds(Rename, labels, labels)


class Histories(RuleBasedStateMachine):
    """The reference learner never touches a disk: a rollback rebuilds it from its changes."""

    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.rig, self.reference = Rig(Path(self.folder.name)), Learner(SETTINGS, CPU)
        self.history, self.named, self.applied = [], {}, []

    def teardown(self):
        self.rig.crash()
        self.folder.cleanup()

    def send(self, actions):
        writes = [
            Write(each, Origin("p", len(self.applied) + 1 + n)) for n, each in enumerate(actions)
        ]
        for write, result in zip(writes, self.rig.write(*writes), strict=True):
            assert isinstance(result, NotFound) or not result.duplicate
            self.applied.append(None if isinstance(result, NotFound) else write)

    def mirror(self, change):
        self.history.append(change)
        with suppress(NotFound):
            match change:
                case Learn(samples, names):
                    self.reference.learn(self.reference.accept(samples, names))
                case Forget(label):
                    self.reference.forget(label)
                case Rename(label, new_label):
                    self.reference.rename(label, new_label)

    @rule(first=lessons, rest=st.lists(changes, max_size=3))
    def write(self, first, rest):
        group = [first, *rest]
        self.send(group)
        for change in group:
            self.mirror(change)

    @precondition(lambda self: any(self.applied))
    @rule(data=st.data())
    def resend(self, data):
        write = data.draw(st.sampled_from([each for each in self.applied if each]))
        assert self.rig.write(write)[0].duplicate

    @rule()
    def name_a_checkpoint(self):
        name = str(len(self.named))
        self.rig.writer.capture().write(self.rig.folder.named.vacancy(name, 100))
        self.named[name] = list(self.history)

    @precondition(lambda self: self.named)
    @rule(data=st.data())
    def roll_back(self, data):
        name = data.draw(st.sampled_from(list(self.named)))
        self.send([Rollback(name)])
        self.reference, self.history = Learner(SETTINGS, CPU), []
        for change in self.named[name]:
            self.mirror(change)

    @rule()
    def stop_cleanly(self):
        self.rig.save()

    @rule(damage=st.booleans())
    def crash(self, damage):
        self.rig.crash()
        positions = self.rig.folder.automatic_positions()
        if damage and len(positions) > 1:
            self.rig.folder.automatic(positions[0]).write_bytes(b"torn")
        self.rig.start()

    @invariant()
    def the_model_is_the_reference(self):
        assert self.rig.state() == contents(Checkpoint.of(self.reference))
        assert self.rig.writer.snapshot.samples_seen == self.reference.samples_seen


TestHistories = Histories.TestCase
TestHistories.settings = settings(
    derandomize=True, deadline=None, max_examples=20, stateful_step_count=20
)
