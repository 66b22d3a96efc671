"""A site's model for serving without Evenhand."""

import os
from importlib.util import find_spec
from pathlib import Path

from evenhand.api.run import Run, load
from evenhand.errors import EvenhandError
from evenhand.store.files import write_file
from evenhand.store.outputs import check_replaceable


def export(
    run: str | os.PathLike[str] | Run,
    out: str | os.PathLike[str],
    *,
    site: str | None = None,
    warnings: bool = False,
    force: bool = False,
) -> None:
    """Writes an ONNX model that takes raw columns, and returns `prediction` and `score`.

    `warnings` adds the output `warning`, for rows that are unlike training's. `out` replaces a
    file other than an earlier output only with `force`.
    """
    run = load(run)
    model = run._site_model(run._site_name(site))
    run._check_spared(Path(out))
    check_replaceable(Path(out), force)
    if find_spec("onnx") is None:
        raise EvenhandError(
            "Exporting needs the extra `onnx`. In Evenhand's source folder, run: "
            "pip install '.[onnx]'"
        )
    from evenhand.serving.onnx.export import onnx_bytes

    write_file(Path(out), onnx_bytes(model, with_warning=warnings))
