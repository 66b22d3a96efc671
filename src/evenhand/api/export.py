"""`evenhand.export`."""

from importlib.util import find_spec
from pathlib import Path

from evenhand.api.run import Run, finished_run
from evenhand.api.types import FilePath
from evenhand.errors import EvenhandError
from evenhand.store.files import write_file
from evenhand.store.outputs import check_replaceable


def export(
    run: FilePath | Run,
    out: FilePath,
    *,
    site: str | None = None,
    warnings: bool = False,
    risk: bool = False,
    force: bool = False,
) -> None:
    """Writes a site's model as ONNX, which takes raw columns and gives `prediction` and `score`.

    Args:
        run: A run, or its folder.
        out: The file to write.
        site: Whose model. A run of one site needs no name.
        warnings: Add the output `warning`, for rows that are unlike the training rows.
        risk: Add `risk`, the calibrated chance of the positive label, as the last output.
        force: Replace `out` even if it is no earlier output.
    """
    finished, path = finished_run(run), Path(out)
    model = finished.site_model(site)
    finished.check_spared(path)
    check_replaceable(path, force)
    if find_spec("onnx") is None:
        raise EvenhandError(
            "Exporting needs the extra `onnx`. In Evenhand's source folder, run: "
            "pip install '.[onnx]'"
        )
    from evenhand.serving.onnx.export import onnx_bytes

    write_file(path, onnx_bytes(model, with_warning=warnings, with_risk=risk))
