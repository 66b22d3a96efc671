"""Whether a constraint holds among people who took no part in training."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks import studies, systems
from benchmarks.studies import SEEDS, Settings
from benchmarks.systems import EVENHAND, Judged
from benchmarks.tables import print_table
from evenhand.fairness.counts import gap
from evenhand.fairness.definitions import DEFINITIONS

PARITY, ODDS, RATIO = "demographic_parity", "equalized_odds", "selection_ratio"
# The keys that each system changes from the defaults.
OURS = {EVENHAND: {}, "Evenhand, aimed at training rows": {"aim": "training-rows"}}
PLUG_IN = "Pooled LightGBM, plug-in rule"
_FRESH_ROWS = 8_000  # at most, for each state


class Data(NamedTuple):
    settings: Callable[[int], Settings]  # of the seed
    favourable: bool | int | str


DATA = {
    "adult with sex": Data(lambda seed: studies.adult(seed) | {"use_sensitive": True}, ">50K"),
    "adult": Data(studies.adult, ">50K"),
    "acs 100": Data(partial(studies.acs, rows=100, test_rows=_FRESH_ROWS), True),
    "acs 500": Data(partial(studies.acs, rows=500, test_rows=_FRESH_ROWS), True),
    "acs 2,000": Data(partial(studies.acs, rows=2_000, test_rows=_FRESH_ROWS), True),
    "stroke": Data(studies.stroke, "N"),
    "students": Data(studies.students, False),
    "credit": Data(studies.credit, 0),
    "readmission": Data(studies.readmission, False),
}


class Case(NamedTuple):
    data: str
    definition: str
    tolerance: float

    def settings(self, seed: int) -> Settings:
        settings, favourable = DATA[self.data]
        fairness = {self.definition: self.tolerance}
        return settings(seed) | {"fairness": fairness, "favourable": favourable}


_ACS = ("acs 500", "acs 2,000")
_EVERY_STUDY = (*_ACS, "adult", "stroke", "students", "credit", "readmission")
CASES = [
    Case(data, definition, tolerance)
    for definition, tolerance, data_sets in (
        (PARITY, 0.02, ("adult with sex", "adult", "acs 500")),
        (PARITY, 0.05, _EVERY_STUDY),
        (ODDS, 0.05, _ACS),
        (ODDS, 0.1, _EVERY_STUDY),
        (RATIO, 0.8, _EVERY_STUDY),
    )
    for data in data_sets
]


def run(
    cases: Sequence[Case] = CASES, seeds: Sequence[int] = SEEDS, ours: Iterable[str] = OURS
) -> None:
    for definition in dict.fromkeys(case.definition for case in cases):
        title = f"`{definition}` on fresh rows, {len(seeds)} seed{'s' * (len(seeds) > 1)}"
        measure = "Mean ratio" if DEFINITIONS[definition].is_ratio else "Mean gap"
        header = ("Data", "Tolerance", "System", "Accuracy", measure, "Sites within")
        chosen = [case for case in cases if case.definition == definition]
        print_table(title, header, (row for case in chosen for row in _rows(case, seeds, ours)))


def trial(case: Case, seed: int, ours: Iterable[str] = OURS) -> dict[str, Judged]:
    settings = case.settings(seed)
    judged = {name: systems.evenhand(settings, seed, **OURS[name]) for name in ours}
    if case.definition == PARITY:
        judged[PLUG_IN] = systems.plug_in_peer(settings, seed)
    return judged


def figures(case: Case, judged: Judged) -> tuple[float, float, float]:
    """The sites' mean accuracy and gap, and the share within tolerance of those with a gap."""
    definition = DEFINITIONS[case.definition]
    gaps = gap(definition, judged.counts)
    gaps = gaps[~np.isnan(gaps)]
    within = [definition.excess(one, case.tolerance) <= 0 for one in gaps]
    return judged.by_site()["accuracy"].mean(), gaps.mean(), np.mean(within)


def _rows(case: Case, seeds: Sequence[int], ours: Iterable[str]) -> Iterator[tuple]:
    trials = [trial(case, seed, ours) for seed in seeds]
    for system in trials[0]:
        accuracy, mean_gap, within = np.mean([figures(case, one[system]) for one in trials], axis=0)
        yield case.data, f"{case.tolerance:g}", system, f"{accuracy:.4f}", mean_gap, f"{within:.0%}"
