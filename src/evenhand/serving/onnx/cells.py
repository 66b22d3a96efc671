"""The rules of data/cells.py as ONNX nodes: a raw cell as a number, and as a category."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import polars as pl
from onnx import TensorProto

from evenhand.serving.onnx.graph import Graph
from evenhand.serving.onnx.spellings import PADDING, Speller
from evenhand.tables import cells

NUMBER, TEXT = TensorProto.DOUBLE, TensorProto.STRING

_READABLE = r" *[+-]?(\d{1,99}\.?\d*|\.\d{1,99})([eE][+-]?\d\d?)? *"
# Keeps each pattern well within the memory that RE2 allows it.
_PATTERN_CHARACTERS = 12_000


def as_number(graph: Graph, column: str, marks: Sequence[str]) -> str:
    """NaN where the cell is missing, infinite or one of the site's own marks for missing."""
    number = column
    if graph.inputs[column] == TEXT:
        readable = graph.apply("RegexFullMatch", column, pattern=_READABLE)
        number = graph.apply("Cast", graph.apply("Where", readable, column, ["NaN"]), to=NUMBER)
    absent = graph.apply("Or", graph.apply("IsInf", number), holds(graph, column, marks))
    return graph.apply("Where", absent, np.nan, number)


def holds(graph: Graph, column: str, keys: Sequence[str]) -> str:
    return graph.apply("GreaterOrEqual", position(graph, column, keys, with_synonyms=False), 0)


def position(graph: Graph, column: str, keys: Sequence[str], *, with_synonyms: bool = True) -> str:
    """Each cell's position among canonical values, or -1."""
    if graph.inputs[column] == NUMBER:
        numbers = pl.Series(keys, dtype=pl.String).cast(pl.Float64, strict=False).to_numpy()
        equal = graph.apply("Cast", graph.apply("Equal", column, [np.nan, *numbers]), to=NUMBER)
        return graph.apply("Sub", graph.apply("ArgMax", equal, axis=1), 1)

    # One regular expression for each binary digit of the position, which lists the values that
    # have that digit set, needs few nodes.
    found = graph.apply("Expand", -1, graph.apply("Shape", column))
    other_ways = cells.synonyms(keys) if with_synonyms else {}
    speller = Speller(keys)
    patterns = [
        "|".join(
            map(speller.pattern, [key, *(way for way in other_ways if other_ways[way] == key)])
        )
        for key in keys
    ]
    for block in _blocks(patterns):
        for digit in (1 << place for place in range(block[-1][0].bit_length())):
            if either := [pattern for number, pattern in block if number & digit]:
                pattern = f"{PADDING}(?:{'|'.join(either)}){PADDING}"
                matched = graph.apply("RegexFullMatch", column, pattern=pattern)
                counted = graph.apply("Cast", matched, to=TensorProto.INT64)
                found = graph.apply("Add", found, graph.apply("Mul", counted, digit))
    return found


def _blocks(patterns: Sequence[str]) -> list[list[tuple[int, str]]]:
    """The patterns, numbered from 1, in lists of bounded length."""
    blocks: dict[int, list[tuple[int, str]]] = {}
    ends = accumulate(map(len, patterns))
    for number, (pattern, end) in enumerate(zip(patterns, ends, strict=True), 1):
        blocks.setdefault(end // _PATTERN_CHARACTERS, []).append((number, pattern))
    return list(blocks.values())
