"""How useful a site's model is, and what its constraints cost, in plain words.

All of it is text, never markup. A sentence that does not apply is empty.
"""

from evenhand.evidence.details import Baseline, SiteDetails
from evenhand.evidence.performance import Performance
from evenhand.evidence.results import SiteResults
from evenhand.report.formatting import figure, percent, span
from evenhand.report.vocabulary import Vocabulary


def has_operating_point(detail: SiteDetails | None) -> bool:
    """Whether the site chose its own cut. Accuracy is then not what the model aims at."""
    if detail is None:
        return False
    return detail.decision.share is not None or detail.decision.cost_ratio is not None


def bad_rate(model: Performance, words: Vocabulary) -> float | None:
    """Of those who get the favourable decision, the share whose outcome is the other one."""
    if words.favours_positive:
        return None if model.precision is None else 1 - model.precision
    if model.share_positive is None or model.share_positive == 1:
        return None
    return _missed(model) / (1 - model.share_positive)


def bad_share(model: Performance, words: Vocabulary) -> float | None:
    """The share of all outcomes that are unfavourable: the bad rate of a choice at random."""
    if model.share_positive is None:
        return None
    positives = model.share_positive * (model.precision or 0) + _missed(model)
    return max(1 - positives, 0) if words.favours_positive else positives


def _missed(model: Performance) -> float:
    """False negatives, as a share of all rows."""
    false_positives = (model.share_positive or 0) * (1 - (model.precision or 0))
    return max(1 - (model.accuracy or 0) - false_positives, 0)


def usefulness(site: SiteResults, detail: SiteDetails | None, words: Vocabulary) -> str:
    if site.accuracy is None:
        return ""
    if has_operating_point(detail):
        sentence = (
            f"With {percent(site.share_positive)} of held-out rows decided {words.positive}, "
            f"recall of {words.positive} is {_rate(site.recall)}. The bad rate (outcome "
            f"{words.unfavourable} among those decided {words.favourable}) is "
            f"{_rate(bad_rate(site, words))}, against {percent(bad_share(site, words))} at random."
        )
    else:
        sentence = (
            f"Right on {percent(site.accuracy)} of held-out rows, against "
            f"{percent(site.majority_accuracy)} for always guessing the "
            f"{'commonest' if site.classes else 'commoner'} outcome."
        )
    return f"{sentence} {auc(site)}".rstrip()


def _rate(value: float | None) -> str:
    return "undefined" if value is None else percent(value)


def auc(site: SiteResults) -> str:
    if site.auc is None:
        return ""
    interval = "" if site.auc_low is None else f" ({span(site.auc_low, site.auc_high)})"
    return f"AUC {figure(site.auc)}{interval}."


def unconstrained(baseline: Baseline) -> str:
    return "a model with no constraint" if baseline.is_retrained else "a partly constrained refit"


def cost(site: SiteResults, detail: SiteDetails, words: Vocabulary) -> str:
    """In the measures that the site's cut aims at."""
    without = detail.unconstrained
    if without is None:
        return ""
    changes = [change("accuracy", without.accuracy, site.accuracy)]
    if has_operating_point(detail):
        changes = [
            change(f"recall of {words.positive}", without.recall, site.recall),
            change("the bad rate", bad_rate(without, words), bad_rate(site, words)),
        ]
    measured = ", and ".join(filter(None, changes))
    return f"With the constraints, {measured}." if measured else ""


def change(measure: str, before: float | None, after: float | None) -> str:
    """The points are those between the two figures as they are printed."""
    if before is None or after is None:
        return ""
    start, end = percent(before), percent(after)
    if start == end:
        return f"{measure} stayed at {end}"
    points = float(end.rstrip("%")) - float(start.rstrip("%"))
    moved = "rose" if points > 0 else "fell"
    return f"{measure} {moved} {abs(points):.1f} points, from {start} to {end}"
