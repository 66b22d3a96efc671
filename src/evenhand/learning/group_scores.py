"""For each of a site's groups, a linear model of who is in it, from the features alone.

It is the direction in the weights that moves that group's decisions most for the least change to
the others', so it is fitted to the rows near the threshold. A site starts from the federation's
model of the group where there is one, and departs from it as far as its own rows insist.
"""

from typing import NamedTuple

import numpy as np

from evenhand.dataset.holdings import Grouping, Rows
from evenhand.learning import reference_rules, site_fit
from evenhand.learning.pretrained import Pretrained
from evenhand.learning.site_rows import SiteRows

FIRST_VARIANCE = 0.003  # A feature moves the chance of being in a group by about 0.05.
_FIRST_VARIANCE_OF_A_CORRECTION = FIRST_VARIANCE / 50
LEAST_UNEXPLAINED = 0.02  # of a group's variation, where a feature gives the group away
_VARIANCE_STEPS = 3
_SOLVER_STEPS = 4
_FEWEST_ROWS = 3  # A smaller group has no model, and is left to the repair.
_MOST_GROUPS = 48  # the largest at a site. The search for prices grows with their square.
_MOST_LEVERAGE = 0.5


class GroupScore(NamedTuple):
    """At one site, for one group."""

    grouping: Grouping
    group: int
    borrowed: int | None  # its place among the federation's groups
    weights: np.ndarray  # by slot of the basis
    shared: np.ndarray  # by row, like the rest: the federation's model alone
    fitted: np.ndarray
    # Each row's score had that row been left out, which is how a new person's would behave.
    left_out: np.ndarray


def memberships(rows: Rows, fewest: int) -> list[tuple[Grouping, int]]:
    """The groups with that many rows in them and outside them. Of only two, the first will do."""
    found = []
    for grouping in rows.groupings:
        sizes = np.bincount(grouping.codes + 1, minlength=len(grouping.groups) + 1)[1:]
        groups = np.flatnonzero((sizes >= fewest) & (sizes.sum() - sizes >= fewest)).tolist()
        are_two = np.count_nonzero(sizes) == 2
        found += [(grouping, group) for group in (groups[:1] if are_two else groups)]
    return found


def group_scores(
    rows: SiteRows, closeness: np.ndarray, pretrained: Pretrained, positions: list[int]
) -> dict[int, list[GroupScore]]:
    """For the sites at these positions. `closeness` weighs each stacked row."""
    wanted = {at: _largest(memberships(rows.sites.rows[at], _FEWEST_ROWS)) for at in positions}
    scores: dict[int, list[GroupScore]] = {at: [] for at in positions}
    for turn in range(max(map(len, wanted.values()), default=0)):
        groups = {at: own[turn] for at, own in wanted.items() if turn < len(own)}
        for at, score in _one_group_a_site(rows, closeness, pretrained, groups).items():
            scores[at].append(score)
    return scores


def _largest(groups: list[tuple[Grouping, int]]) -> list[tuple[Grouping, int]]:
    if len(groups) <= _MOST_GROUPS:
        return groups
    return sorted(groups, key=lambda each: -(each[0].codes == each[1]).sum())[:_MOST_GROUPS]


def _one_group_a_site(
    rows: SiteRows,
    closeness: np.ndarray,
    pretrained: Pretrained,
    groups: dict[int, tuple[Grouping, int]],
) -> dict[int, GroupScore]:
    sites, basis = rows.sites, rows.basis
    places = {bucket: place for place, bucket in enumerate(pretrained.groups.tolist())}
    borrowed = {at: places.get(reference_rules.bucket(*group)) for at, group in groups.items()}
    member, weight = np.zeros((2, len(closeness)))
    anchor, leverage = np.zeros((len(sites), basis.slots)), np.zeros(len(sites))
    variances = np.full((len(sites), len(basis.kinds)), FIRST_VARIANCE)
    for at, (grouping, group) in groups.items():
        span = sites.spans[at]
        member[span], weight[span] = (
            grouping.codes == group,
            closeness[span] * (grouping.codes >= 0),
        )
        if (place := borrowed[at]) is not None:
            anchor[at, : basis.slots] = pretrained.group_weights[place]
            leverage[at] = pretrained.group_leverage[place]
            doubt = pretrained.group_doubts[place] if pretrained.group_doubts.size else 0
            variances[at] = max(_FIRST_VARIANCE_OF_A_CORRECTION, doubt * FIRST_VARIANCE)

    total = sites.sum_by_site(weight) + 1e-30

    def variation(values: np.ndarray) -> np.ndarray:
        mean = sites.sum_by_site(weight * values) / total
        by_site: np.ndarray = sites.sum_by_site(weight * values**2) / total - mean**2
        return by_site

    fitted = offset = rows.times(anchor)
    least, noise = LEAST_UNEXPLAINED * variation(member), sites.sum_by_site(weight**2) / total
    coordinates = None
    for _ in range(_VARIANCE_STEPS):
        dispersion = noise * np.maximum(variation(member - fitted), least) + 1e-12
        slopes = site_fit.least_squares(member, weight / dispersion[sites.site])
        prior = basis.prior(variances)
        found = site_fit.fit(rows, slopes, offset, prior, coordinates, _SOLVER_STEPS)
        coordinates, fitted, freedom = found.coordinates, found.predictions, found.freedom(prior)
        variances = basis.relearned(variances, coordinates, freedom)

    leverage += freedom[:, :-1].sum(axis=1) / total
    own_pull = np.minimum(weight * leverage[sites.site], _MOST_LEVERAGE)
    left_out = fitted - own_pull / (1 - own_pull) * (member - fitted)
    weights = anchor + basis.by_slot(found.coordinates)
    by_row = np.array([offset, fitted, left_out])
    return {
        at: GroupScore(*group, borrowed[at], weights[at], *by_row[:, sites.spans[at]])
        for at, group in groups.items()
    }
