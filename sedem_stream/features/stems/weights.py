"""What pretrained stems share: loading weights, and making sure that their output stays the same.

A user's own torch module has no files, so it is registered here under a name for its weights.
"""

import copy
import hashlib
import importlib
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from sedem_stream.errors import InvalidInput, Refusal, StemUnavailable
from sedem_stream.features.stems.hub import Unreachable

T = TypeVar("T")

# As a share of the features' norm, this is far more than they differ by between two devices.
ROUNDING_SHARE = 0.02
# The name of a registered module begins with this.
MODULE_PREFIX = "module:"
# Otherwise transformers makes a file's dtype the default of every thread while it loads.
IN_FLOAT32: dict[str, Any] = {"dtype": torch.float32}

# transformers changes global state while it loads, and torch while it exports. A download must not
# hold this lock, or it would hold up every other model.
loading_lock = threading.RLock()

_modules: dict[str, nn.Module] = {}


@contextmanager
def loading(name: str, advice: str = "") -> Iterator[None]:
    """Turn whatever goes wrong within the block into a refusal that names the stem."""
    try:
        yield
    except (Refusal, MemoryError):
        raise
    except Exception as error:  # The libraries, the hub and each weight format raise their own.
        message = f"cannot load the weights of stem {name!r}: {summarise(error)}{advice}"
        refusal = StemUnavailable if isinstance(error, Unreachable) else InvalidInput
        raise refusal(message) from error


def summarise(error: Exception) -> str:
    """Return the first line of a library's error, to go into a message of ours."""
    return str(error).partition("\n")[0].rstrip(". ") or type(error).__name__


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Load with a fixed seed, and keep transformers' progress bars and reports out of the log."""
    logging = importlib.import_module("transformers.utils.logging")
    verbosity = logging.get_verbosity()
    had_progress_bars = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        # Weights that a file lacks are drawn at random, and must have the same digest each time.
        with torch.inference_mode(False), torch.random.fork_rng([]):
            torch.default_generator.manual_seed(0)
            yield
    finally:
        logging.set_verbosity(verbosity)
        if had_progress_bars:
            logging.enable_progress_bar()


def indexed_device(device: torch.device) -> torch.device:
    """Spell a device as its tensors do, so that `cuda` and `cuda:0` share one loaded network."""
    return torch.empty(0, device=device).device


def digest_of(network: nn.Module) -> Tensor:
    """Return the weights' SHA-256, as a tensor of bytes."""
    digest = hashlib.sha256()
    for _, weights in sorted(network.state_dict().items()):
        digest.update(weights.cpu().flatten().view(torch.uint8).numpy())
    return torch.tensor(list(digest.digest()), dtype=torch.uint8)


def short_digest(digest: Tensor) -> str:
    """Return the first half of a digest, in hexadecimal."""
    return bytes(digest[:16].tolist()).hex()


def require_same_weights(name: str, digest: Tensor, expected: Tensor) -> None:
    if not digest.equal(expected):
        raise InvalidInput(
            f"the weights of stem {name!r} are not those that the model was learned with"
        )


def differ(features: Tensor, expected: Tensor, share: float = ROUNDING_SHARE) -> bool:
    """Say whether the two differ in shape, by a NaN, or by over this share of the expected norm."""
    if features.shape != expected.shape:
        return True
    return not features.dist(expected) <= share * expected.norm()


def fill_pass(samples: Sequence[T], size: int) -> list[T]:
    """Repeat the last sample until a forward pass has `size` of them.

    A library picks its kernels, and so its rounding, by a product's shape. For a sample's features
    to be the same to the bit whatever comes with it, that shape must depend on the sample alone.
    """
    return list(samples) + [samples[-1]] * (size - len(samples))


def register(module: nn.Module) -> str:
    """Keep a frozen copy of `module`, and return the name under which it can be a stem."""
    description = short_digest(digest_of(module)) + repr(module)
    name = MODULE_PREFIX + hashlib.sha256(description.encode()).hexdigest()[:16]
    # A class that is defined again, as in a notebook, may compute something else.
    while name in _modules and type(_modules[name]) is not type(module):
        name += "+"
    if name not in _modules:
        _modules[name] = copy.deepcopy(module).cpu().eval()
    return name


def registered(name: str) -> nn.Module:
    """Return the module of this name, or refuse if the process has not been given it."""
    # Another process may have needed a `+` that this one did not.
    for candidate in (name, name.rstrip("+")):
        if candidate in _modules:
            return _modules[candidate]
    raise InvalidInput(
        f"stem {name!r} is a torch module, which no checkpoint holds; "
        "open the model with Sedem.load(path, modules=[module]), with the same weights"
    )


def with_modules_named(settings: dict[str, Any]) -> dict[str, Any]:
    """Register each torch module among the settings, and put its name in its place."""
    return {
        key: register(value) if isinstance(value, nn.Module) else value
        for key, value in settings.items()
    }


def modules_among(*names: str) -> list[nn.Module]:
    """Return the registered modules that any of these stems' names stand for."""
    return [registered(name) for name in names if name.startswith(MODULE_PREFIX)]
