"""A Hugging Face repository as a folder of the local cache, so that loading it needs no network."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path, PurePosixPath

# A model's files come with exports for other runtimes and with code, none of which is needed.
DESCRIPTION_SUFFIXES = {".json", ".txt", ".model", ".spm", ".codes", ".jinja"}
SAFE_WEIGHTS = "model*.safetensors"
PICKLED_WEIGHTS = "pytorch_model*.bin"
EXPORT_FOLDERS = {"onnx", "openvino", "coreml"}
# These are downloaded last, so a folder that has one is whole.
MAIN_WEIGHTS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
    "0_Transformer/model.safetensors",
    "0_Transformer/pytorch_model.bin",
    "0_StaticEmbedding/model.safetensors",
)
# This is the hub's own default for a request that brings no file.
TIMEOUT_SECONDS = 10

log = logging.getLogger(__name__)
_may_download = ContextVar("may_download", default=True)


class Unreachable(Exception):
    """The repository is not in the cache, and the hub cannot be asked for it now."""


@contextmanager
def cache_only() -> Iterator[None]:
    """Forbid downloads within the block, so that a repository that is not cached fails at once."""
    token = _may_download.set(False)
    try:
        yield
    finally:
        _may_download.reset(token)


def is_repository(name: str) -> bool:
    """Say whether `name` has the form `owner/model`, and is not a local folder."""
    return bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", name)) and not Path(name).is_dir()


def snapshot(repository: str, commit: str = "", required: Sequence[str] = ()) -> Path:
    """Return the folder of one commit, whose name is that commit's hash.

    With no `commit`, it is the one that the cache holds as `main`, or else the hub's latest.
    Another program may have cached the weights without the `required` files.
    """
    cached = _cached(repository, commit)
    if cached and all((cached / name).exists() for name in required):
        return cached
    try:
        return _download(repository, cached.name if cached else commit)
    except Exception:
        # Not every repository has those files, and one that is cached may have left the hub.
        if cached:
            return cached
        raise


def _cached(repository: str, commit: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    for name in MAIN_WEIGHTS:
        found = try_to_load_from_cache(repository, name, revision=commit or None)
        if isinstance(found, str):
            return Path(found).parents[name.count("/")]
    return None


def _download(repository: str, commit: str) -> Path:
    from huggingface_hub import errors, model_info, snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    if not _may_download.get():
        raise Unreachable("they are not downloaded yet")
    revision = commit or None
    try:
        # Unlike a download, this is not retried for minutes when the hub is away.
        info = model_info(repository, revision=revision, timeout=TIMEOUT_SECONDS)
        names = [file.rfilename for file in info.siblings or []]
        log.info("downloading %s", repository)
        # Its progress bars would break into the daemon's log.
        with disable_progress_bars():
            for files in _in_stages(names):
                folder = snapshot_download(repository, revision=revision, allow_patterns=files)
    except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError, errors.HFValidationError):
        raise
    except Exception as error:  # The hub's client passes on those of its HTTP library.
        raise Unreachable(f"the hub did not send them: {error}") from error
    return Path(folder)


def files_to_load(names: list[str]) -> list[str]:
    """Choose a model's descriptions and one copy of its weights, and leave out any code."""
    files = [PurePosixPath(name) for name in names]
    files = [file for file in files if EXPORT_FOLDERS.isdisjoint(file.parts[:1])]
    descriptions = [file for file in files if file.suffix in DESCRIPTION_SUFFIXES]
    safe = [file for file in files if file.match(SAFE_WEIGHTS)]
    safe_folders = {file.parent for file in safe}
    pickled = [file for file in files if file.match(PICKLED_WEIGHTS)]
    only_pickled = [file for file in pickled if file.parent not in safe_folders]
    return [str(file) for file in descriptions + safe + only_pickled]


def _in_stages(names: list[str]) -> list[list[str]]:
    """Choose the files to download first, and those to download last."""
    wanted = files_to_load(names)
    first = [name for name in wanted if name not in MAIN_WEIGHTS]
    last = [name for name in wanted if name in MAIN_WEIGHTS]
    return [first, last]
