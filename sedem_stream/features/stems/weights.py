"""What pretrained stems share: loading their weights, and making sure that they stay the same."""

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

# Far more than features differ by between two devices, as a share of their length.
ROUNDING = 0.02
MODULE = "module:"
# Otherwise transformers makes a file's dtype the default of every thread while it loads.
IN_FLOAT32: dict[str, Any] = {"dtype": torch.float32}

_modules: dict[str, nn.Module] = {}
# transformers changes global state while it loads, and torch while it exports. A download must not
# hold this lock, or it would hold up every other model.
one_at_a_time = threading.RLock()


def digest_of(network: nn.Module) -> Tensor:
    """The weights' SHA-256, as bytes."""
    digest = hashlib.sha256()
    for _, weights in sorted(network.state_dict().items()):
        digest.update(weights.cpu().flatten().view(torch.uint8).numpy())
    return torch.tensor(list(digest.digest()), dtype=torch.uint8)


def short(digest: Tensor) -> str:
    return bytes(digest[:16].tolist()).hex()


def require_same_weights(name: str, digest: Tensor, expected: Tensor) -> None:
    if not digest.equal(expected):
        raise InvalidInput(
            f"the weights of stem {name!r} are not those that the model was learned with"
        )


def differ(features: Tensor, expected: Tensor, share: float = ROUNDING) -> bool:
    return (
        features.shape != expected.shape or not features.dist(expected) <= share * expected.norm()
    )


def register(module: nn.Module) -> str:
    """The name by which this process's models can use a frozen copy of `module` as a stem."""
    described = short(digest_of(module)) + repr(module)
    name = MODULE + hashlib.sha256(described.encode()).hexdigest()[:16]
    # A class that is defined again, as in a notebook, may compute something else.
    while name in _modules and type(_modules[name]) is not type(module):
        name += "+"
    if name not in _modules:
        _modules[name] = copy.deepcopy(module).cpu().eval()
    return name


def registered(name: str) -> nn.Module:
    if (module := _modules.get(name, _modules.get(name.rstrip("+")))) is None:
        raise InvalidInput(
            f"stem {name!r} is a torch module, which no checkpoint holds; "
            "open the model with Sedem.load(path, modules=[module]), with the same weights"
        )
    return module


def with_modules_named(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: register(it) if isinstance(it, nn.Module) else it for key, it in settings.items()}


def modules_among(*names: str) -> list[nn.Module]:
    return [registered(name) for name in names if name.startswith(MODULE)]


@contextmanager
def loading(name: str, advice: str = "") -> Iterator[None]:
    """Turn whatever goes wrong within the block into a refusal that names the stem."""
    try:
        yield
    except (Refusal, MemoryError):
        raise
    except Exception as error:  # The libraries, the hub and each weight format raise their own.
        message = f"cannot load the weights of stem {name!r}: {reason(error)}{advice}"
        refusal = StemUnavailable if isinstance(error, Unreachable) else InvalidInput
        raise refusal(message) from error


def reason(error: Exception) -> str:
    return str(error).partition("\n")[0].rstrip(". ") or type(error).__name__


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Its progress bars and its report on unused heads would break into the daemon's log."""
    logging = importlib.import_module("transformers.utils.logging")

    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        # Weights that a file lacks are drawn at random, and must have the same digest each time.
        with torch.inference_mode(False), torch.random.fork_rng([]):
            torch.default_generator.manual_seed(0)
            yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()


def filled(items: Sequence[T], size: int) -> list[T]:
    """With the last one repeated up to `size`.

    A library picks its kernels, and so its rounding, by a product's shape. For a sample's features
    to be the same to the bit whatever comes with it, that shape must depend on the sample alone.
    """
    return [*items, *[items[-1]] * (size - len(items))]
