"""All that sites compute from their rows for others, before noise.

Adding or removing one person moves each of these vectors by at most `PERSON` steps in length,
whatever the request. A person is a row, or a `unit`. Differential privacy rests on that, so keep it
true: no site's intercept, mean or count may enter a person's term, unless the bound covers what
that person does to all the others' terms, as that of `_levels` does.
"""

import numpy as np
from scipy import sparse

from evenhand.dataset.holdings import Holdings
from evenhand.encoding.features import CategoryFeature
from evenhand.fairness.definitions import ACCURACY, Rate
from evenhand.learning.site_fit import closeness, sigmoid
from evenhand.privacy.accountant import NoisyRequest, Unaccounted
from evenhand.privacy.noise import PERSON
from evenhand.private_fit import messages
from evenhand.private_fit.columns import (
    GROUP_BUCKETS,
    TAGGED_GROUPINGS,
    TAGS_IN_A_GROUPING,
    SharedColumns,
    in_buckets,
)
from evenhand.private_fit.host_rows import HostRows, places_among
from evenhand.tables import cells

# Terms are cut to multiples of this, so that floating point adds them exactly.
_FINEST = 2.0**-22
# For the few operations that are left, whose error is far less at any size that Evenhand takes.
_FLOAT_MARGIN = 0.995
_LARGEST = 1e100  # of a number in a request, so that no square overflows

MEAN_OF_ABSOLUTE = np.sqrt(2 / np.pi)  # of a standard normal number
# A person moves |Σ u| by up to 1, and √(1 + Σ u²) by up to √2 − 1.
SCATTER_REACH = 1 + MEAN_OF_ABSOLUTE * (np.sqrt(2) - 1)
# For all rows, and for each label. A row is in the first and in one of the others.
STRATUM_EMPHASIS = np.array([0.8, 0.6, 0.6])


class BoundedSums:
    """Over the training rows of all the sites that one host holds."""

    def __init__(self, holdings: Holdings) -> None:
        self._rows = HostRows(holdings)
        self._person = self._rows.person
        self._share_of_person = self._rows.share_of_person

    def exact(self, request: NoisyRequest) -> np.ndarray:
        """In whole steps."""
        if not all((np.abs(array) < _LARGEST).all() for array in request.arrays().values()):
            raise Unaccounted("The request holds a number that is too large.")
        match request:
            case messages.AskNoisyCounts():
                parts, emphasis = self._counts(request), request.emphasis
            case messages.AskNoisyGradient():
                parts, emphasis = self._gradients(request), request.emphasis
            case messages.AskNoisyScores():
                parts, emphasis = self._scores(request), np.ones(len(request.groups))
            case messages.AskNoisyScatter():
                parts, emphasis = self._scatter(request), np.ones(len(request.groups))
            case messages.AskNoisyGroups():
                parts, emphasis = [self._tags()], np.ones(1)
            case messages.AskNoisyLevels():
                parts, emphasis = self._levels(request), np.ones(len(request.groupings))
            case _:
                raise Unaccounted(f"No bound is known for {type(request).__name__}.")
        # A person moves each part by at most 1, and the squares of the scales add up to 1.
        scaled = [part * scale for part, scale in zip(parts, unit_length(emphasis), strict=True)]
        joined = np.concatenate(scaled)
        steps: np.ndarray = np.rint(joined * steps_in_a_person(len(joined))).astype(np.int64)
        return steps

    def _counts(self, request: messages.AskNoisyCounts) -> list[np.ndarray]:
        rows, parts = self._rows, []
        grids = np.split(request.edges, np.cumsum(request.lengths, dtype=int))
        for key, edges in zip(request.numbers, grids, strict=False):
            column, inner_edges = rows.column(key), np.sort(edges[1:-1])
            numbers, bins = cells.numbers(column), len(inner_edges) + 1
            cell = np.searchsorted(inner_edges, numbers, side="right")
            cell[np.isnan(numbers)] = bins + 1
            cell[cells.unreadable(column)] = bins
            parts.append(self._people_in(cell, rows.has(key), bins + 2))
        for key, names in request.categories.items():
            feature = CategoryFeature(key, 0, tuple(names))
            ((cell, _),) = feature.encode(in_buckets(rows.column(key), request.buckets.get(key, 0)))
            parts.append(self._people_in(cell, rows.has(key), feature.slots))
        if request.with_groups:
            # Shared out by the row's own groups, so that no other row has a say.
            share = 1 / np.maximum((rows.groups >= 0).sum(axis=1), 1)
            by_grouping = (
                self._people_in(np.maximum(buckets, 0), share * (buckets >= 0), GROUP_BUCKETS)
                for buckets in rows.groups.T
            )
            parts.append(sum(by_grouping, np.zeros(GROUP_BUCKETS)))
        return parts

    def _gradients(self, request: messages.AskNoisyGradient) -> list[np.ndarray]:
        """Of the log loss, and then of a regression of each group, near the threshold."""
        columns = SharedColumns.from_json(request.columns)
        matrix, slots = self._rows.matrix(columns), [f.slots for f in columns.encoding.features]
        logits, *scores = self._predictions(request)
        errors = [sigmoid(logits) - self._rows.label]
        for bucket, score in zip(request.groups, scores, strict=True):
            counted, member = self._rows.membership(bucket)
            errors.append(4 * closeness(logits) * counted * np.clip(score - member, -1, 1))
        return [
            self._clipped(matrix, own, axes, [*slots, 1])
            for own, axes in zip(errors, request.axes, strict=True)
        ]

    def _clipped(
        self, matrix: sparse.csr_array, errors: np.ndarray, blocks: np.ndarray, slots: list[int]
    ) -> np.ndarray:
        """Each person's gradient along the axes is scaled down until its length is at most 1."""
        ends = np.cumsum(np.square(slots))[:-1]
        axes = [
            b.reshape(side, side) for b, side in zip(np.split(blocks, ends), slots, strict=True)
        ]
        # By the triangle inequality, within a feature and over a person's rows.
        of_slots = np.concatenate([np.linalg.norm(own, axis=1) for own in axes])
        feature = np.repeat(np.arange(len(slots)), slots)
        by_feature = abs(matrix) @ sparse.csr_array((of_slots, (np.arange(len(feature)), feature)))
        lengths = np.abs(errors) * np.sqrt(by_feature.power(2).sum(axis=1))
        scale = 1 / np.maximum(np.bincount(self._person, lengths), 1)[self._person]

        entries = matrix.data * np.repeat(errors * scale, np.diff(matrix.indptr))
        by_slot = np.split(_exact_sums(matrix.indices, entries, len(feature)), np.cumsum(slots))
        return np.concatenate([own @ block for own, block in zip(by_slot, axes, strict=False)])

    def _scores(self, request: messages.AskNoisyScores) -> list[np.ndarray]:
        """By group: [is in it, label, bin of the logit, bin of the score]."""
        (logits, *scores), parts = self._predictions(request), []
        for bucket, score, edges in zip(request.groups, scores, request.score_edges, strict=True):
            counted, member = self._rows.membership(bucket)
            bins = [np.searchsorted(np.sort(request.logit_edges), logits)]
            bins.append(np.searchsorted(np.sort(edges), score))
            shape = (2, 2, len(request.logit_edges) + 1, len(edges) + 1)
            cell = np.ravel_multi_index((member, self._rows.label, *bins), shape)
            parts.append(self._people_in(cell, counted, int(np.prod(shape))))
        return parts

    def _scatter(self, request: messages.AskNoisyScatter) -> list[np.ndarray]:
        """By group and stratum: over sites, |Σ u| less what chance would make it."""
        rows, (logits, *scores), parts = self._rows, self._predictions(request), []
        site_of_person = np.zeros(self._person.max() + 1, int)
        site_of_person[self._person] = rows.site
        strata = np.array([np.ones(len(logits), bool), ~rows.label, rows.label])
        for place, bucket in enumerate(request.groups):
            counted, member = rows.membership(bucket)
            flagged = logits + request.prices[place] * scores[place] > request.thresholds[place]
            by_row = request.influence[place][:, member * 1, flagged * 1].clip(-1, 1)
            excess = []
            for pull in by_row * strata * counted * self._share_of_person:
                by_person = np.bincount(self._person, pull)
                total = _exact_sums(site_of_person, by_person, 0)
                by_chance = np.sqrt(1 + _exact_sums(site_of_person, by_person**2, 0)) - 1
                excess.append((np.abs(total) - MEAN_OF_ABSOLUTE * by_chance).sum())
            parts.append(np.array(excess) * STRATUM_EMPHASIS / SCATTER_REACH)
        return parts

    def _tags(self) -> np.ndarray:
        """People by tag. A row is shared out among its own groups."""
        tags, size = self._rows.tags, TAGGED_GROUPINGS * TAGS_IN_A_GROUPING
        share = 1 / np.maximum((tags >= 0).sum(axis=1), 1)
        by_grouping = (self._people_in(np.maximum(t, 0), share * (t >= 0), size) for t in tags.T)
        return sum(by_grouping, np.zeros(size))

    def _levels(self, request: messages.AskNoisyLevels) -> list[np.ndarray]:
        """By grouping: [rate, group, (hits, misses)]."""
        parts = []
        for tags in request.groupings:
            by_rate = [self.at_sites(request, tags, rate) for rate in request.rates]
            split = [np.c_[h.sum(axis=0), (people - h).sum(axis=0)] for people, h in by_rate]
            parts.append(np.ravel(split) / levels_reach(request.rates))
        return parts

    def at_sites(
        self, request: messages.AskNoisyLevels, tags: list[int], rate: Rate
    ) -> tuple[np.ndarray, np.ndarray]:
        """(sites, groups): people, and their hits were all of a site's groups to share its rate.

        Accuracy is left to each group, since no site can raise a group's to another's.
        """
        rows, columns = self._rows, SharedColumns.from_json(request.columns)
        counted, hit = rows.levels(columns, request.weights, request.spread[0], rate)
        place, shape = places_among(tags, rows.tags), (rows.site.max() + 1, len(tags))
        cell, size = rows.site * len(tags) + np.maximum(place, 0), int(np.prod(shape))
        people, hits = (
            self._people_in(cell, each * counted * (place >= 0), size).reshape(shape)
            for each in (1, hit)
        )
        if rate == ACCURACY:
            return people, hits
        level = hits.sum(axis=1) / np.maximum(people.sum(axis=1), _FINEST)
        return people, people * level[:, None]

    def _predictions(self, request: messages.AboutShared) -> np.ndarray:
        matrix = self._rows.matrix(SharedColumns.from_json(request.columns))
        by_model: np.ndarray = (matrix @ request.weights.T).T
        return by_model

    def _people_in(self, cell: np.ndarray, counted: np.ndarray, size: int) -> np.ndarray:
        """A person's rows add up to at most 1."""
        return _exact_sums(cell, counted * self._share_of_person, size)


def levels_reach(rates: list[Rate]) -> float:
    """The most that a person moves the hits and misses of these rates, in one grouping.

    At a site whose rate is r, and whose groups have the shares p, a row of group k that is x of a
    hit moves the hits by (x − r) p + r eₖ and the misses by (r − x) p + (1 − r) eₖ, for each unit
    of its weight. That has a squared length that is convex in x, in r and in p, and at most 3 at
    the corners.
    """
    by_label = (sum((label, True) in rate.denominator for rate in rates) for label in (0, 1))
    return float(np.sqrt(3 * max(*by_label, 1)))


def steps_in_a_person(numbers: int) -> float:
    """In a sum of that length. Rounding can move each of its numbers by up to 1 more."""
    return float(max(_FLOAT_MARGIN * PERSON - np.sqrt(numbers), 0))


def unit_length(emphasis: np.ndarray) -> np.ndarray:
    scales: np.ndarray = emphasis / max(float(np.linalg.norm(emphasis)), 1e-100)
    return scales


def _exact_sums(cell: np.ndarray, terms: np.ndarray, size: int) -> np.ndarray:
    """Cutting a term toward 0 never lengthens it. One that is no number counts for nothing."""
    return np.bincount(cell, np.trunc(np.nan_to_num(terms) / _FINEST), size) * _FINEST
