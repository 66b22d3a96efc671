"""A set of names as a table of numbers. The sum of several tables decodes to their sets' union.

It is an invertible Bloom lookup table (Goodrich and Mitzenmacher, 2011) over a prime field. A name
is cut into pieces of one length, and each piece is added to three cells as

    r · (1, the piece's digits)  mod  p,    with a secret, uniform r

Whether one site adds a piece or fifty do, the sum of their r is uniform. So the sum of the tables
shows the union, and not who holds a name or how many do. A cell with a single piece is read by
dividing by its first number. Taking that piece out of its other cells then frees more.
"""

import hashlib
import math
from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np

from evenhand.runtime.randomness import draw

# From a length to that many random bytes.
RandomBytes = Callable[[int], bytes]

PRIME = 2**31 - 1
MOST_CELLS = 2_100_000  # Masked, a table of this many nearly fills the longest message.
_COPIES = 3  # of a piece: one in each third of the table
# Peeling needs 1.23 cells for a piece in a large table, and more in a small one.
_CELLS_PER_PIECE = 1.5
_GROWTH_WHEN_FULL = 8
_FEWEST_EMPTY_CELLS = 5  # from which the number of pieces can be estimated

# A piece is its name's hash, its place in the name, some of the text, and a check on all that.
_HASH, _PLACE, _TEXT, _CHECK = 9, 3, 18, 6
_DIGIT = 3  # bytes, so that a digit is below the prime
_END = b"\x01"  # of a name, before the zeros that fill its last piece
WIDTH = 1 + (_HASH + _PLACE + _TEXT + _CHECK) // _DIGIT


def as_pieces(names: Iterable[str]) -> np.ndarray:
    """uint8[piece, byte], which serve for a table of any size."""
    return _stacked(piece for name in names for piece in _pieces(name))


def as_table(pieces: np.ndarray, cells: int, random_bytes: RandomBytes) -> np.ndarray:
    """int64[cells, WIDTH]. Those of 2**16 sites can be summed without overflow."""
    if not 0 < cells <= MOST_CELLS or cells % _COPIES:
        raise ValueError(f"a table of names cannot have {cells} cells")
    secret = np.frombuffer(random_bytes(8 * len(pieces)), "<u8") % (PRIME - 1) + 1
    table = np.zeros((cells, WIDTH), np.int64)
    entries = secret.astype(np.int64)[:, None] * _as_numbers(pieces) % PRIME
    np.add.at(table, _cells_of(pieces, cells), entries[:, None])
    # Sums are of integers, and how often one wraps round the prime would count its sites.
    wraps = np.frombuffer(random_bytes(2 * table.size), "<u2").reshape(table.shape)
    blinded: np.ndarray = table % PRIME + PRIME * wraps.astype(np.int64)
    return blinded


def names_in(summed: np.ndarray) -> set[str] | None:
    """None if the table is too small for its names."""
    table = summed % PRIME
    found: set[bytes] = set()
    changed = np.arange(len(table))
    while single := _single_pieces(table, changed, without=found):
        cells = _cells_of(_stacked(single), len(table))
        np.subtract.at(table, cells, table[list(single.values())][:, None])
        changed = np.unique(cells)
        table[changed] %= PRIME
        found.update(single)
    return None if table.any() else _joined(found)


def larger_size(summed: np.ndarray) -> int:
    """The cells to try after a table that did not decode, judging by how many of its were empty."""
    cells, empty = len(summed), np.count_nonzero(summed[:, 0] % PRIME == 0)
    wanted: float = _GROWTH_WHEN_FULL * cells
    if empty >= _FEWEST_EMPTY_CELLS:
        pieces = cells / _COPIES * math.log(cells / empty)
        wanted = _CELLS_PER_PIECE * max(pieces, cells)
    return min(_COPIES * math.ceil(wanted / _COPIES), MOST_CELLS)


def _pieces(name: str) -> list[bytes]:
    text = name.encode() + _END
    of_name = _digest(text, _HASH)
    bodies = (
        of_name + place.to_bytes(_PLACE) + text[start : start + _TEXT].ljust(_TEXT, b"\0")
        for place, start in enumerate(range(0, len(text), _TEXT))
    )
    return [body + _digest(body, _CHECK) for body in bodies]


def _joined(pieces: Iterable[bytes]) -> set[str] | None:
    """None if some name's pieces do not make up that name."""
    parts = defaultdict(list)
    for piece in sorted(pieces):
        parts[piece[:_HASH]].append(piece[_HASH + _PLACE : -_CHECK])
    texts = {of_name: b"".join(own).rstrip(b"\0") for of_name, own in parts.items()}
    if any(_digest(text, _HASH) != of_name for of_name, text in texts.items()):
        return None
    return {text.removesuffix(_END).decode(errors="replace") for text in texts.values()}


def _single_pieces(table: np.ndarray, among: np.ndarray, without: set[bytes]) -> dict[bytes, int]:
    """The pieces that have one of these cells to themselves, each with such a cell."""
    among = among[table[among, 0] != 0]
    inverses = np.array([pow(r, -1, PRIME) for r in table[among, 0].tolist()], np.int64)
    digits = table[among, 1:] * inverses[:, None] % PRIME
    could_be = (digits < 256**_DIGIT).all(axis=1)
    as_bytes = digits[could_be].astype("<u4")[..., None].view(np.uint8)[..., :_DIGIT]
    pieces = zip(map(np.ndarray.tobytes, as_bytes), among[could_be].tolist(), strict=True)
    return {
        piece: cell
        for piece, cell in pieces
        if piece not in without and _digest(piece[:-_CHECK], _CHECK) == piece[-_CHECK:]
    }


def _stacked(pieces: Iterable[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(pieces), np.uint8).reshape(-1, (WIDTH - 1) * _DIGIT)


def _as_numbers(pieces: np.ndarray) -> np.ndarray:
    """For each piece, 1 and then its digits."""
    digits = pieces.reshape(len(pieces), WIDTH - 1, _DIGIT) @ 256 ** np.arange(_DIGIT)
    return np.column_stack([np.ones(len(pieces), np.int64), digits])


def _cells_of(pieces: np.ndarray, cells: int) -> np.ndarray:
    """[piece, copy]. A piece's check and the start of its name's hash make a random key."""
    keys = np.hstack([pieces[:, -_CHECK:], pieces[:, : 8 - _CHECK]]).view("<u8")[:, 0]
    part = cells // _COPIES
    return np.column_stack(
        [(draw(keys, copy) % part).astype(int) + copy * part for copy in range(_COPIES)]
    )


def _digest(content: bytes, size: int) -> bytes:
    return hashlib.blake2b(content, digest_size=size).digest()
