"""Warnings about the bounds under `federation_fairness`."""

from collections.abc import Collection, Iterator, Mapping

import numpy as np

from evenhand.evidence.bounds import BoundResults
from evenhand.evidence.cautions import ROUNDING, beside
from evenhand.evidence.results import SiteResults
from evenhand.fairness.counts import divide
from evenhand.fairness.definitions import DEFINITIONS

# The sites are mixed differently in training and in judging if this share of rows would have to
# move between sites to mix them alike.
_UNLIKE_MIX = 0.05
_REMEDY = (
    " No useful models were found that meet it. Loosen it, or merge tiny groups with `groups`."
)


def about_bounds(bounds: Mapping[str, BoundResults]) -> Iterator[str]:
    for name, bound in bounds.items():
        subject = f"The federation's {name} = {bound.tolerance:g}"
        yield from _about_training(subject, bound)
        if bound.is_after_join:
            yield from _about_join(name, bound)
        else:
            yield from _about_noise(subject, bound)


def _about_training(subject: str, bound: BoundResults) -> Iterator[str]:
    if bound.why_unmeasured:
        yield f"{subject} is not known to hold on the training rows. {bound.why_unmeasured}"
    elif bound.train is None:
        yield f"{subject} is undefined on the training rows, which have no two groups to compare."
    elif not bound.holds_in_training:
        gap = beside(bound.train, bound.tolerance, 4)
        why = "" if bound.is_after_join or bound.allowance else _REMEDY
        if bound.is_blocked:
            why = (
                " The sites' own constraints stand in its way, and they win. Loosen theirs, or "
                "the federation's."
            )
        yield f"{subject} does not hold on the training rows, where it is {gap}.{why}"


def _about_noise(subject: str, bound: BoundResults) -> Iterator[str]:
    if bound.allowance >= 1:
        yield (
            f"{subject} is not promised: the privacy noise hid a group. Raise `epsilon`, or merge "
            "small groups with `groups`."
        )
    elif bound.allowance:
        text = (
            f"{subject} was steered by noisy sums, which may leave it up to {bound.allowance:.4f} "
            "past its tolerance on the training rows, with 95% confidence, if every site kept to "
            "its quota."
        )
        if bound.train is not None and not bound.holds_in_training:
            excess = abs(bound.train - bound.tolerance)
            text += f" It is {'within' if excess <= bound.allowance else 'beyond'} that allowance."
        yield text


def _about_join(name: str, bound: BoundResults) -> Iterator[str]:
    before, after = bound.train_before_join, bound.train
    if before is None or after is None:
        return
    is_worse = DEFINITIONS[name].excess(after, before) > ROUNDING
    remedy = " Train again to bring it back." if is_worse and not bound.holds_in_training else ""
    yield (
        f"The latest join moved the federation's {name} from {before:.4f} to {after:.4f} on the "
        f"training rows. The earlier sites' models are unchanged.{remedy}"
    )


def about_unlike_mix(
    bounds: Mapping[str, BoundResults], sites: Collection[SiteResults]
) -> Iterator[str]:
    """A gap across sites depends on how much of each is in it."""
    labelled = np.array([(site.rows.train or 0, site.rows.test) for site in sites])
    others = np.array([(site.rows.steering or 0, site.rows.unlabelled or 0) for site in sites])
    for name, bound in bounds.items():
        rows = labelled + others if bound.unlabelled_rows else labelled
        train, test = divide(rows, rows.sum(axis=0)).T
        if np.abs(train - test).sum() / 2 > _UNLIKE_MIX:
            kinds = "held-out and unlabelled" if bound.unlabelled_rows else "held-out"
            yield (
                f"The verdict on the federation's {name} is about another mix of sites than the "
                f"one that was bounded, since sites differ in their shares of {kinds} rows."
            )
