"""What a writer has published, and who that writer is."""

import json
from dataclasses import asdict, dataclass
from typing import Any, Self

from sedem_stream.store.errors import Damaged
from sedem_stream.store.files import check_name
from sedem_stream.store.format import VERSION, check_version
from sedem_stream.store.log import LogPoint
from sedem_stream.store.published.location import INDEX_FILE, Location
from sedem_stream.store.summary import ModelSummary


@dataclass(frozen=True)
class PublishedEntry:
    """One model's latest published snapshot."""

    version: int
    manifest: str
    """The digest of the piece that describes the snapshot."""
    as_of: float
    """The last time, by the writer's clock, at which the model was known to be this snapshot."""
    point: LogPoint | None = None
    """The head of the model's log at that time. Format 1 has none."""
    summary: ModelSummary | None = None
    """The model's summary at that time. Formats 1 and 2 have none."""

    @classmethod
    def of(cls, fields: dict[str, Any]) -> Self:
        point = None
        if stored_point := fields.get("point"):
            point = LogPoint(int(stored_point["position"]), str(stored_point["branch"]))
        summary = None
        if stored_summary := fields.get("summary"):
            summary = ModelSummary.from_fields(stored_summary)
        version = int(fields["version"])
        return cls(version, str(fields["manifest"]), float(fields["as_of"]), point, summary)


@dataclass(frozen=True)
class PublishedIndex:
    """The contents of `published.json`."""

    data_folder: str
    """The identity of the writer's data folder, which owns the URL."""
    run: str
    """A random name for each start of a writer, which tells a folder from its copy."""
    interval: float
    """The seconds between two rounds of publishing."""
    last_version: int
    """All models share this counter, so a model that is deleted and made again repeats none."""
    models: dict[str, PublishedEntry]

    @property
    def manifests(self) -> set[str]:
        return {entry.manifest for entry in self.models.values()}

    @classmethod
    def read(cls, location: Location) -> Self | None:
        """Read the index, or return None if nothing has been published."""
        data = location.read_index()
        if data is None:
            return None
        try:
            fields = json.loads(data)
            check_version(INDEX_FILE, fields["format_version"])
            models = {
                check_name("model", name): PublishedEntry.of(entry)
                for name, entry in fields["models"].items()
            }
            interval = float(fields["interval"])
            last_version = int(fields["last_version"])
            return cls(fields["data_folder"], fields["run"], interval, last_version, models)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise Damaged(f"{INDEX_FILE} is damaged, or is not a sedem index") from error

    def write(self, location: Location) -> None:
        fields = {"format_version": VERSION} | asdict(self)
        location.write_index(json.dumps(fields, indent=1).encode() + b"\n")
