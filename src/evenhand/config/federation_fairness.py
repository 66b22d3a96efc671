"""`federation_fairness`: bounds on the gaps among all sites' people together."""

from typing import Annotated

from pydantic import AfterValidator

from evenhand.config.values import Tolerances
from evenhand.fairness.definitions import DEFINITIONS


def _linear(tolerances: dict[str, float]) -> dict[str, float]:
    for name in tolerances:
        if not DEFINITIONS[name].is_linear:
            raise ValueError(
                f"{name} is not linear in the decisions, so sites cannot share its bound. "
                "Choose another definition"
            )
    return tolerances


FederationFairness = Annotated[Tolerances, AfterValidator(_linear)]
