"""A site's model in plain words: what it decides, how well, and what fairness cost it.

All of it is text, never markup. A sentence that does not apply is empty.
"""

from collections.abc import Sequence

from evenhand.config import Value
from evenhand.config.names import counted, name_key
from evenhand.evidence.details import Baseline, LabelDetails, Proxy, SiteDetails
from evenhand.evidence.results import SiteResults
from evenhand.evidence.shared import SharedSite
from evenhand.report.formatting import figure, joined, named, percent, series

# More than in other lists, since a reader has to know exactly what counts as selected.
_VALUES_NAMED = 12
# Cohen's medium effect for Cramér's V between two groups.
_STRONG_PROXY = 0.3


def favourable(site: SiteResults, label: str | None = None) -> str:
    """The decision that counts as selected, after the label's column if that is given."""
    return _any_of(site.favourable_values or [site.favourable], label)


def positive(labels: LabelDetails, label: str | None) -> str:
    return _any_of(labels.positives or [labels.positive], label)


def _any_of(values: Sequence[Value], label: str | None) -> str:
    names = [named(value) for value in values[:_VALUES_NAMED]]
    if len(values) > _VALUES_NAMED:
        names.append(counted(len(values) - _VALUES_NAMED, "other value"))
    either = joined(names, "or")
    return f"{label} {either}" if label else either


def guarantee(site: SiteResults | SharedSite) -> str:
    if not site.guaranteed or site.guarantee is None:
        return ""
    return (
        f"Guaranteed: {counted(site.guarantee.rows, 'row')} reserved for this one check show, at "
        f"{site.guarantee.confidence * 100:g}% confidence, that every constraint holds."
    )


def aim(site: SiteResults, detail: SiteDetails) -> str:
    """What follows the name of the site's `aim`."""
    if detail.aim == "new-rows":
        return (
            "so the model aims inside the tolerance on its training rows, to make it likely that "
            "the gap among new people is within it too."
        )
    margin = "no margin but the guarantee's" if site.rows.reserved else "no margin for new people"
    return f"so the model aims at the tolerance on its training rows, with {margin}."


def training(site: SiteResults, detail: SiteDetails) -> str:
    """What the training curves do and do not show."""
    if site.fairness and detail.curve.ignores_constraints and detail.mitigation != "none":
        return (
            "The rounds carry no constraint. The site applies its own after them, so these are not "
            "the figures of the released model."
        )
    return "A method that ends with a local finish takes further steps after the last round."


def usefulness(site: SiteResults | SharedSite, detail: SiteDetails | None) -> str:
    """A site's accuracy beside that of its baselines, in one sentence."""
    if site.accuracy is None:
        return ""
    baselines = {"always guessing the commoner label": site.majority_accuracy}
    if detail and detail.alone:
        baselines["training alone"] = detail.alone.accuracy
    if detail and detail.unconstrained and site.fairness:
        baselines[unconstrained(detail.unconstrained)] = detail.unconstrained.accuracy
    others = series(
        f"{percent(accuracy)} for {name}"
        for name, accuracy in baselines.items()
        if accuracy is not None
    )
    against = f", against {others}" if others else ""
    return f"Right on {percent(site.accuracy)} of held-out rows{against}."


def risk(site: SiteResults) -> str:
    if not isinstance(site.brier, float):
        return ""
    slope, intercept = (
        figure(value) if isinstance(value, float) else "undefined"
        for value in (site.calibration_slope, site.calibration_intercept)
    )
    return (
        f"The risk, which no constraint bends, has a held-out Brier score of {figure(site.brier)}. "
        f"Its calibration slope is {slope} (ideally 1), and its intercept {intercept} (ideally 0)."
    )


def unconstrained(baseline: Baseline) -> str:
    return "a model with no constraint" if baseline.is_retrained else "a partly constrained refit"


def cost(accuracy: float, unconstrained_accuracy: float) -> str:
    change = accuracy - unconstrained_accuracy
    moved = f"from {percent(unconstrained_accuracy)} to {percent(accuracy)}"
    if not change:
        return f"The constraints cost no accuracy: it is {percent(accuracy)} either way."
    if change > 0:
        return f"The constraints cost no accuracy on these rows: it went {moved}."
    return f"The constraints cost {-100 * change:.1f} points of accuracy: it fell {moved}."


def stand_ins(grouping: str, proxies: Sequence[Proxy]) -> str:
    if not proxies:
        return f"The training rows have no two groups of {named(grouping)} to tell apart."
    sensitive_columns = {name_key(name) for name in (grouping, *grouping.split(" & "))}
    read_directly, strong = [], []
    for proxy in proxies:
        if name_key(proxy.feature) in sensitive_columns:
            read_directly.append(named(proxy.feature))
        elif proxy.strength >= _STRONG_PROXY:
            strong.append(named(proxy.feature))
    opening = f"The model reads {series(read_directly)} itself. " if read_directly else ""
    if strong:
        return f"{opening}{series(strong)} can stand in for {named(grouping)}."
    return f"{opening}No stand-in for {named(grouping)} reaches {_STRONG_PROXY}."
