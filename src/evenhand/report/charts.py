"""Coordinates for the report's inline SVG. The templates draw them, and escape every label."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

Point = tuple[float, float]

# The plotting area of a line chart, inside its 240 by 160 view box.
LEFT, RIGHT, TOP, BOTTOM = 38, 226, 8, 138


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: tuple[float, ...]

    @classmethod
    def around(cls, values: Iterable[float | None], least_span: float = 0.0) -> "Axis":
        """Spans the values, widened to round ticks."""
        known = [value for value in values if value is not None and math.isfinite(value)]
        low, high = min(known, default=0.0), max(known, default=0.0)
        span = max(high - low, least_span) or 1.0
        magnitude = 10.0 ** math.floor(math.log10(span) - math.log10(4))
        step = next(k * magnitude for k in (1, 2, 5, 10, 20) if span / (k * magnitude) <= 4.001)
        first = math.floor(low / step + 1e-9)
        last = max(math.ceil(high / step - 1e-9), first + 1)
        ticks = tuple(k * step for k in range(first, last + 1))
        return cls(ticks[0], ticks[-1], ticks)

    def at(self, value: float, start: float = 0, end: float = 100) -> float:
        along = (value - self.low) / ((self.high - self.low) or 1)
        return round(start + along * (end - start), 1)

    def labelled(self, start: float = 0, end: float = 100) -> list[tuple[float, str]]:
        return [(self.at(tick, start, end), _short(tick)) for tick in self.ticks]


@dataclass(frozen=True)
class LineChart:
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    lines: list[list[Point]]
    guide: list[Point]


def line_chart(
    lines: Sequence[Sequence[tuple[float, float | None]]],
    x: Axis | None = None,
    y: Axis | None = None,
    guide: Sequence[Point] = (),
) -> LineChart | None:
    """None when there is nothing to draw. `guide` is a dashed line to compare with."""
    known = [[(a, b) for a, b in line if b is not None and math.isfinite(b)] for line in lines]
    if not any(known):
        return None
    across = x or Axis.around(a for line in known for a, _ in line)
    up = y or Axis.around((b for line in known for _, b in line), least_span=0.004)

    def placed(line: Sequence[Point]) -> list[Point]:
        return [(across.at(a, LEFT, RIGHT), up.at(b, BOTTOM, TOP)) for a, b in line]

    return LineChart(
        across.labelled(LEFT, RIGHT),
        up.labelled(BOTTOM, TOP),
        [placed(line) for line in known],
        placed(guide),
    )


def path(points: Sequence[Point]) -> str:
    return " ".join(f"{x},{y}" for x, y in points)


def _short(value: float) -> str:
    if abs(value) < 1e12:
        for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
            if abs(value) >= size and value % (size / 10) == 0:
                return f"{value / size:g}{suffix}"
    return f"{value:g}"
