"""The consortium's page: what the sites of a deployed run share, side by side."""

from collections import Counter
from dataclasses import dataclass

from evenhand.evidence.shared import Consortium, Disclosure, Figure, FigureName, SharedConstraint
from evenhand.fairness.definitions import DEFINITIONS
from evenhand.fairness.verdicts import Verdict
from evenhand.report import formatting
from evenhand.report.charts import Axis
from evenhand.report.pages import render_page

_CHANCE_AUC = 0.5
# Keeps sites that hardly differ from being drawn far apart.
_LEAST_SPAN = 0.1


@dataclass(frozen=True)
class Line:
    """One site's line in a forest plot."""

    site: str
    figure: Figure
    tolerance: float | None = None
    verdict: Verdict | None = None


@dataclass(frozen=True)
class Forest:
    title: str
    lines: list[Line]
    axis: Axis
    is_ratio: bool = False


def render_consortium(consortium: Consortium) -> str:
    sharing = {name: site for name, site in consortium.sites.items() if site and _shares(site)}
    return render_page(
        "consortium.html",
        consortium=consortium,
        sharing=sharing,
        by_verdict=Counter(site and site.worst_verdict for site in consortium.sites.values()),
        of_models=_model_forests(sharing, consortium.classes),
        of_gaps=_gap_forests(sharing),
        shown=shown,
        as_text=as_text,
    )


def _shares(site: Disclosure) -> bool:
    return bool(site.model_fields_set)


def as_text(site: Disclosure, name: FigureName) -> str:
    if figure := site.figure(name):
        return formatting.figure(figure.value)
    return "withheld" if name in site.figures else "not shared"


def shown(definition: str, constraint: SharedConstraint) -> str:
    """What the rows show, whatever the tolerance."""
    if constraint.gap is None:
        return "Withheld"
    is_ratio = DEFINITIONS[definition].is_ratio
    if (end := constraint.ruled_out(definition)) is None:
        return f"No {'ratio' if is_ratio else 'gap'} is ruled out"
    return f"{'Ratios below' if is_ratio else 'Gaps above'} {formatting.figure(end)} are ruled out"


def _model_forests(sites: dict[str, Disclosure], classes: tuple[str, ...]) -> list[Forest]:
    views = {
        f" of {name}": {site: its.of_class(place) for site, its in sites.items()}
        for place, name in enumerate(classes)
    } or {"": sites}

    def forests(title: str, name: FigureName, *marks: float) -> list[Forest]:
        by_title = {
            title + of_class: [
                Line(site, found) for site, its in view.items() if (found := its.figure(name))
            ]
            for of_class, view in views.items()
        }
        axis = _axis([line for lines in by_title.values() for line in lines], *marks)
        return [Forest(whole, lines, axis) for whole, lines in by_title.items() if lines]

    return [*forests("AUC", "auc", _CHANCE_AUC), *forests("Recall", "recall", 0, 1)]


def _gap_forests(sites: dict[str, Disclosure]) -> list[Forest]:
    """One for each definition, since gaps under different ones cannot be compared."""
    forests = []
    for name, definition in DEFINITIONS.items():
        chosen = {site: (its.fairness or {}).get(name) for site, its in sites.items()}
        lines = [
            Line(site, constraint.gap, constraint.tolerance, constraint.verdict)
            for site, constraint in chosen.items()
            if constraint and constraint.gap
        ]
        if lines:
            axis = _axis(lines, definition.parity)
            forests.append(Forest(formatting.title(name), lines, axis, definition.is_ratio))
    return forests


def _axis(lines: list[Line], *marks: float) -> Axis:
    drawn = [number for line in lines for number in (*line.figure.numbers, line.tolerance)]
    return Axis.around([*marks, *drawn], _LEAST_SPAN)
