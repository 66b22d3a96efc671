"""Coordinates for the chart of one site's alternatives: the gap across, and its objective up."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from evenhand.fairness.definitions import DEFINITIONS
from evenhand.report.charts import Axis

# The plotting area, inside a view box of 360 by 230.
_LEFT, _RIGHT, _TOP, _BOTTOM = 50, 345, 14, 192
_LETTER_WIDTH, _LABEL_HEIGHT = 6, 12
# Keep models that hardly differ from being drawn far apart.
_LEAST_GAP_SPAN, _LEAST_OBJECTIVE_SPAN = 0.02, 0.004


class Dot(NamedTuple):
    x: float
    y: float
    number: int  # its row in the table; 0 is the chosen model
    row: Mapping[str, Any]


class Label(NamedTuple):
    x: float
    y: float
    text: str


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float


class Scatter(NamedTuple):
    frame: Box
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    dots: list[Dot]
    labels: list[Label]
    better: Box  # fairer than the chosen model, and no worse
    tolerance: float | None  # None where it lies far from every model


def scatter(table: Sequence[Mapping[str, Any]]) -> Scatter | None:
    """None if the chosen model, which is first, has no place on it."""
    objective, tolerance = table[0]["judged_by"], table[0]["tolerance"]
    known = {n: row for n, row in enumerate(table) if None not in (row["gap"], row[objective])}
    if 0 not in known:
        return None
    across = Axis.around((row["gap"] for row in known.values()), _LEAST_GAP_SPAN)
    up = Axis.around((row[objective] for row in known.values()), _LEAST_OBJECTIVE_SPAN)
    dots = [
        Dot(across.at(row["gap"], _LEFT, _RIGHT), up.at(row[objective], _BOTTOM, _TOP), n, row)
        for n, row in known.items()
    ]
    fair_edge = _RIGHT if DEFINITIONS[table[0]["constraint"]].is_ratio else _LEFT
    good_edge = _TOP if objective == "accuracy" else _BOTTOM
    shows_tolerance = across.low <= tolerance <= across.high
    return Scatter(
        frame=_between(_LEFT, _RIGHT, _TOP, _BOTTOM),
        x_ticks=across.labelled(_LEFT, _RIGHT),
        y_ticks=[(up.at(tick, _BOTTOM, _TOP), _written(tick, objective)) for tick in up.ticks],
        dots=dots,
        labels=_labels(dots[1:]),
        better=_between(dots[0].x, fair_edge, dots[0].y, good_edge),
        tolerance=across.at(tolerance, _LEFT, _RIGHT) if shows_tolerance else None,
    )


def _written(tick: float, objective: str) -> str:
    return f"{tick:g}" if objective == "error_cost" else f"{100 * tick:g}%"


def _between(x: float, other_x: float, y: float, other_y: float) -> Box:
    width, height = round(abs(x - other_x), 1), round(abs(y - other_y), 1)
    return Box(min(x, other_x), min(y, other_y), width, height)


def _labels(dots: Sequence[Dot]) -> list[Label]:
    """Dots whose labels would overlap share one."""
    clusters: list[list[Dot]] = []
    for dot in dots:
        cluster = [dot]
        # A longer label may reach more of the others.
        while near := [other for other in clusters if _overlap(_label(cluster), _label(other))]:
            clusters = [other for other in clusters if other not in near]
            cluster += itertools.chain(*near)
        clusters.append(cluster)
    return list(map(_label, clusters))


def _label(cluster: Sequence[Dot]) -> Label:
    across = [dot.x for dot in cluster]
    middle, top = round((min(across) + max(across)) / 2, 1), min(dot.y for dot in cluster)
    return Label(middle, top, _ranges(sorted(dot.number for dot in cluster)))


def _overlap(first: Label, second: Label) -> bool:
    reach = _LETTER_WIDTH * ((len(first.text) + len(second.text)) / 2 + 1)
    return abs(first.x - second.x) < reach and abs(first.y - second.y) < _LABEL_HEIGHT


def _ranges(numbers: Sequence[int]) -> str:
    """Such as "2, 5–8"."""
    runs = itertools.groupby(enumerate(numbers), lambda placed: placed[1] - placed[0])
    spans = ([number for _, number in run] for _, run in runs)
    return ", ".join(f"{span[0]}–{span[-1]}" if span[1:] else str(span[0]) for span in spans)
