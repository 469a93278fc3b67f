"""Whether a column's values only ever rise, or only ever fall."""

from dataclasses import dataclass


@dataclass
class Trend:
    rises: int = 0
    falls: int = 0
    first: float = 0.0
    latest: float | None = None

    def add(self, value: float) -> None:
        if self.latest is None:
            self.first = value
        else:
            self.rises += value > self.latest
            self.falls += value < self.latest
        self.latest = value

    @property
    def changes(self) -> int:
        return self.rises + self.falls

    @property
    def is_monotonic(self) -> bool:
        return not (self.rises and self.falls)
