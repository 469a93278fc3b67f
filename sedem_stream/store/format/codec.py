"""Packing a value into a JSON tree and named tensors, and unpacking it again."""

import dataclasses
import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any, Self

import numpy as np
import safetensors.numpy
import torch
from torch import Tensor

from sedem_stream.device import CPU, IN_PLACE
from sedem_stream.features.stems.pretrained import PretrainedStem
from sedem_stream.features.stems.sentences import SentenceStem
from sedem_stream.store.format import VERSION, check_version, version_1
from sedem_stream.store.format.tags import RECORDS, STEM_KEYS, TAGS
from sedem_stream.store.format.version_2 import trees as version_2

# Each function rewrites a tree of its format version as a tree of the next.
UPGRADES = {1: version_1.upgraded, 2: version_2.upgraded}


@dataclass(frozen=True)
class Packed:
    """A value in today's format. Its tensors are on the CPU, and learning never changes them."""

    tree: Any
    tensors: dict[str, Tensor]

    @classmethod
    def of(cls, value: object) -> Self:
        packer = _Packer()
        return cls(packer.visit(value, "model", copy=False), packer.tensors)

    @classmethod
    def stored(cls, what: str, version: int, tree: Any, tensors: dict[str, Tensor]) -> Self:
        """Take a tree of any format up to today's, and upgrade it. `what` names it in an error."""
        check_version(what, version)
        for earlier in range(version, VERSION):
            tree = UPGRADES[earlier](tree)
        return cls(tree, tensors)

    def unpack(self, device: torch.device = CPU, *, copy: bool = True) -> Any:
        """Build the value, with its tensors on `device`. Arrays and generators stay on the host."""
        # Tensors that are made in a caller's inference mode could never be updated in place.
        with torch.inference_mode(False):
            return _Unpacker(self.tensors, device, copy).visit(self.tree)

    def is_same_as(self, other: "Packed") -> bool:
        """Say whether the two values are equal, bit for bit."""
        if self.tensors.keys() != other.tensors.keys():
            return False
        # The trees are compared as text, since a NaN does not equal itself.
        if json.dumps(self.tree) != json.dumps(other.tree):
            return False
        return all(
            _have_same_bits(each, other.tensors[name]) for name, each in self.tensors.items()
        )

    def stems(self) -> set[str]:
        """Name the stems that unpacking would load, from the network or from a folder."""
        names = set()
        for record in self._records():
            for key in STEM_KEYS.get(record["class"], ()):
                if key in record["fields"]:
                    names.add(str(record["fields"][key]))
        return names

    def pretrained_stems(self, device: torch.device) -> list[PretrainedStem | SentenceStem]:
        """Unpack only the stems whose weights are not stored."""
        tags = TAGS[PretrainedStem], TAGS[SentenceStem]
        records = [record for record in self._records() if record["class"] in tags]
        return list(Packed(records, self.tensors).unpack(device))

    def _records(self) -> Iterator[dict[str, Any]]:
        """Walk the tree for the nodes that stand for an instance of a class."""
        nodes = [self.tree]
        while nodes:
            node = nodes.pop()
            match node:
                case {"class": str(), "fields": dict()}:
                    yield node
            if isinstance(node, dict):
                nodes.extend(node.values())
            elif isinstance(node, list):
                nodes.extend(node)


def dumps(value: object) -> bytes:
    """Serialize a value for the database, as a line of JSON followed by the tensors."""
    packed = Packed.of(value)
    header = json.dumps({"version": VERSION, "tree": packed.tree}, ensure_ascii=False)
    arrays = {name: tensor.numpy() for name, tensor in packed.tensors.items()}
    return b"".join([header.encode(), b"\n", safetensors.numpy.save(arrays)])


def loads(data: bytes, device: torch.device = CPU) -> Any:
    line, _, rest = data.partition(b"\n")
    header = json.loads(line)
    if "version" not in header:
        return version_1.samples(header, rest)
    tensors = {name: torch.from_numpy(each) for name, each in safetensors.numpy.load(rest).items()}
    packed = Packed.stored("the model's log", header["version"], header["tree"], tensors)
    return packed.unpack(device)


def _have_same_bits(first: Tensor, second: Tensor) -> bool:
    if first.dtype != second.dtype or first.shape != second.shape:
        return False
    return first.numpy().tobytes() == second.numpy().tobytes()


@cache
def _changed_in_place(tag: str) -> frozenset[str]:
    """Name the attributes whose tensors the learner updates in place, and so must be copied."""
    kind, _ = RECORDS[tag]
    return frozenset(each.name for each in dataclasses.fields(kind) if each.metadata == IN_PLACE)


# These are classes, since a recursive closure is a reference cycle, which would keep a whole model
# in memory until the next garbage collection.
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
            case np.ndarray() if value.dtype == object and isinstance(next(value.flat, 0), bytes):
                ends = np.cumsum([len(each) for each in value])
                return {"blobs": self.visit([b"".join(value), ends], path, copy)}
            case np.ndarray() if value.dtype == object:
                return {"texts": value.tolist()}
            case np.ndarray():
                self.tensors[path] = torch.from_numpy(value.copy())
                return {"array": path}
            case bytes():
                self.tensors[path] = torch.from_numpy(np.frombuffer(value, np.uint8).copy())
                return {"bytes": path}
            case torch.Generator():
                self.tensors[path] = value.get_state()
                return {"generator": path}
            case list() if all(type(item) in (int, str) for item in value):
                return list(value)
            case list():
                return [self.visit(item, f"{path}.{at}", copy) for at, item in enumerate(value)]
            case tuple():
                return {"tuple": self.visit(list(value), path, copy)}
            case dict():
                return {"keys": list(value), "values": self.visit(list(value.values()), path, copy)}
        tag = TAGS.get(type(value))
        if tag is None:
            raise TypeError(f"{path} is a {type(value).__name__}, which has no tag")
        in_place = _changed_in_place(tag)
        fields = {
            key: self.visit(getattr(value, name), f"{path}.{key}", copy or name in in_place)
            for key, name in RECORDS[tag].attributes.items()
        }
        return {"class": tag, "fields": fields}

    def _name(self, tensor: Tensor, path: str, copy: bool) -> str:
        """Store a tensor once, under the first path that leads to it, and return that name."""
        name = self._names.setdefault(id(tensor), path)
        if name == path:
            storage = tensor.untyped_storage()
            is_view = storage.nbytes() != tensor.nbytes or storage.data_ptr() in self._storages
            self._storages.add(storage.data_ptr())
            self.tensors[path] = tensor.to("cpu", copy=copy or is_view).contiguous()
        return name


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
            case {"texts": texts}:
                return np.array(texts, object)
            case {"blobs": parts}:
                joined, ends = self.visit(parts)
                return np.array([joined[start:end] for start, end in pairwise([0, *ends])], object)
            case {"bytes": name}:
                return self._tensors[name].cpu().numpy().tobytes()
            case {"generator": name}:
                return torch.Generator().set_state(self._tensors[name].cpu().clone())
            case {"tuple": items}:
                return tuple(self.visit(items))
            case {"keys": keys, "values": values}:
                return dict(zip(keys, self.visit(values), strict=True))
            case {"class": tag, "fields": fields} if tag in version_2.BUILDERS:
                build = version_2.BUILDERS[tag]
                return build(**{key: self.visit(each) for key, each in fields.items()})
            case {"class": tag, "fields": fields}:
                kind, attributes = RECORDS[tag]
                return kind(**{attributes[key]: self.visit(each) for key, each in fields.items()})
        return node
