"""Where a command may write its one file."""

import re
from pathlib import Path

from evenhand.errors import EvenhandError
from evenhand.store.files import is_standard_output

# Room for the header line of a wide table of predictions, without reading a large file whole.
_HEAD_BYTES = 1 << 20
# How each of Evenhand's own files begins.
_EARLIER_OUTPUTS = (
    rb"([^\n]*,)?prediction,score(,(reason|value|effect)_\d+)*(,risk)?\r?\n",  # predictions
    rb"\s*<!DOCTYPE html>(?s:.{0,500})<title>Evenhand fairness report</title>",
    rb"\x08.\x12\x08evenhand",  # ONNX: the file's version, and then its producer
)


def check_replaceable(out: Path, force: bool) -> None:
    """Without `force`, only an empty file or an earlier output may be written over."""
    if force or is_standard_output(out) or not out.is_file():
        return
    with out.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if head and not any(re.match(start, head) for start in _EARLIER_OUTPUTS):
        raise EvenhandError(
            f"{out} exists, and is not an earlier output of Evenhand. Choose another --out, or "
            "replace it with --force."
        )
