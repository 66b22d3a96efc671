"""Which format a file's name promises, and which it has if it cannot be read as that."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import polars as pl

from evenhand.config.names import nearest, quoted
from evenhand.errors import EvenhandError
from evenhand.limits import MAX_LINE_CHARACTERS

GZIP = (".gz", ".gzip")
PARQUET = (".parquet", ".pq", ".parq")
FEATHER = (".feather", ".arrow", ".ipc", ".ftr")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
# The function of pyreadstat for each ending.
STATISTICAL = {
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
_NOT_TEXT = (*PARQUET, *FEATHER, *WORKBOOKS, *STATISTICAL)
_READ = {
    "compressed with gzip": GZIP,
    "a Parquet file": PARQUET,
    "a Feather file": FEATHER,
    "a workbook": WORKBOOKS,
    "an SPSS file": (".sav", ".zsav"),
    "a Stata file": (".dta",),
    "a SAS file": (".sas7bdat",),
    "a SAS transport file": (".xpt",),
}

_ARCHIVES = {
    ".zip": "a ZIP archive",
    ".7z": "a 7-Zip archive",
    ".rar": "a RAR archive",
    ".tar": "a tar archive",
    ".tgz": "a tar archive",
    ".bz2": "compressed with bzip2",
    ".xz": "compressed with xz",
    ".zst": "compressed with Zstandard",
    ".lz4": "compressed with LZ4",
}
_OTHER_FORMATS = {
    "JSON": ".json .jsonl .ndjson",
    "XML": ".xml",
    "a web page": ".html .htm",
    "an R data file": ".rds .rda .rdata .fst .qs",
    "a Python pickle": ".pkl .pickle .joblib",
    "a NumPy file": ".npy .npz",
    "a MATLAB file": ".mat",
    "an HDF5 or NetCDF file": ".h5 .hdf .hdf5 .nc",
    "an SQLite database": ".sqlite .sqlite3",
    "a database": ".db .duckdb .mdb .accdb .dbf",
    "an Avro file": ".avro",
    "an ORC file": ".orc",
    "a Weka ARFF file": ".arff",
    "a JMP table": ".jmp",
    "a Minitab file": ".mtw .mpx",
    "a JASP or jamovi file": ".jasp .omv",
    "a SAS catalogue of formats": ".sas7bcat",
    "SPSS output": ".spv",
    "an Apple Numbers file": ".numbers",
    "a PDF document": ".pdf",
    "a text document": ".doc .docx .odt .rtf",
    "a presentation": ".ppt .pptx .odp",
    "an image": ".png .jpg .jpeg .tif .tiff",
}
_UNREAD = {
    ending: f"is {name}, which Evenhand does not read. Export the table as CSV or Parquet."
    for name, endings in _OTHER_FORMATS.items()
    for ending in endings.split()
} | {
    ending: f"is {name}. Unpack it, and name the table inside."
    for ending, name in _ARCHIVES.items()
}


def unpacked(path: Path) -> Path:
    """The file's name without the ending of gzip."""
    return path.with_suffix("") if path.suffix.lower() in GZIP else path


def check_path(path: Path) -> None:
    if path.is_dir():
        raise EvenhandError(f"{path} is a folder. Name one file that holds a table.")
    if not path.exists():
        # By stem, since an ending in common would make any two short names alike.
        others = sorted(path.parent.glob("*"), key=lambda other: other.suffix == path.suffix)
        names = {unpacked(other).stem: other.name for other in others}
        close = nearest(unpacked(path).stem, names)
        fix = f"Did you mean {quoted(names[close])}?" if close else "Check the path."
        raise EvenhandError(f"{path} does not exist. {fix}")
    if path.is_file() and not path.stat().st_size:
        raise EvenhandError(f"{path} is empty. Export it again, with a header and rows.")
    inner = unpacked(path).suffix.lower()
    if inner in _UNREAD:
        raise EvenhandError(f"{path} {_UNREAD[inner]}")
    if path.suffix.lower() in GZIP and inner in _NOT_TEXT:
        check_contents(path)
        raise EvenhandError(f"{path} is compressed, and only text is read that way. Unpack it.")


def check_contents(path: Path) -> None:
    """Names the format of a file that could not be read, if its ending promised another."""
    found = _true_ending(path) if path.is_file() else None
    if found in _UNREAD:
        raise EvenhandError(f"{path} {_UNREAD[found]}") from None
    for name, endings in _READ.items():
        if found in endings and path.suffix.lower() not in endings:
            raise EvenhandError(f"{path} is {name}. Rename it to end in {found}.") from None


def _true_ending(path: Path) -> str:
    """Asks the library of each format whether it can open the file."""
    import fastexcel
    import filetype  # type: ignore[import-untyped]
    import pyreadstat

    guess = f".{filetype.guess_extension(str(path))}"
    if guess in (*GZIP, *WORKBOOKS):
        return guess
    attempts: dict[str, Callable[[Path], object]] = {
        ".parquet": pl.read_parquet_schema,
        ".feather": pl.read_ipc_schema,
        ".json": _read_json_line,
    }
    for ending in (".sav", ".dta", ".sas7bdat", ".xpt"):
        read = getattr(pyreadstat, STATISTICAL[ending])
        attempts[ending] = partial(read, metadataonly=True, output_format="dict")
    if guess == ".zip":
        attempts[".xlsx"] = fastexcel.read_excel
    for ending, attempt in attempts.items():
        # Whatever a library raises, it says that the file is not of its format.
        with suppress(Exception, pl.exceptions.PanicException):
            if attempt(path):
                return ending
    return guess


def _read_json_line(path: Path) -> bool:
    with path.open("rb") as file:
        line = file.readline(MAX_LINE_CHARACTERS).strip()
    return line in (b"[", b"{") or isinstance(json.loads(line), dict | list)
