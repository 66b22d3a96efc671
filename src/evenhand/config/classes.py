"""`classes`: a label with three or more values, and the keys that cannot go with it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from pydantic import AfterValidator

from evenhand.config.values import Value, Values, distinct
from evenhand.fairness.definitions import DEFINITIONS_FOR_CLASSES

if TYPE_CHECKING:
    from evenhand.config.plan import Plan
    from evenhand.config.settings import SiteSettings

# Equalized odds compares a rate for every two classes, and with more few sites could fill them.
MOST_CLASSES = 20
METHODS_FOR_CLASSES = ("fhn", "fedavg-finish", "fedavg", "local")


def _usable(classes: tuple[Value, ...]) -> tuple[Value, ...]:
    if len(classes) < 3:
        raise ValueError("list three or more values of the label. For two, use `positive`")
    if len(classes) > MOST_CLASSES:
        raise ValueError(f"list at most {MOST_CLASSES}. Merge rare classes with `recode`")
    distinct([str(value) for value in classes])
    return classes


Classes = Annotated[Values, AfterValidator(_usable)]


def plan_refusal(plan: Plan) -> str | None:
    """Why a plan with classes cannot run, or None."""
    if plan.method not in METHODS_FOR_CLASSES:
        *others, last = METHODS_FOR_CLASSES
        return _cannot(
            f"the method {plan.method}",
            "its rule is written for a yes or no decision",
            f"Use {', '.join(others)} or {last}",
        )
    if plan.model == "mlp":
        return _cannot("the model mlp", "its hidden layer feeds one logit", "Use additive")
    if plan.monotone:
        return _cannot("`monotone`", "it speaks of the chance of `positive`")
    if plan.is_private:
        return _cannot("`[privacy] epsilon`", "its noise is sized for one logit a row")
    if plan.federation_fairness:
        return _cannot("`federation_fairness`", "it prices one yes or no decision")
    if plan.track and plan.track not in DEFINITIONS_FOR_CLASSES:
        return _no_such_definition(plan.track)
    return None


def site_refusal(settings: SiteSettings) -> str | None:
    """Why a site's settings cannot go with classes, or None."""
    for name in settings.fairness:
        if name not in DEFINITIONS_FOR_CLASSES:
            return _no_such_definition(name)
    if settings.mitigation not in (None, "lagrangian", "none"):
        return _cannot(f"the mitigation {settings.mitigation}", "it is defined for two classes")
    if settings.decision.share or settings.decision.cost_ratio:
        return _cannot("`decision`", "it sets one threshold, and the highest score decides")
    if settings.guarantee:
        return _cannot("`guarantee`", "its margin is worked out for two classes")
    return None


UNLABELLED_REFUSAL = (
    "`unlabelled` cannot go with `classes`, since such rows steer one yes or no decision. Remove it"
)


def _no_such_definition(name: str) -> str:
    *others, last = DEFINITIONS_FOR_CLASSES
    return _cannot(name, "it is defined for two classes", f"Use {', '.join(others)} or {last}")


def _cannot(what: str, reason: str, fix: str = "Remove it") -> str:
    return f"{what} cannot go with `classes`, since {reason}. {fix}"
