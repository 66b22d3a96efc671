"""Counts every site's reference when training ends. Each column is binned once for all sites."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from evenhand.dataset.holdings import Rows
from evenhand.dataset.weights import relative
from evenhand.encoding.design import Design
from evenhand.encoding.lacking import with_every_feature
from evenhand.encoding.profile import read_feature
from evenhand.evidence.decisions import logits_of
from evenhand.federation.trained import TrainedFederation, TrainedSite
from evenhand.monitoring import bins
from evenhand.monitoring.reference import CALIBRATION_SUMS, Reference, unit_products
from evenhand.monitoring.residuals import residual_terms
from evenhand.monitoring.scored import log_odds, scored_codes


class _StackedRows:
    """One split of every site, end to end."""

    def __init__(self, by_site: Sequence[Rows]) -> None:
        self.sizes = np.array([len(rows) for rows in by_site])
        self.source = np.concatenate([rows.source for rows in by_site])
        self._site = np.repeat(np.arange(len(by_site)), self.sizes)
        self._weight = None
        if any(rows.weight is not None for rows in by_site):
            self._weight = np.concatenate([_weights(rows) for rows in by_site])
        self._others_in_unit = np.concatenate([_unit_rows(one) - _weights(one) for one in by_site])

    def count(self, row_bins: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        """[site, bin]: the rows, and `Reference.more_unit_rows`."""
        places, shape = self._site * size + row_bins, (len(self.sizes), size)
        rows = np.bincount(places, self._weight, shape[0] * size).reshape(shape)
        more = np.zeros(shape, np.float32)
        if self._others_in_unit.any():
            more[:] = np.bincount(places, self._others_in_unit, rows.size).reshape(shape)
        return rows.astype(np.uint32 if self._weight is None else np.float32), more


def site_references(trained: TrainedFederation, table: pl.DataFrame) -> dict[str, Reference]:
    encoding, design, sites = trained.encoding, trained.design, trained.sites
    training = _StackedRows([site.data.train for site in sites])
    counts, cuts = [], []
    table = with_every_feature(table, encoding)
    columns = zip(encoding.features, encoding.spans, encoding.columns(table), strict=True)
    for feature, span, column in columns:
        slots = design.index[training.source, span.start]
        cells = read_feature(feature, column.gather(training.source), slots)
        if cells.numbers is None:
            row_bins = slots - feature.start
        else:
            cuts.append(bins.cuts_by_site(cells.numbers, training.sizes))
            ranges = bins.ranges_of(cells.numbers, cuts[-1], training.sizes)
            row_bins = bins.number_bins(cells, ranges)
        counts.append(training.count(row_bins, bins.bin_count(feature)))

    # A model is surer of its training rows than of new ones, so scores are counted held out.
    held_out = _StackedRows([site.data.test for site in sites])
    logits = np.concatenate([logits_of(site.model, design, site.data.test) for site in sites])
    for odds in log_odds(logits):
        cuts.append(bins.cuts_by_site(odds, held_out.sizes))
        counts.append(held_out.count(bins.ranges_of(odds, cuts[-1], held_out.sizes), bins.RANGES))

    rows, more = (np.hstack(parts) for parts in zip(*counts, strict=True))
    all_cuts, has_units = np.stack(cuts, axis=1), np.abs(more).sum(axis=1) > 0
    return {
        site.data.name: Reference(
            encoding,
            rows=rows[position],
            more_unit_rows=more[position] if has_units[position] else None,
            cuts=all_cuts[position],
            groups=_group_counts(site.data.train),
            calibration=_calibration_sums(site, design),
        )
        for position, site in enumerate(sites)
    }


def _weights(rows: Rows) -> np.ndarray:
    return np.ones(len(rows)) if rows.weight is None else relative(rows.weight)


def _unit_rows(rows: Rows) -> np.ndarray:
    return unit_products(np.arange(len(rows)) if rows.unit is None else rows.unit, _weights(rows))


def _group_counts(rows: Rows) -> dict[str, dict[str, list[float]]]:
    amounts, counts = (_weights(rows), _unit_rows(rows)), {}
    for grouping in rows.groupings:
        for column in grouping.by_column() or [grouping]:
            keys = ("", *column.groups)
            sums = np.column_stack([np.bincount(column.codes + 1, x, len(keys)) for x in amounts])
            pairs = (sums.astype(np.int64) if rows.weight is None else sums).tolist()
            counts[column.name] = dict(zip(keys, pairs, strict=True))
    counts.pop("", None)  # A site with no sensitive column has one grouping with no name.
    return counts


def _calibration_sums(site: TrainedSite, design: Design) -> np.ndarray:
    codes = scored_codes(site.model.model.classes)
    if site.risk is None:
        return np.zeros(CALIBRATION_SUMS * len(codes))
    train, test = site.data.train, site.data.test
    logits = site.risk.logits(design.take(np.concatenate([train.source, test.source])))
    scored = zip(codes, log_odds(logits), strict=True)
    return np.concatenate([_sums_of_outcome(train, test, *one) for one in scored])


def _sums_of_outcome(train: Rows, test: Rows, code: int, logits: np.ndarray) -> np.ndarray:
    """Overfitting spreads risks apart, but keeps their mean. So only the slope is held out."""
    centre = logits.mean()
    intercept = residual_terms(np.concatenate([train.label, test.label]) == code, logits)
    slope = residual_terms(test.label == code, logits[len(train) :], centre)
    intercept *= np.concatenate([_weights(train), _weights(test)])[:, None]
    slope *= _weights(test)[:, None]
    return np.concatenate([intercept.sum(axis=0), slope.sum(axis=0), [centre]])
