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
    tensors: dict[str, Tensor] = {}
    names: dict[int, str] = {}
    storages: set[int] = set()

    def visit(value: Any, path: str, copy: bool) -> Any:
        kind = type(value)
        match value:
            case None | bool() | int() | float() | str():
                return value
            case Tensor():
                if names.setdefault(id(value), path) == path:
                    storage = value.untyped_storage()
                    is_view = storage.nbytes() != value.nbytes or storage.data_ptr() in storages
                    storages.add(storage.data_ptr())
                    tensors[path] = value.to("cpu", copy=copy or is_view).contiguous()
                return {"tensor": names[id(value)]}
            case np.ndarray():
                tensors[path] = torch.from_numpy(value.copy())
                return {"array": path}
            case torch.Generator():
                tensors[path] = value.get_state()
                return {"generator": path}
            case list():
                return [visit(item, f"{path}.{index}", copy) for index, item in enumerate(value)]
            case tuple():
                return {"tuple": visit(list(value), path, copy)}
            case dict():
                return {"keys": list(value), "values": visit(list(value.values()), path, copy)}
        if _CLASSES.get(kind.__name__) is not kind:
            raise TypeError(f"{path} is a {kind.__name__}, which is not marked as stored")
        fields = {
            f.name: visit(
                getattr(value, f.name), f"{path}.{f.name}", copy or f.metadata == IN_PLACE
            )
            for f in dataclasses.fields(kind)
            if f.init
        }
        return {"class": kind.__name__, "fields": fields}

    return visit(state, "model", False), tensors


def unpack(tree: Any, tensors: dict[str, Tensor], device: torch.device, copy: bool = True) -> Any:
    """Rebuild what `pack` split, on `device`. Arrays and random generators stay on the host."""
    placed = cache(lambda name: tensors[name].to(device, copy=copy))

    def visit(node: Any) -> Any:
        match node:
            case list():
                return [visit(item) for item in node]
            case {"tensor": name}:
                return placed(name)
            case {"array": name}:
                return tensors[name].cpu().numpy().copy()
            case {"generator": name}:
                return torch.Generator().set_state(tensors[name].cpu().clone())
            case {"tuple": items}:
                return tuple(visit(items))
            case {"keys": keys, "values": values}:
                return dict(zip(keys, visit(values), strict=True))
            case {"class": name, "fields": fields}:
                return _CLASSES[name](**{key: visit(value) for key, value in fields.items()})
        return node

    return visit(tree)
