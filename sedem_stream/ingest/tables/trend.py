"""Whether a column's values only ever rise, or only ever fall."""

from dataclasses import dataclass


@dataclass
class Trend:
    rises: int = 0
    falls: int = 0
    _latest: float | None = None

    def add(self, value: float) -> None:
        if self._latest is not None:
            self.rises += value > self._latest
            self.falls += value < self._latest
        self._latest = value

    @property
    def changes(self) -> int:
        return self.rises + self.falls

    @property
    def is_monotonic(self) -> bool:
        return not (self.rises and self.falls)
