"""A model's writer and its folder, with no daemon around them."""

import shutil

import torch

from sedem_client.values import as_batch
from sedem_stream.learner import Learner, preset
from sedem_stream.runtime.limits import Limits
from sedem_stream.runtime.requests import Write
from sedem_stream.runtime.writing.writer import Writer
from sedem_stream.store.changes import Learn, Start
from sedem_stream.store.checkpoint import Checkpoint
from sedem_stream.store.model_folder import ModelFolder
from sedem_stream.store.waiting import Retention, WaitingInputs
from tests.reliability.workload import contents
from tests.streams import SMALL, blobs

CPU = torch.device("cpu")
SETTINGS = preset(**SMALL)
LIMITS = Limits()


def lesson(label, rows=20, seed=0):
    return learning(*blobs([label], rows, seed))


def learning(x, labels):
    return Learn(as_batch(x), labels)


def state_after(*lessons):
    learner = Learner(SETTINGS, CPU)
    for each in lessons:
        learner.learn(learner.accept(each.samples, each.labels))
    return contents(Checkpoint.of(learner))


class Rig:
    def __init__(self, path, limits=LIMITS):
        self.folder, self._limits = ModelFolder(path), limits
        self.folder.create()
        self.folder.log.append([Start(SETTINGS)])
        self.start()

    def start(self):
        self.folder.database.close()
        self.folder = ModelFolder(self.folder.path)
        self.waiting = WaitingInputs(self.folder.database, Retention(100, 1 << 20, 3600))
        self.writer = Writer(self.folder, self.waiting, CPU, self._limits)
        self.writer.load()

    def crash(self):
        self.writer.close(save=False)
        self.folder.database.close()

    def restart(self):
        self.crash()
        self.start()

    def kill(self):
        """Unlike `crash`, this leaves SQLite's WAL behind."""
        self.writer.autosave.wait()
        path = self.folder.path
        files = {file: file.read_bytes() for file in path.glob("log.sqlite*")}
        self.crash()
        for file, data in files.items():
            file.write_bytes(data)

    def back_up(self, path):
        self.writer.close(save=True)
        self.folder.database.close()
        shutil.copytree(self.folder.path, path)
        self.start()
        return path

    def restore(self, backup):
        """Over whatever the folder holds."""
        shutil.copytree(backup, self.folder.path, dirs_exist_ok=True)
        self.start()

    def save(self):
        """Stopping cleanly writes an automatic checkpoint."""
        self.writer.close(save=True)
        self.start()

    def write(self, *writes):
        """As few groups as the writer will take."""
        writes, results = [w if isinstance(w, Write) else Write(w) for w in writes], []
        while len(results) < len(writes):
            results += self.writer.write(writes[len(results) :])
        return results

    def keep_checkpoint(self, name):
        self.writer.create_checkpoint(name).result()

    def state(self):
        return contents(self.writer.capture())
