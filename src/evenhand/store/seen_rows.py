"""The file by which a retraining recognises a run's rows. Nothing else needs it."""

from collections.abc import Mapping

import numpy as np

from evenhand.encoding.fingerprints import SeenRows
from evenhand.store.folder import ROWS, RunFolder
from evenhand.store.tensors import pack, unpack


def seen_rows_bytes(by_site: Mapping[str, SeenRows]) -> bytes:
    header = {"rows": {name: len(seen.roles) for name, seen in by_site.items()}}
    fields = map(np.concatenate, zip(*by_site.values(), strict=True))
    return pack(header, dict(zip(SeenRows._fields, fields, strict=True)))


def read_seen_rows(folder: RunFolder) -> dict[str, SeenRows]:
    header, arrays = unpack(folder, ROWS)
    with folder.parsing(ROWS):
        ends = np.cumsum(list(header["rows"].values()))[:-1]
        fields = (np.split(arrays[name], ends) for name in SeenRows._fields)
        return dict(zip(header["rows"], map(SeenRows, *fields), strict=True))
