"""The samples of a history at one moment. A named checkpoint carries that of its own moment."""

import json
from dataclasses import dataclass
from typing import Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError

from sedem_stream.store.errors import Damaged


@dataclass(frozen=True)
class Roster:
    identity: str
    """The history's."""
    is_whole: bool
    """Whether the model had learned nothing else."""
    next_number: int
    numbers: NDArray[np.int64]
    codes: NDArray[np.int32]
    """Each sample's place in `names`."""
    names: list[str | None]
    """The labels. None is for samples that had been dropped, and had left traces."""

    @classmethod
    def of(
        cls, identity: str, is_whole: bool, next_number: int, samples: list[tuple[int, str | None]]
    ) -> Self:
        places: dict[str | None, int] = {}
        codes = np.array([places.setdefault(label, len(places)) for _, label in samples], np.int32)
        numbers = np.array([number for number, _ in samples], np.int64)
        return cls(identity, is_whole, next_number, numbers, codes, list(places))

    def labels(self) -> dict[int, str]:
        pairs = zip(self.numbers.tolist(), self.codes.tolist(), strict=True)
        return {number: label for number, code in pairs if (label := self.names[code]) is not None}

    def count_among(self, numbers: list[int]) -> int:
        return int(np.isin(np.array(numbers, np.int64), self.numbers).sum())


@dataclass(frozen=True)
class Provenance:
    """What a named checkpoint says of where its model had come from."""

    roster: Roster | None
    offsets: dict[str, int]

    def encoded(self) -> bytes:
        fields = dict(vars(self.roster)) if self.roster else {}
        arrays = {name: fields.pop(name) for name in ("numbers", "codes") if fields}
        header = json.dumps({"offsets": self.offsets, "roster": fields}).encode()
        return header + b"\n" + safetensors.numpy.save(arrays)

    @classmethod
    def decoded(cls, data: bytes | None) -> Self:
        """Not through the codec, with which an imported file could name a stem to load."""
        if data is None:
            return cls(None, {})
        line, _, rest = data.partition(b"\n")
        try:
            header, arrays = json.loads(line), safetensors.numpy.load(rest)
            if roster := Roster(**header["roster"] | arrays) if arrays else None:
                _require_offset(roster.next_number)
            return cls(
                roster, {name: _require_offset(at) for name, at in header["offsets"].items()}
            )
        except (SafetensorError, LookupError, TypeError, ValueError, AttributeError) as error:
            raise Damaged("the checkpoint's record of its samples is damaged") from error


def _require_offset(value: object) -> int:
    if not isinstance(value, int) or not 0 <= value < 2**62:
        raise ValueError(value)
    return value
