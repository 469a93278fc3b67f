"""The learner's state as JSON values and named tensors, so that storing it needs no pickle.

A class marked `@stored` is a dataclass whose `init` fields are its whole state; anything else it
holds is rebuilt in `__post_init__`. Class and field names are therefore part of the storage format.
Stored tensors are never changed in place, so packing shares them, except under an `IN_PLACE` field.
"""

import dataclasses
from functools import cache
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

T = TypeVar("T", bound=type)

IN_PLACE = {"in_place": True}
"""Metadata for a field whose tensors are updated in place, and so must be copied when packed."""

_CLASSES: dict[str, type] = {}


def stored(cls: T) -> T:
    """Allow a dataclass in stored state."""
    _CLASSES[cls.__name__] = cls
    return cls


def pack(state: object) -> tuple[Any, dict[str, Tensor]]:
    """Split `state` into a JSON tree and CPU tensors that later learning leaves alone."""
    packer = _Packer()
    return packer.visit(state, "model", copy=False), packer.tensors


def unpack(tree: Any, tensors: dict[str, Tensor], device: torch.device, copy: bool = True) -> Any:
    """Rebuild what `pack` split, on `device`. Arrays and random generators stay on the host."""
    return _Unpacker(tensors, device, copy).visit(tree)


# Classes, since a recursive closure is a cycle that would hold a whole model until a collection.
class _Packer:
    def __init__(self) -> None:
        self.tensors: dict[str, Tensor] = {}
        self._names: dict[int, str] = {}
        self._storages: set[int] = set()

    def visit(self, value: Any, path: str, copy: bool) -> Any:
        match value:
            case None | bool() | int() | float() | str():
                return value
            case Tensor():
                return {"tensor": self._name(value, path, copy)}
            case np.ndarray():
                self.tensors[path] = torch.from_numpy(value.copy())
                return {"array": path}
            case torch.Generator():
                self.tensors[path] = value.get_state()
                return {"generator": path}
            case list():
                return [self.visit(item, f"{path}.{at}", copy) for at, item in enumerate(value)]
            case tuple():
                return {"tuple": self.visit(list(value), path, copy)}
            case dict():
                return {"keys": list(value), "values": self.visit(list(value.values()), path, copy)}
        kind = type(value)
        if _CLASSES.get(kind.__name__) is not kind:
            raise TypeError(f"{path} is a {kind.__name__}, which is not marked as stored")
        fields = {
            f.name: self.visit(
                getattr(value, f.name), f"{path}.{f.name}", copy or f.metadata == IN_PLACE
            )
            for f in dataclasses.fields(kind)
            if f.init
        }
        return {"class": kind.__name__, "fields": fields}

    def _name(self, tensor: Tensor, path: str, copy: bool) -> str:
        """A tensor is kept once, under the first path that leads to it."""
        if self._names.setdefault(id(tensor), path) == path:
            storage = tensor.untyped_storage()
            is_view = storage.nbytes() != tensor.nbytes or storage.data_ptr() in self._storages
            self._storages.add(storage.data_ptr())
            self.tensors[path] = tensor.to("cpu", copy=copy or is_view).contiguous()
        return self._names[id(tensor)]


class _Unpacker:
    def __init__(self, tensors: dict[str, Tensor], device: torch.device, copy: bool) -> None:
        self._tensors = tensors
        self._placed = cache(lambda name: tensors[name].to(device, copy=copy))

    def visit(self, node: Any) -> Any:
        match node:
            case list():
                return [self.visit(item) for item in node]
            case {"tensor": name}:
                return self._placed(name)
            case {"array": name}:
                return self._tensors[name].cpu().numpy().copy()
            case {"generator": name}:
                return torch.Generator().set_state(self._tensors[name].cpu().clone())
            case {"tuple": items}:
                return tuple(self.visit(items))
            case {"keys": keys, "values": values}:
                return dict(zip(keys, self.visit(values), strict=True))
            case {"class": name, "fields": fields}:
                return _CLASSES[name](**{key: self.visit(value) for key, value in fields.items()})
        return node
