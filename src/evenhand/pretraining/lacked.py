"""Which sets of features some site goes without. A pattern has a 1 for each that is lacked."""

from itertools import compress

import numpy as np

from evenhand.encoding import name_table
from evenhand.encoding.features import Encoding
from evenhand.encoding.union import union
from evenhand.pretraining.messages import AskLacked, AskLackedTable, Lacked, LackedTable
from evenhand.protocol.sites import Sites

_FIRST_TABLE_CELLS = 96  # Most federations have one pattern, and few have fifty.


def lacked_patterns(sites: Sites, encoding: Encoding) -> np.ndarray:
    """[pattern, feature], from sums alone."""

    def summed_table(cells: int) -> np.ndarray:
        return sites.total(AskLackedTable(encoding.to_json(), cells), LackedTable).table

    names = sorted(union(summed_table, _FIRST_TABLE_CELLS, "sets of lacked columns"))
    packed = (np.frombuffer(bytes.fromhex(name), np.uint8) for name in names)
    return np.array([np.unpackbits(bits, count=len(encoding.names)) for bits in packed])


def as_table(patterns: np.ndarray, cells: int, random_bytes: name_table.RandomBytes) -> LackedTable:
    pieces = name_table.as_pieces(np.packbits(pattern).tobytes().hex() for pattern in patterns)
    return LackedTable(name_table.as_table(pieces, cells, random_bytes))


def newcomers_patterns(sites: Sites, encoding: Encoding) -> np.ndarray:
    replies = sites.broadcast(AskLacked(encoding.to_json()), Lacked)
    patterns = sorted({tuple(names) for reply in replies for names in reply.patterns})
    return np.array([np.isin(encoding.names, names) for names in patterns], np.uint8)


def by_name(patterns: np.ndarray, encoding: Encoding) -> Lacked:
    return Lacked([list(compress(encoding.names, pattern)) for pattern in patterns])
