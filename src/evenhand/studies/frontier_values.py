"""The tolerances and the values of ε that `frontier` tries, checked before any row is read."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from evenhand.config import Federation
from evenhand.config.plan import Plan
from evenhand.errors import EvenhandError
from evenhand.studies.arguments import check_privacy
from evenhand.studies.candidates import ALONE, at_epsilon

# Closer together at the tight end, where a change of tolerance tends to cost the most.
_TOLERANCES = (0.005, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2)
# Each about halves the noise of the one before.
_EPSILONS = (0.25, 0.5, 1.0, 2.0, 4.0)


class FrontierValues(NamedTuple):
    tolerances: Sequence[float]
    epsilons: Sequence[float]
    # Whether it is a mistake if no site's training depends on a tolerance.
    needs_tolerances: bool
    drop_each: bool


def frontier_values(
    federation: Federation,
    plan: Plan,
    tolerances: Iterable[float] | None,
    epsilons: Iterable[float] | None,
    drop_each: bool,
) -> FrontierValues:
    """Those that are given. With neither, the defaults of each that the federation has."""
    if drop_each and not any(site.fairness for site in federation.all_settings()):
        raise EvenhandError(
            f"--drop-each looks for a fairer model, but {federation.origin} has no constraint to "
            "judge one by. Add one, such as fairness = { demographic_parity = 0.02 }."
        )
    needs_tolerances = tolerances is not None or (epsilons is None and not drop_each)
    if tolerances is None and epsilons is None:
        if plan.is_private and plan.method != ALONE:
            check_privacy(plan)
            return FrontierValues(
                _TOLERANCES, _EPSILONS, needs_tolerances=False, drop_each=drop_each
            )
        tolerances = _TOLERANCES
    values = FrontierValues(
        () if tolerances is None else _checked_tolerances(federation, tolerances),
        () if epsilons is None else _checked_epsilons(plan, epsilons),
        needs_tolerances,
        drop_each,
    )
    check_privacy(at_epsilon(plan, values.epsilons[0]) if values.epsilons else plan)
    return values


def _checked_tolerances(federation: Federation, tolerances: Iterable[float]) -> list[float]:
    to_try = sorted(set(tolerances))
    if not to_try or not all(0 <= tolerance < 1 for tolerance in to_try):
        raise EvenhandError("Each --tolerance must be at least 0 and below 1, such as 0.05.")
    if not any(site.fairness for site in federation.all_settings()):
        raise EvenhandError(
            f"{federation.origin} has no constraint whose tolerance could vary. Add one, such as "
            "fairness = { demographic_parity = 0.02 }, or give only --epsilon."
        )
    return to_try


def _checked_epsilons(plan: Plan, epsilons: Iterable[float]) -> list[float]:
    given = epsilons if isinstance(epsilons, Iterable) and not isinstance(epsilons, str) else ()
    checked = [at_epsilon(plan, epsilon).privacy.epsilon for epsilon in given]
    if not checked or None in checked:
        raise EvenhandError("`epsilons` must be a list of numbers, such as [0.5, 1, 4].")
    if plan.method == ALONE:
        raise EvenhandError(
            f"Under {ALONE} nothing leaves a site, so no ε costs anything. Give another --method, "
            "such as fhn: training alone is shown beside it."
        )
    return [epsilon for epsilon in checked if epsilon is not None]
