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
_READABLE = {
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


def unpacked(path: Path) -> Path:
    """The file's name without the ending of gzip."""
    return path.with_suffix("") if path.suffix.lower() in GZIP else path


def check_path(path: Path) -> None:
    """Refuses what is plainly no table, before it is opened."""
    if path.is_dir():
        raise EvenhandError(f"{path} is a folder. Name one file that holds a table.")
    if not path.exists():
        similar = _similar_file(path)
        fix = f"Did you mean {quoted(similar)}?" if similar else "Check the path."
        raise EvenhandError(f"{path} does not exist. {fix}")
    if path.is_file() and not path.stat().st_size:
        raise EvenhandError(f"{path} is empty. Export it again, with a header and rows.")
    ending = unpacked(path).suffix.lower()
    _refuse_unsupported(path, ending)
    if path.suffix.lower() in GZIP and ending in _NOT_TEXT:
        check_contents(path)
        raise EvenhandError(f"{path} is compressed, and only text is read that way. Unpack it.")


def check_contents(path: Path) -> None:
    """Names the format of a file that could not be read, if its ending promised another."""
    if not path.is_file():
        return
    true_ending = _true_ending(path)
    _refuse_unsupported(path, true_ending)
    for name, endings in _READABLE.items():
        if true_ending in endings and path.suffix.lower() not in endings:
            raise EvenhandError(f"{path} is {name}. Rename it to end in {true_ending}.") from None


def _similar_file(path: Path) -> str | None:
    """The name of a file in the same folder that may have been meant."""
    # Of several with one stem, the last wins, so those with the same ending go last.
    others = sorted(path.parent.glob("*"), key=lambda other: other.suffix == path.suffix)
    # Stems are compared, since an ending in common would make any two short names alike.
    name_of_stem = {unpacked(other).stem: other.name for other in others}
    stem = nearest(unpacked(path).stem, name_of_stem)
    return name_of_stem[stem] if stem else None


def _refuse_unsupported(path: Path, ending: str) -> None:
    if ending in _ARCHIVES:
        raise EvenhandError(
            f"{path} is {_ARCHIVES[ending]}. Unpack it, and name the table inside."
        ) from None
    for name, endings in _OTHER_FORMATS.items():
        if ending in endings.split():
            raise EvenhandError(
                f"{path} is {name}, which Evenhand does not read. Export the table as CSV or "
                "Parquet."
            ) from None


def _true_ending(path: Path) -> str:
    """The ending that suits the contents: by their first bytes, or by which library opens them."""
    import fastexcel
    import filetype  # type: ignore[import-untyped]
    import pyreadstat

    guess = f".{filetype.guess_extension(str(path))}"
    if guess in (*GZIP, *WORKBOOKS):
        return guess
    attempts: dict[str, Callable[[Path], object]] = {
        ".parquet": pl.read_parquet_schema,
        ".feather": pl.read_ipc_schema,
        ".json": _starts_as_json,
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


def _starts_as_json(path: Path) -> bool:
    with path.open("rb") as file:
        line = file.readline(MAX_LINE_CHARACTERS).strip()
    return line in (b"[", b"{") or isinstance(json.loads(line), dict | list)
