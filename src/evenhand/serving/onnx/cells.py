"""The rules of tables/cells.py as ONNX nodes: a raw cell as a number, and as a category."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import polars as pl
from onnx import TensorProto

from evenhand.serving.onnx.graph import Graph
from evenhand.serving.onnx.spellings import PADDING, Speller
from evenhand.tables import cells

NUMBER, TEXT, INDEX = TensorProto.DOUBLE, TensorProto.STRING, TensorProto.INT64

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
        return number_position(graph, column, keys)

    # One regular expression for each binary digit of the position, which lists the values that
    # have that digit set, needs few nodes.
    total = graph.apply("Expand", -1, graph.apply("Shape", column))
    for block in _blocks(_patterns(keys, with_synonyms)):
        highest_number, _ = block[-1]
        for place in range(highest_number.bit_length()):
            digit = 1 << place
            if with_digit := [pattern for number, pattern in block if number & digit]:
                pattern = f"{PADDING}(?:{'|'.join(with_digit)}){PADDING}"
                matched = graph.apply("RegexFullMatch", column, pattern=pattern)
                digit_if_matched = graph.apply("Mul", graph.apply("Cast", matched, to=INDEX), digit)
                total = graph.apply("Add", total, digit_if_matched)
    return total


def number_position(graph: Graph, number: str, keys: Sequence[str]) -> str:
    numbers = pl.Series(keys, dtype=pl.String).cast(pl.Float64, strict=False).to_numpy()
    equal = graph.apply("Cast", graph.apply("Equal", number, [np.nan, *numbers]), to=NUMBER)
    return graph.apply("Sub", graph.apply("ArgMax", equal, axis=1), 1)


def _patterns(keys: Sequence[str], with_synonyms: bool) -> list[str]:
    """For each key, a regular expression for every way of writing it."""
    spellings = {key: [key] for key in keys}
    if with_synonyms:
        for synonym, key in cells.synonyms(keys).items():
            spellings[key].append(synonym)
    speller = Speller(keys)
    return ["|".join(map(speller.pattern, spellings[key])) for key in keys]


def _blocks(patterns: Sequence[str]) -> list[list[tuple[int, str]]]:
    """The patterns, numbered from 1, in lists of bounded length."""
    blocks: dict[int, list[tuple[int, str]]] = {}
    ends = accumulate(map(len, patterns))
    for number, (pattern, end) in enumerate(zip(patterns, ends, strict=True), 1):
        blocks.setdefault(end // _PATTERN_CHARACTERS, []).append((number, pattern))
    return list(blocks.values())
