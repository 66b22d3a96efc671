"""The report's summary of a federation with too many sites to describe one by one."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import median

from evenhand.evidence.gaps import ConstraintResults
from evenhand.evidence.results import SiteResults
from evenhand.report.charts import Axis
from evenhand.report.gap_view import constraint_row, gap_axis


@dataclass(frozen=True)
class Summary:
    """The sites that chose one definition."""

    definition: str
    verdicts: Counter[str]
    median_tolerance: float | None
    median_train: float | None
    median_test: float | None


def summaries(sites: Mapping[str, SiteResults]) -> list[Summary]:
    by_definition: dict[str, list[ConstraintResults]] = {}
    for site in sites.values():
        for name, constraint in site.fairness.items():
            by_definition.setdefault(name, []).append(constraint)
    return [
        Summary(
            name,
            Counter(constraint.verdict for constraint in constraints),
            _median(constraint.tolerance for constraint in constraints),
            _median(constraint.train for constraint in constraints),
            _median(constraint.test for constraint in constraints),
        )
        for name, constraints in by_definition.items()
    ]


def _median(values: Iterable[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return median(defined) if defined else None


def axes(sites: Mapping[str, SiteResults]) -> dict[bool, Axis]:
    """By `is_ratio`, the one scale on which every site's interval is drawn."""
    rows = [
        constraint_row(name, constraint)
        for site in sites.values()
        for name, constraint in site.fairness.items()
    ]
    by_kind = {kind: [row for row in rows if row.is_ratio == kind] for kind in (False, True)}
    return {kind: gap_axis(alike) for kind, alike in by_kind.items() if alike}
