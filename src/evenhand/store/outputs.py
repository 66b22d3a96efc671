"""Where a command may write its files."""

import re
from collections.abc import Sequence
from pathlib import Path

from evenhand.errors import EvenhandError
from evenhand.store.files import is_standard_output, refuse_standard_output

# Room for the header line of a wide table of predictions, without reading a large file whole.
_HEAD_BYTES = 1 << 20
# How each of Evenhand's own files begins.
_EARLIER_OUTPUTS = (
    rb"([^\n]*,)?prediction,score(,(reason|value|effect)_\d+)*(,risk)?\r?\n",  # predictions
    rb"\s*<!DOCTYPE html>(?s:.{0,500})<title>Evenhand fairness report</title>",
    rb"part,column,when,value,from,below,points,",  # a scorecard
    rb"\x08.\x12\x08evenhand",  # ONNX: the file's version, and then its producer
)
_NOT_CSV = (".parquet", ".xlsx", ".xls", ".tsv")
MONITOR_JSON, MONITOR_PAGE = "monitor.json", "monitor.html"
_EARLIER_MONITORING = {
    MONITOR_JSON: rb'\{\s*"format": \d+,\s*"site": [^\n]*\s*"by": ',
    MONITOR_PAGE: rb"\s*<!DOCTYPE html>(?s:.{0,500})<title>Evenhand monitoring</title>",
}


def check_replaceable(out: Path, force: bool, option: str = "--out") -> None:
    """Without `force`, only an empty file or an earlier output may be written over."""
    if not force:
        _check_begins(out, _EARLIER_OUTPUTS, option)


def check_named_as_csv(out: Path, option: str, what: str) -> None:
    """Refuses a name that promises another format. `what` starts the message."""
    if out.suffix.lower() in _NOT_CSV:
        raise EvenhandError(f"{what} CSV, so name {option} {out.with_suffix('.csv')}.")


def check_monitor_folder(out: Path, force: bool) -> None:
    """The same for the two files that `monitor` writes. Others in the folder are left alone."""
    refuse_standard_output(out)
    if out.exists() and not out.is_dir():
        raise EvenhandError(f"--out {out} is a file, but `monitor` writes a folder. Name one.")
    if not force:
        for name, start in _EARLIER_MONITORING.items():
            _check_begins(out / name, [start])


def _check_begins(out: Path, starts: Sequence[bytes], option: str = "--out") -> None:
    if is_standard_output(out) or not out.is_file():
        return
    with out.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if head and not any(re.match(start, head) for start in starts):
        raise EvenhandError(
            f"{out} exists, and is not an earlier output of Evenhand. Choose another {option}, or "
            "replace it with --force."
        )
