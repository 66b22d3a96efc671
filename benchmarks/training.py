"""`evenhand train` as a user runs it: a new process, from files to the finished run folder."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.process import EVENHAND, Cost, measure


def cost(
    settings: Mapping[str, Any], *, program: Sequence[str] = EVENHAND, **expected: int
) -> Cost:
    """Frames in the settings are saved as Parquet first. `expected` is passed to `measure`."""
    with TemporaryDirectory() as temporary:
        folder, settings = Path(temporary), dict(settings)
        for key in ("data", "test"):
            if hasattr(frame := settings.get(key), "write_parquet"):
                frame.write_parquet(folder / f"{key}.parquet")
                settings[key] = f"{key}.parquet"
        path = folder / "federation.toml"
        path.write_text("".join(f"{_pair(*item)}\n" for item in settings.items()))
        return measure([*program, "train", path, "--out", folder / "run"], **expected)


def _pair(key: str, value: Any) -> str:
    if isinstance(value, Mapping):
        return f"{json.dumps(key)} = {{{', '.join(_pair(*item) for item in value.items())}}}"
    return f"{json.dumps(key)} = {json.dumps(value)}"
