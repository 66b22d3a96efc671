"""Warnings about figures that are correct and could still mislead."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from evenhand.config import Decision
from evenhand.config.names import counted, listed, quoted
from evenhand.dataset.holdings import Grouping
from evenhand.evidence.judging import Json
from evenhand.fairness.definitions import DEFINITIONS
from evenhand.fairness.tally import Tally
from evenhand.fairness.verdicts import Estimate

CONSTANT_OPENING = "The decisions are"
ROUNDING = 1e-9

_NEARLY_NOBODY = 0.02
_FEW = 0.05
_SMALL_GROUP = 30
# A loss of accuracy is pointed out if it is this large, and this many standard errors from none.
_LARGE_LOSS = 0.02
_CLEAR_LOSS = 2.5


def constant(
    decided: np.ndarray, label: np.ndarray | None, decision: Decision, rows: str
) -> str | None:
    """Whether nearly all rows get one decision, beyond what the operating point asks for."""
    if not len(decided):
        return None
    flagged = np.count_nonzero(decided) / len(decided)
    rarer = min(flagged, 1 - flagged)
    if decision.share is not None:
        is_constant = rarer <= min(_NEARLY_NOBODY, decision.share / 4, (1 - decision.share) / 4)
    else:
        positives = flagged if label is None else np.count_nonzero(label) / len(label)
        is_constant = rarer <= _NEARLY_NOBODY or rarer < min(
            _FEW, positives / 3, (1 - positives) / 3
        )
    if not is_constant:
        return None
    kind, many = "constant", "all"
    if rarer:
        kind, many = (
            "nearly constant",
            f"all but {round(rarer * len(decided)):,} of {len(decided):,}",
        )
    return (
        f"{CONSTANT_OPENING} {kind}: {many} {rows} are decided "
        f"{'positive' if flagged > 0.5 else 'negative'}, so a small gap says little about fairness."
    )


def about_accuracy(site: Json, decision: Decision) -> Iterator[str]:
    """At a chosen operating point accuracy is not the aim, so the majority guess is no rival."""
    accuracy, majority = site["accuracy"], site["majority_accuracy"]
    chosen = decision.share is not None or decision.cost_ratio is not None
    if accuracy is not None and accuracy <= majority and not chosen:
        yield (
            f"Accuracy is {accuracy:.3f}, no better than always guessing the commoner label "
            f"({majority:.3f})."
        )


def about_training_alone(right: np.ndarray, right_alone: np.ndarray) -> Iterator[str]:
    """McNemar's test, on the held-out rows that only one of the two models gets right."""
    lost = np.count_nonzero(right_alone) - np.count_nonzero(right)
    error = np.sqrt(np.count_nonzero(right != right_alone))
    if lost > max(_LARGE_LOSS * len(right), _CLEAR_LOSS * error):
        yield (
            f"Accuracy is {right.mean():.3f}, {100 * lost / len(right):.1f} points under training "
            f"alone ({right_alone.mean():.3f}). Loosen a tight tolerance, or try another `method`."
        )


def about_tolerances(constraints: Mapping[str, float]) -> Iterator[str]:
    for name, tolerance in constraints.items():
        if tolerance == float(DEFINITIONS[name].is_ratio):
            yield (
                f"{name} = {tolerance:g} asks for exactly equal rates, which no number of rows can "
                "show, so it can never be `met`. Training for it can cost much accuracy. Choose a "
                "tolerance that allows a small gap."
            )


def about_unlabelled(rows: int, site: Json) -> Iterator[str]:
    """A verdict in a site's favour must not pass for one on people whom it never saw."""
    verdicts = [entry["verdict"] for entry in site["fairness"].values()]
    share = rows / (rows + sum(site["rows"].values()))
    if share >= _FEW and ("met" in verdicts or site.get("guaranteed")):
        yield (
            f"{share:.0%} of the site's rows have no label, and no verdict covers people like "
            "them. If a blank stands for one of the classes, write that class in."
        )


def beside(value: float, tolerance: float, digits: int = 3) -> str:
    """A gap, with digits enough to show on which side of its tolerance it lies."""
    if abs(value - tolerance) > ROUNDING:
        while round(value, digits) == round(tolerance, digits):
            digits += 1
    return f"{value:.{digits}f}"


def about_training(fairness: Json, mitigation: str) -> Iterator[str]:
    for name, entry in fairness.items():
        gap, tolerance = entry["train"], entry["tolerance"]
        if gap is not None and DEFINITIONS[name].excess(gap, tolerance) > ROUNDING:
            limit = "floor" if DEFINITIONS[name].is_ratio else "tolerance"
            yield (
                f"{name} is not met even on the training rows: {beside(gap, tolerance, 4)} "
                f"against a {limit} of {tolerance:g}."
                + (" Training did not enforce it." if mitigation == "none" else "")
            )


def about_scarce_groups(splits: Sequence[Sequence[Grouping]]) -> Iterator[str]:
    """Groups too small, over all of a site's rows, for any split of them to say much."""
    for same in zip(*splits, strict=True):
        names = same[0].shown
        sizes = sum(np.bincount(one.codes + 1, minlength=len(names) + 1)[1:] for one in same)
        scarce = sorted(
            (n, name)
            for name, n in zip(names, np.asarray(sizes).tolist(), strict=True)
            if n < _SMALL_GROUP
        )
        if scarce:
            rows, name = scarce[0]
            yield (
                f"The site has only {counted(rows, 'row')} with {quoted(same[0].name)} = "
                f"{quoted(name)} in all{_and_others(len(scarce) - 1)}."
                + (" `groups` can merge small groups." if len(names) > 2 else "")
            )


def _and_others(groups: int) -> str:
    return f" (and under {_SMALL_GROUP} for {counted(groups, 'more group')})" if groups else ""


def about_ungrouped(splits: Sequence[Sequence[Grouping]]) -> Iterator[str]:
    for same in zip(*splits, strict=True):
        rows = sum(int(np.count_nonzero(grouping.codes < 0)) for grouping in same)
        if rows and same[0].groups:
            yield (
                f"{counted(rows, 'row')} with no value for {quoted(same[0].name)} "
                f"{'is' if rows == 1 else 'are'} in no group, and so in no gap."
            )
        elif rows and same[0].name:
            yield f"No row has a value for {quoted(same[0].name)}, so it cannot be judged."


def about_groups(
    estimates: Mapping[str, Estimate], tallies: Sequence[Tally], rows: str
) -> Iterator[str]:
    """Names the groups that a gap leaves out, and those on which it has little to go on."""
    if estimates:
        for tally in tallies:
            if len(tally.groups) == 1:
                yield (
                    f"{quoted(tally.name)} has one group only, {quoted(tally.groups[0])}, so "
                    "there is nothing to compare it with."
                )
            elif tally.single_valued:
                yield f"{listed(tally.single_valued)} has one value only, so it cannot be judged."
    for name, found in estimates.items():
        left_out: dict[tuple[str, str], list[str]] = {}
        for one in found.left_out:
            left_out.setdefault((one.grouping, one.rate.name), []).append(one.group)
        for (grouping, rate), groups in left_out.items():
            yield (
                f"{name} leaves out {quoted(grouping)} = {listed(groups)}: the {rate} is "
                f"undefined, with no {rows} to measure it on."
            )
        for comparison in found.comparisons:
            small = np.flatnonzero(comparison.sizes < _SMALL_GROUP)
            if len(small):
                tally, sizes = comparison.tally, comparison.sizes
                smallest = small[sizes[small].argmin()]
                count = max(round(sizes[smallest]), 1)
                basis = counted(count, "row" if tally.effective is None else "independent unit")
                yield (
                    f"Few {rows}: the {comparison.rate.name} of {quoted(tally.name)} = "
                    f"{quoted(tally.groups[comparison.members[smallest]])} rests on {basis}"
                    f"{_and_others(len(small) - 1)}."
                )


def about_guarantee(guarantee: Json, fairness: Json) -> Iterator[str]:
    rows = counted(guarantee["rows"], "reserved row")
    confidence = f"{guarantee['confidence'] * 100:g}% confidence"
    reasons = {
        "no constraint": "the site has no constraint to guarantee",
        "too few rows": f"too little data. With {rows}, some group is too small to show the "
        f"tolerance at {confidence}, even if all groups had the same rate",
        "not shown": f"the {rows} do not show, at {confidence}, that the tolerance holds",
    }
    checked = guarantee["fairness"].values()
    if columns := sorted({name for one in checked for name in one.get("unjudged_columns", ())}):
        yield f"No guarantee: the {rows} give no two groups of {listed(columns)} to compare."
    elif guarantee["finding"] in reasons:
        if blanks := max((one.get("unjudged_rows", 0) for one in checked), default=0):
            reasons["not shown"] += f" whichever groups the {blanks:,} with a blank belong to"
        wanted = guarantee.get("rows_wanted")
        remedy = f" About {wanted:,} reserved rows would give it a good chance." if wanted else ""
        yield f"No guarantee: {reasons[guarantee['finding']]}.{remedy}"
    elif any(entry["verdict"] == "violated" for entry in fairness.values()):
        yield (
            "The held-out rows contradict the guarantee. It speaks only for people like those in "
            "the training file: do not rely on it until you know how the held-out rows differ."
        )
