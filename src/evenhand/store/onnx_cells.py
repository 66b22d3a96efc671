"""The rules of data/cells.py as ONNX nodes: a raw cell as a number, and as a category."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import polars as pl
from onnx import TensorProto

from evenhand.config.names import name_key
from evenhand.store.onnx_graph import Graph

NUMBER, TEXT = TensorProto.DOUBLE, TensorProto.STRING

_SPACE = r"[\s\p{Z}]"
_PLAIN_NUMBER = re.compile(r"(-?)(\d+)(?:\.(\d+))?", re.ASCII)
_READABLE = r" *[+-]?(\d{1,99}\.?\d*|\.\d{1,99})([eE][+-]?\d\d?)? *"
# Keeps each pattern well within the memory that RE2 allows it.
_KEYS_IN_A_PATTERN = 255


def as_number(graph: Graph, column: str, marks: Sequence[str]) -> str:
    """NaN where the cell is missing, infinite or one of the site's own marks for missing."""
    number = column
    if graph.inputs[column] == TEXT:
        readable = graph.apply("RegexFullMatch", column, pattern=_READABLE)
        number = graph.apply("Cast", graph.apply("Where", readable, column, ["NaN"]), to=NUMBER)
    absent = graph.apply("Or", graph.apply("IsInf", number), holds(graph, column, marks))
    return graph.apply("Where", absent, np.nan, number)


def holds(graph: Graph, column: str, keys: Sequence[str]) -> str:
    return graph.apply("GreaterOrEqual", position(graph, column, keys), 0)


def position(graph: Graph, column: str, keys: Sequence[str]) -> str:
    """Each cell's position among canonical values, or -1."""
    if graph.inputs[column] == NUMBER:
        numbers = pl.Series(keys, dtype=pl.String).cast(pl.Float64, strict=False).to_numpy()
        equal = graph.apply("Cast", graph.apply("Equal", column, [np.nan, *numbers]), to=NUMBER)
        return graph.apply("Sub", graph.apply("ArgMax", equal, axis=1), 1)

    # ONNX has no portable way to fold case, but it has regular expressions. One for each binary
    # digit of the position, which lists the values that have that digit set, needs few nodes.
    found = graph.apply("Expand", -1, graph.apply("Shape", column))
    patterns = [_spellings(key) for key in keys]
    for first in range(0, len(keys), _KEYS_IN_A_PATTERN):
        block = list(enumerate(patterns[first : first + _KEYS_IN_A_PATTERN], first + 1))
        for digit in (1 << place for place in range(block[-1][0].bit_length())):
            if either := [pattern for number, pattern in block if number & digit]:
                pattern = f"{_SPACE}*(?:{'|'.join(either)}){_SPACE}*"
                matched = graph.apply("RegexFullMatch", column, pattern=pattern)
                counted = graph.apply("Cast", matched, to=TensorProto.INT64)
                found = graph.apply("Add", found, graph.apply("Mul", counted, digit))
    return found


def _spellings(key: str) -> str:
    """A pattern for a canonical value in any letter case and spacing, or with spare zeros."""
    if number := _PLAIN_NUMBER.fullmatch(key):
        minus, whole, fraction = number.groups()
        sign = "[+-]?" if key == "0" else minus or r"\+?"
        if fraction is None:
            return rf"{sign}0*{whole}(?:\.0*)?"
        return rf"{sign}0*{whole.lstrip('0')}\.{fraction}0*"
    return "".join(_letter(key, *found.span()) for found in re.finditer(".[\u0300-\u036f]*", key))


def _letter(key: str, start: int, end: int) -> str:
    letter = key[start:end]
    if letter == " ":
        return f"{_SPACE}+"
    cases = (letter, letter.upper())
    forms = {unicodedata.normalize(form, case) for case in cases for form in ("NFC", "NFD")}
    same = {letter} | {form for form in forms if name_key(key[:start] + form + key[end:]) == key}
    spelled = sorted("".join(map(_literal, form)) for form in same)
    return spelled[0] if len(spelled) == 1 else f"(?:{'|'.join(spelled)})"


def _literal(character: str) -> str:
    return character if character.isalnum() else rf"\x{{{ord(character):x}}}"
