"""What a writer has published, and who that writer is."""

import json
from dataclasses import asdict, dataclass
from typing import Any, Self

from sedem_stream.store.errors import Damaged
from sedem_stream.store.files import check_name
from sedem_stream.store.format import VERSION, check_version
from sedem_stream.store.log import Point
from sedem_stream.store.published.location import INDEX, Location
from sedem_stream.store.summary import Summary


@dataclass(frozen=True)
class Entry:
    version: int
    manifest: str
    as_of: float
    """The last time, by the writer's clock, at which the model was known to be this snapshot."""
    point: Point | None = None
    """How far the model's log had come."""
    summary: Summary | None = None
    """Formats 1 and 2 have none."""

    @classmethod
    def of(cls, fields: dict[str, Any]) -> Self:
        point = fields.get("point")
        point = Point(int(point["position"]), str(point["branch"])) if point else None
        summary = Summary.from_fields(fields["summary"]) if fields.get("summary") else None
        version, manifest = int(fields["version"]), str(fields["manifest"])
        return cls(version, manifest, float(fields["as_of"]), point, summary)


@dataclass(frozen=True)
class Index:
    data_folder: str
    """The identity of the writer's data folder, which owns the URL."""
    run: str
    """Differs at each start of a writer, and so tells a folder from its copy."""
    interval: float
    last_version: int
    """Over all models, so that a model that is deleted and made again repeats no version."""
    models: dict[str, Entry]

    @property
    def manifests(self) -> set[str]:
        return {entry.manifest for entry in self.models.values()}

    @classmethod
    def read(cls, location: Location) -> Self | None:
        if (data := location.read_index()) is None:
            return None
        try:
            fields = json.loads(data)
            check_version(INDEX, fields["format_version"])
            models = {
                check_name("model", name): Entry.of(entry)
                for name, entry in fields["models"].items()
            }
            interval, last_version = float(fields["interval"]), int(fields["last_version"])
            return cls(fields["data_folder"], fields["run"], interval, last_version, models)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise Damaged(f"{INDEX} is damaged, or is not a sedem index") from error

    def write(self, location: Location) -> None:
        fields = {"format_version": VERSION} | asdict(self)
        location.write_index(json.dumps(fields, indent=1).encode() + b"\n")
