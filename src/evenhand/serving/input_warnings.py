"""Words the ways in which the decided rows differ from the training rows."""

from collections.abc import Iterator, Sequence

import numpy as np

from evenhand.config.names import counted, listed, quoted
from evenhand.encoding.features import CategoryFeature
from evenhand.serving import unusual_rows
from evenhand.serving.input_counts import InputCounts


def input_warnings(counts: InputCounts) -> Iterator[str]:
    if counts.rows_without_group:
        yield (
            f"{counted(counts.rows_without_group, 'row')} in no group that the model knows got no "
            "adjustment by group."
        )
    for name, rows in counts.excluded_rows.items():
        yield (
            f"Decided {counted(rows, 'row')} that `exclude` leaves out by {quoted(name)}. The "
            "model was neither trained nor judged on such rows."
        )
    yield from _about_units(counts)
    yield from _about_unknown_cells(counts)
    yield from _about_blanks(counts)
    if counts.empty_rows:
        yield (
            f"Decided {counted(counts.empty_rows, 'row')} with far more blanks than any "
            f"training row had, first at data row {counts.first_empty_row:,}."
        )


def _about_units(counts: InputCounts) -> Iterator[str]:
    training = counts.training
    # One value in every row says nothing of units. Partial dependence plots ask for just that.
    varied = counts.highest > counts.lowest
    numbers = counts.numbers._replace(too_small=counts.numbers.too_small * varied)
    far_off = unusual_rows.numbers_in_other_units(numbers, training)
    for feature, name in _features_marked(counts, far_off > 0):
        worst = int(far_off[:, feature].argmax()), feature
        where = _at_worst_site(counts.sites, far_off[:, feature])
        now = _range(counts.lowest[worst], counts.highest[worst])
        before = _range(training.low[worst], training.high[worst])
        yield (
            f"{quoted(name)}{where} is {now}, but in training it was about {before} "
            f"({far_off[worst]:,.0f} of {counted(int(counts.rows[worst]), 'row')} far off). "
            "Check its units."
        )


def _about_unknown_cells(counts: InputCounts) -> Iterator[str]:
    too_many = unusual_rows.many_strangers(counts.unknown, counts.rows, counts.training)
    for feature, name in _features_marked(counts, too_many):
        example = quoted(counts.first_unknown[feature])
        rows = f"{int(counts.unknown[:, feature].sum()):,} of {counted(counts.rows_read, 'row')}"
        if isinstance(counts.features[feature], CategoryFeature):
            yield (
                f"{quoted(name)} holds a category that the model does not know, such as "
                f"{example}: scored as a rare one ({rows})."
            )
        else:
            yield f"{quoted(name)} is a number: text such as {example} counted as missing ({rows})."


def _about_blanks(counts: InputCounts) -> Iterator[str]:
    training = counts.training
    too_many = unusual_rows.many_blanks(counts.blanks, counts.rows, training)
    all_blank = (counts.blanks == counts.rows).all(axis=0)
    if names := [name for _, name in _features_marked(counts, too_many & all_blank)]:
        yield f"No row has a value for {listed(names)}. Check the file, unless that is usual."
    for feature, name in _features_marked(counts, too_many & ~all_blank):
        blanks_by_site = counts.blanks[:, feature] * too_many[:, feature]
        worst = int(blanks_by_site.argmax()), feature
        where = _at_worst_site(counts.sites, blanks_by_site)
        before = _against_training(training.blanks[worst] / training.rows[worst])
        yield (
            f"{quoted(name)}{where} is blank in {counts.blanks[worst]:,.0f} of "
            f"{counted(int(counts.rows[worst]), 'row')}{before}."
        )


def _features_marked(counts: InputCounts, marked: np.ndarray) -> list[tuple[int, str]]:
    """The position and name of each feature that is marked, in [site, feature], at any site."""
    positions = np.flatnonzero(marked.any(axis=0)).tolist()
    return [(position, counts.features[position].name) for position in positions]


def _at_worst_site(sites: Sequence[str], count_by_site: np.ndarray) -> str:
    """Names the site with the largest count, where rows go to several."""
    if len(sites) == 1:
        return ""
    others = int(np.count_nonzero(count_by_site)) - 1
    more = f" (and at {counted(others, 'more site')})" if others else ""
    return f" at site {quoted(sites[int(count_by_site.argmax())])}{more}"


def _against_training(share: float) -> str:
    if np.isnan(share):
        return ""  # A run of format 1 did not record it.
    shown = f"{100 * share:.2g}%" if share else "none"
    return f", against {shown} in training"


def _range(low: float, high: float) -> str:
    return f"{low:,.6g}" if low == high else f"{low:,.6g} to {high:,.6g}"
