"""The suffixes of the file formats that hold tables, and of those that are refused with advice."""

from pathlib import Path

from sedem_stream.errors import InvalidInput

TEXT_TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json")
PARQUET_SUFFIXES = (".parquet", ".pq")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
FORMATS_READ = (
    "The formats read are CSV, TSV and JSON Lines, also gzipped; Excel's .xlsx; Parquet; .npz; "
    "fastText's lines; and folders of photos or text files"
)

_OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")
_OTHER_ARCHIVES = (".zip", ".zst", ".7z", ".rar", ".tar", ".tgz")


def refuse_unsupported(file: Path | str, suffix: str) -> None:
    """Refuse a spreadsheet or an archive that cannot be read, and say how to convert it."""
    if suffix in _OTHER_SPREADSHEETS:
        raise InvalidInput(f"{file} is another kind of spreadsheet; save it as .xlsx")
    if suffix in _OTHER_ARCHIVES:
        raise InvalidInput(f"{file} is an archive; unpack it")
