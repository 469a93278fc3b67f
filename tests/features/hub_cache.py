"""A cache of the hub that tests fill themselves."""

import shutil
from pathlib import Path

from sedem_stream.features.stems import pretrained, sentences

COMMIT, LATER_COMMIT = "a" * 40, "b" * 40


def put_in_cache(cache, repository, commit, folder):
    """Leave what a download of `main` would."""
    root = Path(cache) / f"models--{repository.replace('/', '--')}"
    shutil.copytree(folder, root / "snapshots" / commit)
    (root / "refs").mkdir(exist_ok=True)
    (root / "refs/main").write_text(commit)


def forget_loaded_stems():
    for module in (sentences, pretrained):
        module._load.cache_clear()
        module._read.cache_clear()
