"""Coordinates for the report's inline SVG. The templates draw them, and escape every label."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

Point = tuple[float, float]

# The plotting area of a line chart, inside its 240 by 160 view box.
LEFT, RIGHT, TOP, BOTTOM = 38, 226, 8, 138

# An axis is cut into about this many steps, each a round multiple of a power of ten.
_STEPS = 4
_ROUND_MULTIPLES = (1, 2, 5, 10, 20)
# In steps. They keep floating-point error from adding a tick, or from widening the step.
_TICK_SLACK = 1e-9
_STEPS_SLACK = 1e-3
# Keeps a line that hardly moves from being drawn as if it swung widely.
_LEAST_Y_SPAN = 0.004
# Smaller numbers fit as they are, and may be years.
_LEAST_ABBREVIATED = 10_000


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
        step = _round_step(max(high - low, least_span) or 1.0)
        first = math.floor(low / step + _TICK_SLACK)
        last = max(math.ceil(high / step - _TICK_SLACK), first + 1)
        ticks = tuple(count * step for count in range(first, last + 1))
        return cls(ticks[0], ticks[-1], ticks)

    def at(self, value: float, start: float = 0, end: float = 100) -> float:
        """Where a value is drawn, on an axis that runs from `start` to `end`."""
        along = (value - self.low) / ((self.high - self.low) or 1)
        return round(start + along * (end - start), 1)

    def labelled(self, start: float = 0, end: float = 100) -> list[tuple[float, str]]:
        places = [self.at(tick, start, end) for tick in self.ticks]
        return list(zip(places, _tick_labels(self.ticks), strict=True))


@dataclass(frozen=True)
class LineChart:
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    lines: list[list[Point]]
    guide: list[Point]


def line_chart(
    lines: Sequence[Sequence[tuple[float, float | None]]],
    x_axis: Axis | None = None,
    y_axis: Axis | None = None,
    guide: Sequence[Point] = (),
) -> LineChart | None:
    """None when there is nothing to draw. `guide` is a dashed line to compare with."""
    known = [[(x, y) for x, y in line if y is not None and math.isfinite(y)] for line in lines]
    if not any(known):
        return None
    across = x_axis or Axis.around(x for line in known for x, _ in line)
    up = y_axis or Axis.around((y for line in known for _, y in line), _LEAST_Y_SPAN)

    def placed(line: Sequence[Point]) -> list[Point]:
        return [(across.at(x, LEFT, RIGHT), up.at(y, BOTTOM, TOP)) for x, y in line]

    return LineChart(
        across.labelled(LEFT, RIGHT),
        up.labelled(BOTTOM, TOP),
        [placed(line) for line in known],
        placed(guide),
    )


def path(points: Sequence[Point]) -> str:
    return " ".join(f"{x},{y}" for x, y in points)


def _round_step(span: float) -> float:
    power_of_ten = 10.0 ** math.floor(math.log10(span) - math.log10(_STEPS))
    steps = [multiple * power_of_ten for multiple in _ROUND_MULTIPLES]
    return next(step for step in steps if span / step <= _STEPS + _STEPS_SLACK)


def _tick_labels(ticks: Sequence[float]) -> list[str]:
    """All in one unit: "10k, 15k, 20k", but "1990, 2000, 2010"."""
    largest = max(map(abs, ticks), default=0)
    if _LEAST_ABBREVIATED <= largest < 1e12:
        for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
            if largest >= size and all(tick % (size / 10) == 0 for tick in ticks):
                return [f"{tick / size:g}{suffix}" if tick else "0" for tick in ticks]
    return [f"{tick:.12g}" for tick in ticks]
