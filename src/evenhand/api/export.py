"""`evenhand.export`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from evenhand.api.run import Run, finished_run
from evenhand.api.types import FilePath
from evenhand.config.names import quoted, suggestion
from evenhand.errors import EvenhandError
from evenhand.runtime.float_errors import default_float_errors
from evenhand.serving.reasons import reason_count
from evenhand.serving.scorecard.card import scorecard
from evenhand.serving.site_model import SiteModel
from evenhand.store.files import write_file
from evenhand.store.outputs import check_named_as_csv, check_replaceable
from evenhand.store.spreadsheet import write_csv

_FORMATS = ("onnx", "scorecard")


def export(
    run: FilePath | Run,
    out: FilePath,
    *,
    site: str | None = None,
    format: Literal["onnx", "scorecard"] | None = None,
    warnings: bool = False,
    explain: bool = False,
    reasons: int | None = None,
    risk: bool = False,
    force: bool = False,
) -> None:
    """Writes a site's model as ONNX, or as a scorecard: a CSV table of points to add up.

    Both take the site's raw columns. ONNX gives `prediction` and `score`, or with `classes` a
    `score_CLASS` for each class. A run with `classes` has no scorecard.

    Args:
        run: A run, or its folder.
        out: The file to write.
        site: Whose model. A run of one site needs no name.
        format: By default `"scorecard"` if `out` ends in .csv, and else `"onnx"`.
        warnings: Add the ONNX output `warning`, for rows that are unlike the training rows.
        explain: Add ONNX outputs with each decision's three main reasons.
        reasons: Add ONNX outputs with up to this many reasons. It needs no `explain`.
        risk: Add the calibrated chance of the positive label or of each class, at the end.
        force: Replace `out` even if it is no earlier output.
    """
    path, count = Path(out), reason_count(explain, reasons)
    if format is None:
        format = "scorecard" if path.suffix.lower() == ".csv" else "onnx"
    if format not in _FORMATS:
        raise EvenhandError(
            f"--format cannot be {quoted(format)}. {suggestion(str(format), _FORMATS)}"
        )
    if format == "scorecard":
        _check_scorecard_options(path, warnings, count)
    finished = finished_run(run)
    model = finished.site_model(site)
    if count:
        model.check_additive("--explain" if explain else "--reasons")
    finished.check_spared(path)
    check_replaceable(path, force)
    with default_float_errors():
        if format == "scorecard":
            write_csv(path, scorecard(model, with_risk=risk))
        else:
            write_file(path, _onnx(model, warnings, risk, count))


def _check_scorecard_options(out: Path, warnings: bool, reasons: int) -> None:
    if warnings:
        raise EvenhandError("--warnings adds an output to ONNX. A scorecard has none, so omit it.")
    if reasons:
        raise EvenhandError(
            "--explain and --reasons add outputs to ONNX. A scorecard always has each column's "
            "words, under `reason`, so omit them."
        )
    check_named_as_csv(out, "--out", "A scorecard is")
    if out.suffix.lower() == ".onnx":
        raise EvenhandError(f"A scorecard is CSV, so name --out {out.with_suffix('.csv')}.")


def _onnx(model: SiteModel, warnings: bool, risk: bool, reasons: int) -> bytes:
    if find_spec("onnx") is None:
        raise EvenhandError(
            "Exporting ONNX needs the extra `onnx`. In Evenhand's source folder, run: "
            "pip install '.[onnx]'"
        )
    from evenhand.serving.onnx.export import onnx_bytes

    return onnx_bytes(model, with_warning=warnings, with_risk=risk, reasons=reasons)
