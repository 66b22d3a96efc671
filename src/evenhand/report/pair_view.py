"""The report's heat maps, of what each pair of columns adds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from evenhand.evidence.details import Effect, PairEffect, PairSide
from evenhand.report.formatting import shortened

# The style sheet has this many shades on each side of no effect.
SHADES = 4
# In log-odds. Without it, effects that are all tiny would be drawn as if they were large.
_LEAST_DARKEST_EFFECT = 0.2
# A longer label is cut, and given whole below the map.
_LABEL_CHARACTERS = 26


class Label(NamedTuple):
    shown: str
    whole: str


class Cell(NamedTuple):
    text: str
    shade: str  # a class of the style sheet


class Side(NamedTuple):
    feature: str
    labels: list[Label]

    @property
    def cut_labels(self) -> list[str]:
        return [label.whole for label in self.labels if label.shown != label.whole]


@dataclass(frozen=True)
class HeatMap:
    name: str
    down: Side
    across: Side
    cells: list[list[Cell]]


def heat_maps(
    effects: Sequence[Effect], sides: Mapping[str, tuple[PairSide, PairSide]]
) -> list[HeatMap]:
    """They share one scale of colour."""
    pairs = [effect for effect in effects if isinstance(effect, PairEffect)]
    sizes = [abs(value) for pair in pairs for row in pair.cells for value in row]
    darkest = max([_LEAST_DARKEST_EFFECT, *sizes])
    return [
        HeatMap(
            name=pair.feature,
            down=_side(sides[pair.feature][0], pair.rows),
            across=_side(sides[pair.feature][1], pair.columns),
            cells=[[_cell(value, darkest) for value in row] for row in pair.cells],
        )
        for pair in pairs
    ]


def _side(side: PairSide, shown: Sequence[int]) -> Side:
    whole = [side.levels[level] for level in shown]
    return Side(side.feature, list(map(Label, shortened(whole, _LABEL_CHARACTERS), whole)))


def _cell(value: float, darkest: float) -> Cell:
    depth = round(SHADES * abs(value) / darkest)
    return Cell(f"{value:+z.2f}", f"{'toward' if value > 0 else 'away'}{depth}")
