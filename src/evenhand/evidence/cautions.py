"""Warnings about figures that are correct and could still mislead.

Where a function takes `rows` as text, that is what its sentence calls them: "held-out rows".
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress

import numpy as np

from evenhand.config import Decision
from evenhand.config.names import counted, listed, quoted
from evenhand.dataset.holdings import Grouping
from evenhand.evidence.gaps import ConstraintResults
from evenhand.evidence.performance import Performance
from evenhand.fairness.counts import rows_in
from evenhand.fairness.definitions import DEFINITIONS
from evenhand.fairness.intervals import SMALL_GROUP
from evenhand.fairness.tally import Tally
from evenhand.fairness.verdicts import Comparison, Estimate

# Stored results mark constant decisions only by a warning that opens like this.
CONSTANT_OPENING = "The decisions are"
# A gap this close to its tolerance differs from it by floating-point error alone.
ROUNDING = 1e-9

# The limits below are chosen: each weighs a missed warning against a needless one.
# Decisions are constant where the rarer one goes to at most this share of rows,
_NEARLY_NOBODY = 0.02
# or to under this share, if the rarer label is over this many times as common.
_FEW_DECIDED = 0.05
_TIMES_RARER_THAN_LABEL = 3
# Where a site asked to flag a share, the rarer decision must also be this many times too rare.
_TIMES_RARER_THAN_ASKED = 4
# From this share of a site's rows on, those with no label are pointed out.
_MANY_UNLABELLED = 0.05
# A loss of accuracy is pointed out if it is this large, and this many standard errors from none.
_LARGE_LOSS = 0.02
_CLEAR_LOSS = 2.5


def distinct(warnings: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(warnings))


def beside(value: float, tolerance: float, digits: int = 3) -> str:
    """A gap, with digits enough to show on which side of its tolerance it lies."""
    if abs(value - tolerance) > ROUNDING:
        while round(value, digits) == round(tolerance, digits):
            digits += 1
    return f"{value:.{digits}f}"


def constant(
    decided: np.ndarray,
    label: np.ndarray | None,
    decision: Decision,
    rows: str,
    outcomes: tuple[str, str] = ("decided negative", "decided positive"),
) -> str | None:
    """A warning if nearly all rows get one decision, beyond what the operating point asks for."""
    if not len(decided):
        return None
    flagged = np.count_nonzero(decided) / len(decided)
    positives = flagged if label is None else np.count_nonzero(label) / len(label)
    rarer = _rarer(flagged)
    if not _is_too_rare(rarer, positives, decision):
        return None
    kind, how_many = "constant", "all"
    if rarer:
        kind = "nearly constant"
        how_many = f"all but {round(rarer * len(decided)):,} of {len(decided):,}"
    return (
        f"{CONSTANT_OPENING} {kind}: {how_many} {rows} are {outcomes[int(flagged > 0.5)]}, so a "
        "small gap says little about fairness."
    )


def _rarer(share: float) -> float:
    return min(share, 1 - share)


def _is_too_rare(rarer_decision: float, positives: float, decision: Decision) -> bool:
    if decision.share is not None:
        limit = min(_NEARLY_NOBODY, _rarer(decision.share) / _TIMES_RARER_THAN_ASKED)
        return rarer_decision <= limit
    limit = min(_FEW_DECIDED, _rarer(positives) / _TIMES_RARER_THAN_LABEL)
    return rarer_decision <= _NEARLY_NOBODY or rarer_decision < limit


def about_accuracy(measured: Performance, decision: Decision) -> Iterator[str]:
    """At a chosen operating point accuracy is not the aim, so the majority guess is no rival."""
    if decision.share is not None or decision.cost_ratio is not None:
        return
    accuracy, majority = measured.accuracy, measured.majority_accuracy
    if accuracy is not None and majority is not None and accuracy <= majority:
        commonest = "commonest" if measured.classes else "commoner"
        yield (
            f"Accuracy is {accuracy:.3f}, no better than always guessing the {commonest} label "
            f"({majority:.3f})."
        )


def about_training_alone(
    right: np.ndarray, right_alone: np.ndarray, weight: np.ndarray | None = None
) -> Iterator[str]:
    """McNemar's test: z = (b − c) / √(b + c), where each model alone gets b or c rows right."""
    weight = np.ones(len(right)) if weight is None else weight
    total, ours, alone = weight.sum(), weight[right].sum(), weight[right_alone].sum()
    error = np.linalg.norm(weight[right != right_alone])
    if alone - ours > max(_LARGE_LOSS * total, _CLEAR_LOSS * error):
        yield (
            f"Accuracy is {ours / total:.3f}, {100 * (alone - ours) / total:.1f} points under "
            f"training alone ({alone / total:.3f}). Loosen a tight tolerance, or try another "
            "`method`."
        )


def about_tolerances(constraints: Mapping[str, float]) -> Iterator[str]:
    for name, tolerance in constraints.items():
        if tolerance == DEFINITIONS[name].parity:
            yield (
                f"{name} = {tolerance:g} asks for exactly equal rates, which no number of rows can "
                "show, so it can never be `met`. Training for it can cost much accuracy. Choose a "
                "tolerance that allows a small gap."
            )


def about_unlabelled(unlabelled: int, labelled: int) -> Iterator[str]:
    share = unlabelled / (unlabelled + labelled)
    if share >= _MANY_UNLABELLED:
        yield (
            f"{share:.0%} of the site's rows have no label, and no verdict covers people like "
            "them. If a blank stands for one of the classes, write that class in."
        )


def about_training(fairness: Mapping[str, ConstraintResults], mitigation: str) -> Iterator[str]:
    for name, constraint in fairness.items():
        gap, tolerance = constraint.train, constraint.tolerance
        if gap is not None and DEFINITIONS[name].excess(gap, tolerance) > ROUNDING:
            limit = "floor" if DEFINITIONS[name].is_ratio else "tolerance"
            yield (
                f"{name} is not met even on the training rows: {beside(gap, tolerance, 4)} "
                f"against a {limit} of {tolerance:g}."
                + (" Training did not enforce it." if mitigation == "none" else "")
            )


def about_scarce_groups(splits: Sequence[Sequence[Grouping]]) -> Iterator[str]:
    """Groups too small, over all of a site's rows, for any split of them to say much."""
    for in_each_split in zip(*splits, strict=True):
        column, names = in_each_split[0].name, in_each_split[0].shown
        codes = np.concatenate([grouping.codes for grouping in in_each_split])
        sizes = np.bincount(codes[codes >= 0], minlength=len(names)).tolist()
        scarce = [pair for pair in zip(sizes, names, strict=True) if pair[0] < SMALL_GROUP]
        if scarce:
            rows, name = min(scarce)
            yield (
                f"The site has only {counted(rows, 'row')} with {quoted(column)} = "
                f"{quoted(name)} in all{_and_others(len(scarce) - 1)}."
                + (" `groups` can merge small groups." if len(names) > 2 else "")
            )


def _and_others(groups: int) -> str:
    return f" (and under {SMALL_GROUP} for {counted(groups, 'more group')})" if groups else ""


def about_ungrouped(splits: Sequence[Sequence[Grouping]]) -> Iterator[str]:
    for in_each_split in zip(*splits, strict=True):
        column, groups = in_each_split[0].name, in_each_split[0].groups
        rows = sum(int(np.count_nonzero(grouping.codes < 0)) for grouping in in_each_split)
        if rows and groups:
            yield (
                f"{counted(rows, 'row')} with no value for {quoted(column)} "
                f"{'is' if rows == 1 else 'are'} in no group, and so in no gap."
            )
        elif rows and column:
            yield f"No row has a value for {quoted(column)}, so it cannot be judged."


def about_groups(
    estimates: Mapping[str, Estimate], tallies: Sequence[Tally], rows: str
) -> Iterator[str]:
    """Names the groups that a gap leaves out, and those on which it has little to go on."""
    if not estimates:
        return
    for tally in tallies:
        yield from _about_nothing_to_compare(tally)
    for estimate in estimates.values():
        yield from _about_left_out(estimate, rows)
        for compared in _one_for_each_size(estimate.comparisons):
            yield from _about_small_groups(compared, rows)


def _one_for_each_size(comparisons: Sequence[Comparison]) -> Sequence[Comparison]:
    """Classes make many rates, so for each grouping only the one on the fewest rows is named."""
    if not any(compared.tally.classes for compared in comparisons):
        return comparisons
    fewest: dict[str, Comparison] = {}
    for compared in sorted(comparisons, key=lambda compared: compared.sizes.min()):
        fewest.setdefault(compared.tally.name, compared)
    return list(fewest.values())


def _about_nothing_to_compare(tally: Tally) -> Iterator[str]:
    if len(tally.groups) == 1:
        yield (
            f"{quoted(tally.name)} has one group only, {quoted(tally.groups[0])}, so "
            "there is nothing to compare it with."
        )
    elif tally.single_valued:
        yield f"{listed(tally.single_valued)} has one value only, so it cannot be judged."


def _about_left_out(estimate: Estimate, rows: str) -> Iterator[str]:
    if any(tally.classes for tally in estimate.tallies):
        yield from _about_lacking_classes(estimate, rows)
        return
    by_grouping_and_rate: dict[tuple[str, str], list[str]] = {}
    for left_out in estimate.left_out:
        key = (left_out.grouping, left_out.rate)
        by_grouping_and_rate.setdefault(key, []).append(left_out.group)
    for (grouping, rate), groups in by_grouping_and_rate.items():
        yield (
            f"{estimate.definition.name} leaves out {quoted(grouping)} = {listed(groups)}: the "
            f"{rate} is undefined, with no {rows} to measure it on."
        )


def _about_lacking_classes(estimate: Estimate, rows: str) -> Iterator[str]:
    """All the rates of one label are undefined together, so they get one sentence."""
    definition = estimate.definition
    for tally in estimate.tallies:
        lacking: dict[tuple[str, ...], list[str]] = {}
        for denominator in dict.fromkeys(rate.denominator for rate in definition.rates):
            is_empty = rows_in(denominator, tally.counts) == 0
            if groups := tuple(compress(tally.groups, is_empty)):
                labels = sorted({label for label, _ in denominator})
                lacking.setdefault(groups, []).extend(tally.classes[at] for at in labels)
        for groups, classes in lacking.items():
            whom = f"{quoted(tally.name)} = {listed(groups)}"
            if groups == tally.groups:
                whom = f"every group of {quoted(tally.name)}"
            which = f" with the label {listed(classes)}" if definition.needs_label else ""
            yield (
                f"{definition.name} has undefined rates for {whom}, with no {rows}{which} to "
                "measure them on, so it cannot be `met`."
            )


def _about_small_groups(compared: Comparison, rows: str) -> Iterator[str]:
    small_groups = int(np.count_nonzero(compared.sizes < SMALL_GROUP))
    if not small_groups:
        return
    smallest = int(compared.sizes.argmin())
    size = max(round(compared.sizes[smallest]), 1)
    basis = counted(size, "row" if compared.tally.effective is None else "independent unit")
    if compared.tally.is_weighted:
        basis = f"the worth of {counted(size, 'row')} of equal weight"
    yield (
        f"Few {rows}: the {compared.rate.name} of {quoted(compared.tally.name)} = "
        f"{quoted(compared.group(smallest))} rests on {basis}{_and_others(small_groups - 1)}."
    )
