"""The learner's state as JSON values and named tensors, so that storing it needs no pickle.

A class marked `@stored` is a dataclass whose `init` fields are its whole state; anything else it
holds is rebuilt in `__post_init__`. Class and field names are therefore part of the storage format.
"""

import dataclasses
from typing import Any, TypeVar

import torch
from torch import Tensor

T = TypeVar("T", bound=type)

_CLASSES: dict[str, type] = {}


def stored(cls: T) -> T:
    """Allow a dataclass in stored state."""
    _CLASSES[cls.__name__] = cls
    return cls


def pack(state: object) -> tuple[Any, dict[str, Tensor]]:
    """Split `state` into a JSON tree and its tensors. A shared tensor is named once, not copied."""
    tensors: dict[str, Tensor] = {}
    names: dict[int, str] = {}

    def visit(value: Any, path: str) -> Any:
        match value:
            case None | bool() | int() | float() | str():
                return value
            case Tensor():
                name = names.setdefault(id(value), path)
                tensors[name] = value
                return {"tensor": name}
            case torch.Generator():
                return {"generator": visit(value.get_state(), path)}
            case list():
                return [visit(item, f"{path}.{index}") for index, item in enumerate(value)]
            case tuple():
                return {"tuple": visit(list(value), path)}
            case dict():
                return {"keys": list(value), "values": visit(list(value.values()), path)}
        if _CLASSES.get(type(value).__name__) is not type(value):
            raise TypeError(f"{path} is a {type(value).__name__}, which is not marked as stored")
        fields = [field.name for field in dataclasses.fields(value) if field.init]
        return {
            "class": type(value).__name__,
            "fields": {name: visit(getattr(value, name), f"{path}.{name}") for name in fields},
        }

    return visit(state, "model"), tensors


def unpack(tree: Any, tensors: dict[str, Tensor], device: torch.device) -> Any:
    """Rebuild what `pack` split, on `device`. Random generators stay on the CPU."""
    placed = {name: tensor.to(device) for name, tensor in tensors.items()}

    def visit(node: Any) -> Any:
        match node:
            case list():
                return [visit(item) for item in node]
            case {"tensor": name}:
                return placed[name]
            case {"generator": {"tensor": name}}:
                return torch.Generator().set_state(tensors[name].cpu())
            case {"tuple": items}:
                return tuple(visit(items))
            case {"keys": keys, "values": values}:
                return dict(zip(keys, visit(values), strict=True))
            case {"class": name, "fields": fields}:
                return _CLASSES[name](**{key: visit(value) for key, value in fields.items()})
        return node

    return visit(tree)
