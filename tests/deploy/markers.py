"""A federation with values planted in its rows and settings, and a search for them."""

import numpy as np
import polars as pl

from tests.deploy import harness
from tests.support import people

_NUMBER, _TOLERANCE = 73519.28125, 0.04718  # The number is exact in 32 bits.
TEXTS = ("rarecolour", "patientcode", "groupone", "grouptwo", "secretfolder", "accuracy_parity")
TEXTS += (str(_NUMBER), str(_TOLERANCE))
_MARKERS = {text: text.encode() for text in TEXTS} | {
    f"{_NUMBER} as {dtype}": np.array(_NUMBER, dtype).tobytes() for dtype in ("<f4", "<f8")
}


def table(seed):
    row = pl.int_range(pl.len())
    return people(400, seed).with_columns(
        record_id=pl.format("patientcode-{}-{}", pl.lit(seed), row),
        colour=pl.when(row < 4).then(pl.lit("rarecolour")).otherwise("colour"),
        income=pl.when(row < 3).then(_NUMBER).otherwise("income"),
        sex=pl.col("sex").replace({"female": "groupone", "male": "grouptwo"}),
    )


def federation_file(folder, **keys):
    return harness.federation_file(
        folder / "secretfolder",
        tables={name: table(seed) for seed, name in enumerate(harness.SITES)},
        sites={"east": {"fairness": {"accuracy_parity": _TOLERANCE}}},
        track="demographic_parity",
        **keys,
    )


def found_in(content):
    return [name for name, marker in _MARKERS.items() if marker in content]


def found_under(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: found for path in files if (found := found_in(path.read_bytes()))}
