"""Users' files, uploads, pipes and Kafka topics, as streams of batches.

`opening` chooses the `Source` that reads a path, and `upload` teaches a source to a model. A new
file format is a new `Source`, or a new kind of `tables.records.Records` if it holds a table.
"""

from sedem_stream.ingest.opening import open_source, table_records
from sedem_stream.ingest.options import ReadOptions
from sedem_stream.ingest.source import Source, SourceBatch
from sedem_stream.ingest.tables.table import TableSource

__all__ = ["ReadOptions", "Source", "SourceBatch", "TableSource", "open_source", "table_records"]
