"""The models that `frontier` sets beside the one that the federation file gives."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from evenhand.config.names import name_key
from evenhand.config.plan import Plan
from evenhand.config.terms import named_pairs
from evenhand.dataset.holdings import Holdings, SiteData
from evenhand.fairness.definitions import DEFINITIONS
from evenhand.federation.trained import Checkpoint, TrainedFederation
from evenhand.methods import METHODS
from evenhand.studies import validation


class Alternative(NamedTuple):
    point: Literal["own", "tried", "unconstrained", "without"]
    tolerance: float | None = None  # None keeps each site's own
    dropped: str | None = None

    def fairness_at(self, site: SiteData) -> dict[str, float]:
        if self.tolerance is None:
            return site.settings.fairness
        floor = round(1 - self.tolerance, 12)  # Rounded, so that 1 - 0.07 is listed as 0.93.
        return {
            name: floor if DEFINITIONS[name].is_ratio else self.tolerance
            for name in site.settings.fairness
        }


CHOSEN = Alternative("own")
# No gap exceeds 1, so it is listed under that tolerance.
UNCONSTRAINED = Alternative("unconstrained", 1.0)


def alternatives_to_try(tolerances: Sequence[float], dropped: Sequence[str]) -> list[Alternative]:
    return [
        *(Alternative("tried", tolerance) for tolerance in tolerances),
        UNCONSTRAINED,
        *(Alternative("without", dropped=column) for column in dropped),
    ]


class Trainer:
    """Trains the chosen model on one split of the rows, and then any alternative on the same."""

    def __init__(self, plan: Plan, holdings: Holdings) -> None:
        self.plan, self.holdings = plan, holdings
        self.chosen, self._last = validation.train(plan, holdings)

    def train(self, alternative: Alternative) -> TrainedFederation:
        if alternative.dropped is not None:
            return validation.train(*_without(self.plan, self.holdings, alternative.dropped))[0]
        sites = tuple(_with_fairness(site, alternative) for site in self.holdings.sites)
        trained, _ = validation.train(
            self.plan,
            replace(self.holdings, sites=sites),
            constrained=alternative != UNCONSTRAINED,
            resume=self._rounds_shared_with(alternative),
        )
        return trained

    def _rounds_shared_with(self, alternative: Alternative) -> Checkpoint | None:
        """Where constraints come after the last round, another tolerance needs only the finish.

        Were a private run's shared model trained again, the difference between two draws of noise
        would pass for a tolerance's cost.
        """
        only_finish_differs = alternative.point == "tried" and METHODS[self.plan.method].pretrains
        return self._last if only_finish_differs or self.plan.is_private else None


def _with_fairness(site: SiteData, alternative: Alternative) -> SiteData:
    fairness = alternative.fairness_at(site)
    return replace(site, settings=site.settings.model_copy(update={"fairness": fairness}))


def _without(plan: Plan, holdings: Holdings, column: str) -> tuple[Plan, Holdings]:
    """As with `drop` at the top of the file, and the column struck from the keys that shape terms.

    The rows are already read and split, so mappings and `exclude` have had their say.
    """
    key = name_key(column)
    terms: dict[str, object] = {
        "monotone": {name: way for name, way in plan.monotone.items() if name_key(name) != key}
    }
    if pairs := named_pairs(plan.interactions):
        terms["interactions"] = tuple(pair for pair in pairs if key not in map(name_key, pair)) or 0

    def others(keys: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(other for other in keys if other != key)

    features = holdings.features
    return plan.model_copy(update=terms), replace(
        holdings,
        sites=tuple(replace(site, absent=others(site.absent)) for site in holdings.sites),
        features=features.drop(name for name in features.columns if name_key(name) == key),
        categorical=others(holdings.categorical),
    )
