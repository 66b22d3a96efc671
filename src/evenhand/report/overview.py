"""The report's summary of a federation with too many sites to describe one by one."""

from collections import Counter
from dataclasses import dataclass
from statistics import median

from evenhand.evidence.judging import Json
from evenhand.report.charts import Axis
from evenhand.report.fairness_view import GapRow, gap_axis

_RATIOS = Axis(0, 1, (0, 0.5, 1))


@dataclass(frozen=True)
class Summary:
    """The sites that chose one definition."""

    definition: str
    verdicts: Counter[str]
    # Medians over the sites, by the key of a constraint's entry.
    typical: dict[str, float | None]


def summaries(sites: Json) -> list[Summary]:
    chosen: dict[str, list[Json]] = {}
    for site in sites.values():
        for name, entry in site.get("fairness", {}).items():
            chosen.setdefault(name, []).append(entry)
    return [
        Summary(
            name,
            Counter(entry["verdict"] for entry in entries),
            {key: _median(entries, key) for key in ("tolerance", "train", "test")},
        )
        for name, entries in chosen.items()
    ]


def _median(entries: list[Json], key: str) -> float | None:
    known = [entry[key] for entry in entries if entry.get(key) is not None]
    return median(known) if known else None


def axes(sites: Json) -> dict[bool, Axis]:
    """By `is_ratio`, the one scale on which every site's interval is drawn."""
    rows = [
        GapRow(name, "", entry)
        for site in sites.values()
        for name, entry in site.get("fairness", {}).items()
    ]
    kinds = {row.is_ratio for row in rows}
    gaps = gap_axis([row for row in rows if not row.is_ratio])
    return {kind: _RATIOS if kind else gaps for kind in sorted(kinds)}
