"""The sites' side of pretraining: sums over the rows that one host holds."""

from collections.abc import Callable
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from evenhand.encoding.features import Encoding
from evenhand.encoding.lacking import lacked_features
from evenhand.encoding.stacked import StackedSites
from evenhand.errors import EvenhandError
from evenhand.learning import reference_rules, risk, site_fit
from evenhand.learning.adaptation import site_shifts
from evenhand.learning.group_scores import memberships
from evenhand.learning.site_rows import SiteRows, as_matrix, mass_matrix
from evenhand.models.basis import moved
from evenhand.models.losses import LogLoss
from evenhand.models.model import Model
from evenhand.models.terms.pair import nearest_slot
from evenhand.pretraining import head, messages
from evenhand.pretraining.curvature import among_core
from evenhand.pretraining.direction import AskDirection, Voter
from evenhand.protocol.messages import Message
from evenhand.runtime.threads import side_by_side


class Summer:
    """Answers the requests about one encoding."""

    def __init__(self, sites: StackedSites, encoding: Encoding) -> None:
        self.encoding, self._sites, self._model = encoding, sites, Model(encoding)
        design = self._model.design(sites.stacked_design())
        self._matrix = as_matrix(design, self._model.slots + 1)
        self._mass = mass_matrix(self._matrix, self._model.terms)
        self._label = sites.label.astype(float)
        self._lacked = lacked_features(sites.sites, encoding)
        # For each logit: each site's difference, in units of the prior.
        self._for_probes: dict[int, np.ndarray] = {}

    @property
    def voter(self) -> Voter:
        return Voter(self._sites, self._matrix)

    def handle(self, request: messages.AboutModel) -> Message:
        answers: dict[type, Callable[[Any], Message]] = {
            messages.AskSlotCounts: self._slot_counts,
            AskDirection: lambda asked: self.voter.direction(asked),
            messages.AskOverlap: self._overlap,
            messages.AskGradient: self._gradient,
            messages.AskCurvature: self._curvature,
            messages.AskPairCells: self._pair_cells,
            messages.AskDifferences: self._differences,
            head.AskCoverage: self._coverage,
            head.AskProbe: self._probe,
            messages.AskGroups: self._groups,
            messages.AskGroupMoments: self._group_moments,
            messages.AskReferenceGaps: self._reference_gaps,
        }
        return answers[type(request)](request)

    def _slot_counts(self, _: messages.AskSlotCounts) -> messages.SlotCounts:
        by_slot = np.ones(len(self._label)) @ self._mass
        return messages.SlotCounts(by_slot, self._label.sum(keepdims=True))

    def _gradient(self, request: messages.AskGradient) -> messages.Gradient:
        logits, intercepts = self._logits(request)
        weighed = self._sites.weighed
        loss = weighed(LogLoss().value(logits, self._label)).sum() + intercepts @ intercepts / 2
        errors = weighed(site_fit.sigmoid(logits) - self._label)
        return messages.Gradient(np.array([loss]), errors @ self._matrix)

    def _curvature(self, request: messages.AskCurvature) -> messages.Curvature:
        weight = self._closeness(self._logits(request)[0])
        core = self._core(request, weight)
        mass = weight @ self._mass
        if request.stride > 1:
            # A rare slot may have no row in the sample, and must not then seem free to fly.
            missed = weight * (1 - request.stride * self._sampled(request.stride))
            core += np.diag(np.maximum(missed @ self._mass, 0)[request.core])
        return messages.Curvature(core[np.triu_indices(len(core))], mass, weight @ self._matrix)

    def _pair_cells(self, request: messages.AskPairCells) -> messages.PairCells:
        sampled = self._sampled(request.stride)
        logits = self._logits(request)[0]
        errors = self._sites.weighed(self._label - site_fit.sigmoid(logits))[sampled]
        # With the squared errors in it, one unlikely label in a small cell is no discovery.
        variances = (self._closeness(logits)[sampled] + errors**2) / 2
        design = self._sites.stacked_design().take(sampled)
        features = {feature.name: feature for feature in self.encoding.features}
        columns = []
        for name, levels in zip(request.columns, request.levels, strict=True):
            part = self.encoding.part(design, features[name])
            level = np.array(levels)[nearest_slot(features[name], part)]
            # The rows of a site that lacks the column get one more level, which is then cut off.
            columns.append(
                (np.where(part.value.any(axis=1), level, max(levels) + 1), max(levels) + 2)
            )

        def table(two: tuple[tuple[np.ndarray, int], ...]) -> list[np.ndarray]:
            (first, height), (second, width) = two
            cell = first * width + second
            sums = (np.bincount(cell, each, height * width) for each in (errors, variances))
            return [each.reshape(height, width)[:-1, :-1].ravel() for each in sums]

        tables = side_by_side(table, list(combinations(columns, 2)))
        return messages.PairCells(*np.hstack(tables, dtype=float))

    def _overlap(self, request: messages.AskOverlap) -> messages.Overlap:
        weight = self._sites.sum_by_site(self._closeness(self._logits(request)[0]))
        has = self._model.has_terms(self._lacked)
        return messages.Overlap((has.T * weight) @ has, has.sum(axis=0))

    def _differences(self, request: messages.AskDifferences) -> messages.Differences:
        """The score and Fisher information of the likelihood of `site_variances`."""
        found, prior = self._own_fits(request)
        # The shared weights have already taken a site's own share of its difference.
        left = np.maximum(1 - np.outer(self._sites.sizes / request.rows, request.freedom), 1 / 2)
        by_chance = left * found.freedom(prior) / prior
        spectra = self._rows.basis.site_spectra
        score = spectra @ ((found.coordinates / prior) ** 2 - by_chance).sum(axis=0)
        return messages.Differences(score, spectra.power(2) @ (by_chance**2).sum(axis=0))

    def _coverage(self, request: head.AskCoverage) -> head.Coverage:
        found, prior = self._own_fits(request)
        self._for_probes[request.of_class] = found.coordinates / np.sqrt(prior)
        freedom = found.freedom(prior)
        return head.Coverage(freedom.sum(axis=0), (freedom**2).sum(axis=0))

    def _probe(self, request: head.AskProbe) -> head.Probe:
        if not self._for_probes:
            raise EvenhandError("The coordinator sent AskProbe before AskCoverage.")
        differences = np.hstack([own for _, own in sorted(self._for_probes.items())])
        return head.probe(differences[:, request.common], request.direction)

    def _own_fits(self, request: messages.AboutOwnFits) -> tuple[site_fit.SiteFit, np.ndarray]:
        """With the prior that they were fitted under."""
        rows, prior = self._rows, risk.prior(self._rows, request.site_variances)
        logits = self._before_intercepts(request)
        shifts = site_shifts(self._sites, self._model, request.patterns, request.shifts)
        if shifts is not None:
            nothing = np.zeros((len(shifts), *self._model.weights_shape))
            logits += rows.logits(moved(nothing, shifts))
        return site_fit.fit(rows, site_fit.logistic(self._sites), logits, prior), prior

    def _groups(self, _: messages.AskGroups) -> messages.GroupHashes:
        sites = np.zeros(reference_rules.BUCKETS, np.int64)
        for bucket, by_site in self._members.items():
            sites[bucket] = len(by_site)
        return messages.GroupHashes(sites)

    def _group_moments(self, request: messages.AskGroupMoments) -> messages.GroupMoments:
        logits, _ = self._logits(request)
        every_weight = self._closeness(logits)
        counts_as = request.stride * self._sampled(request.stride)
        weight = every_weight * counts_as
        with_group = np.zeros((len(request.groups), self._matrix.shape[1]))
        by_group = np.zeros((len(request.groups), 2))
        for place, bucket in enumerate(request.groups.tolist()):
            counted, member = self._membership(bucket)
            centred = counted * self._centred(member, weight * counted)
            with_group[place] = weight * centred @ self._matrix
            by_group[place] = weight @ counted, weight @ centred**2
        core = self._core(request, every_weight)
        sums = logits.sum(), logits @ logits, weight.sum(), every_weight @ weight * request.stride
        overall = np.array([len(logits), *sums])
        return messages.GroupMoments(
            core[np.triu_indices(len(core))], with_group, by_group, overall
        )

    def _reference_gaps(self, request: messages.AskReferenceGaps) -> messages.ReferenceGaps:
        sites, (logits, _) = self._sites, self._logits(request)
        sums = []
        for bucket, weights, scales in zip(
            request.groups.tolist(), request.group_weights, request.scales, strict=True
        ):
            counted, member = self._membership(bucket)
            score = self._rows.times(np.tile(weights, (len(sites), 1)))
            score = self._centred(score, np.ones(len(score)))
            rows = sites.site[counted], member[counted], sites.label[counted]
            priced = (
                reference_rules.scores(logits, score, scales, price)[counted]
                for price in reference_rules.PRICES
            )
            sums.append([reference_rules.gap_sums(each, *rows) for each in priced])
        return messages.ReferenceGaps(np.array(sums))

    def _logits(self, request: messages.AboutWeights) -> tuple[np.ndarray, np.ndarray]:
        return site_fit.with_intercepts(self._sites, self._before_intercepts(request))

    def _before_intercepts(self, request: messages.AboutWeights) -> np.ndarray:
        logits: np.ndarray = self._matrix @ request.weights
        return logits

    def _closeness(self, logits: np.ndarray) -> np.ndarray:
        return self._sites.weighed(site_fit.closeness(logits))

    def _core(self, request: messages.AskCurvature, weight: np.ndarray) -> np.ndarray:
        rows = np.flatnonzero(self._sampled(request.stride))
        site = self._sites.site[rows]
        return among_core(self._matrix, request.core, rows, weight[rows] * request.stride, site)

    def _sampled(self, stride: int) -> np.ndarray:
        """One row in `stride`. Each site starts at a place of its own, as some have fewer."""
        sites = self._sites
        first = (sites.random_keys % np.uint64(stride)).astype(int) - sites.starts
        sampled: np.ndarray = (np.arange(len(sites.site)) + first[sites.site]) % stride == 0
        return sampled

    def _centred(self, values: np.ndarray, weight: np.ndarray) -> np.ndarray:
        sites = self._sites
        means = sites.sum_by_site(weight * values) / np.maximum(sites.sum_by_site(weight), 1e-300)
        centred: np.ndarray = values - means[sites.site]
        return centred

    def _membership(self, bucket: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows that are known to be in this group or outside it, and those that are in it."""
        counted, member = np.zeros((2, len(self._label)), bool)
        for position, (codes, group) in self._members.get(bucket, {}).items():
            span = self._sites.spans[position]
            counted[span], member[span] = codes >= 0, codes == group
        return counted, member

    @cached_property
    def _members(self) -> dict[int, dict[int, tuple[np.ndarray, int]]]:
        """By bucket and site: the codes of the grouping, and the group's own."""
        found: dict[int, dict[int, tuple[np.ndarray, int]]] = {}
        for position, rows in enumerate(self._sites.rows):
            for grouping, group in memberships(rows, reference_rules.FEWEST_ROWS):
                bucket = reference_rules.bucket(grouping, group)
                found.setdefault(bucket, {})[position] = grouping.codes, group
        return found

    @cached_property
    def _rows(self) -> SiteRows:
        return SiteRows(self._sites, self._model)
