"""How a site's model was made and what it reads, in plain words.

All of it is text, never markup. A sentence that does not apply is empty.
"""

from collections.abc import Sequence

from evenhand.config.names import counted, name_key
from evenhand.evidence.details import OperatingPoint, Proxy, SiteDetails
from evenhand.evidence.proxies import STRONG_PROXY
from evenhand.evidence.results import RowCounts, SiteResults
from evenhand.report.formatting import joined, series
from evenhand.report.vocabulary import Vocabulary


def row_counts(counts: RowCounts) -> str:
    parts = [] if counts.train is None else [counted(counts.train, "training row")]
    if counts.reserved:
        parts.append(f"{counts.reserved:,} reserved for the guarantee")
    sentence = f"{joined([*parts, f'{counts.test:,} held out'], 'and')}."
    if counts.steering or counts.unlabelled:
        sentence += (
            f" Of the unlabelled rows, {counts.steering or 0:,} steered training and "
            f"{counts.unlabelled or 0:,} were kept apart to judge it."
        )
    return sentence


def cut(decision: OperatingPoint, words: Vocabulary) -> str:
    if decision.share is not None:
        return f"The cut is set to decide {words.positive} for {100 * decision.share:g}% of rows."
    if decision.cost_ratio is not None:
        return (
            f"The cut counts a missed {words.positive} as {decision.cost_ratio:g} times as costly "
            "as a false one."
        )
    return ""


def guarantee(site: SiteResults) -> str:
    if not site.guaranteed or site.guarantee is None:
        return ""
    unlabelled = site.guarantee.unlabelled_rows
    reserved = site.guarantee.rows - unlabelled
    rows = [f"{counted(reserved, 'row')} reserved for this one check"] if reserved else []
    if unlabelled:
        rows.append(f"{counted(unlabelled, 'unlabelled row')} that training never saw")
    return (
        f"Guaranteed: {joined(rows, 'and')} show, at "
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


def stand_ins(grouping: str, proxies: Sequence[Proxy], words: Vocabulary) -> str:
    if not proxies:
        return f"The training rows have no two groups of {words.column(grouping)} to tell apart."
    sensitive_columns = {name_key(name) for name in (grouping, *grouping.split(" & "))}
    read_directly, strong = [], []
    for proxy in proxies:
        if name_key(proxy.feature) in sensitive_columns:
            read_directly.append(words.column(proxy.feature))
        elif proxy.strength >= STRONG_PROXY:
            strong.append(words.column(proxy.feature))
    opening = f"The model reads {series(read_directly)} itself. " if read_directly else ""
    if strong:
        return f"{opening}{series(strong)} can stand in for {words.column(grouping)}."
    return f"{opening}No stand-in for {words.column(grouping)} reaches {STRONG_PROXY}."
