"""Finding the pairs of columns that a sum of single terms gets wrong.

One sum gives, for every pair, a coarse table of the shared model's errors. A pair's evidence is the
log of the Bayes factor for a term over that table, once its rows and columns have had their say.
"""

from itertools import combinations

import numpy as np

from evenhand.encoding.features import CategoryFeature, ExtraTerm, Feature, Levels
from evenhand.models.basis import Kind, block_of
from evenhand.models.terms.pair import Pair
from evenhand.pretraining import messages
from evenhand.pretraining.shared_fit import SharedFit
from evenhand.pretraining.shared_fits import SharedFits

MOST_PAIRS = 12  # as many as a reviewer can read; further ones added nothing in the studies
_RUNS_OF_KNOTS = 6
_CATEGORY_LEVELS = 12
# The tables grow with the square of the columns, so only the strongest this many are paired.
_MOST_COLUMNS = 48
_MOST_CELL_VISITS = 1e8  # rows times pairs; a larger federation sums a sample of rows
_VARIANCES = np.geomspace(1e-4, 10, 24)[:, None]  # a pair's evidence is at the best of these
_FOR_THE_BEST_VARIANCE = 1.5  # what that choice gains by chance, with some to spare


def find(fits: SharedFits, most: int) -> tuple[ExtraTerm, ...]:
    levels = _candidate_levels(fits)
    if len(levels) < 2 or not most:
        return ()
    pairs = [Pair(*two, [levels[each] for each in two]) for two in combinations(levels, 2)]
    evidence = fits.evidence([_evidence_for_each(pairs, levels, fit) for fit in fits])
    best_first = np.argsort(-evidence, kind="stable")
    # The best of many tables looks good by chance. As in Benjamini and Hochberg's rule, the k-th
    # best of m must beat odds of m to k.
    needed = np.log(len(pairs) / np.arange(1, len(pairs) + 1)) + _FOR_THE_BEST_VARIANCE
    passing = np.flatnonzero(evidence[best_first] > needed).max(initial=-1) + 1
    chosen = (pairs[place].features for place in best_first[: min(passing, most)])
    return tuple(
        ExtraTerm("pair", (first.name, second.name), (levels[first], levels[second]))
        for first, second in chosen
    )


def _evidence_for_each(
    pairs: list[Pair], levels: dict[Feature, Levels], fit: SharedFit
) -> np.ndarray:
    stride = int(np.ceil(fit.rows * len(pairs) / _MOST_CELL_VISITS))
    names, of_columns = [feature.name for feature in levels], [*map(list, levels.values())]
    request = messages.AskPairCells(fit.described, fit.weights, names, of_columns, stride)
    cells = fit.sites.total(request, messages.PairCells)
    ends = np.cumsum([pair.slots for pair in pairs])[:-1]
    return np.array(
        list(map(_evidence, pairs, np.split(cells.errors, ends), np.split(cells.variances, ends)))
    )


def _candidate_levels(fits: SharedFits) -> dict[Feature, Levels]:
    """A monotone column is left out, since a pair could turn it round."""
    fit, weights, strengths = fits.commonest, [each.weights for each in fits], {}
    levels: dict[Feature, Levels] = {}
    for feature in fit.model.encoding.features:
        slots = slice(feature.start, feature.start + feature.slots)
        rows = fit.rows_by_slot[slots]
        if isinstance(feature, CategoryFeature):
            levels[feature] = _commonest(rows)
        elif not feature.monotone:
            runs = _even_runs(rows[:-1])
            levels[feature] = (*runs, runs[-1] + 1)
        strengths[feature] = sum(
            rows @ (own[slots] - rows @ own[slots] / fit.rows) ** 2 for own in weights
        )
    varied = [feature for feature in levels if max(levels[feature])]
    strongest = set(sorted(varied, key=lambda feature: -strengths[feature])[:_MOST_COLUMNS])
    return {feature: levels[feature] for feature in varied if feature in strongest}


def _commonest(rows: np.ndarray) -> Levels:
    """The rarest share the last level. To group them by their labels would overfit."""
    count = min(int(np.count_nonzero(rows)), _CATEGORY_LEVELS)
    own = np.sort(np.argsort(-rows, kind="stable")[: count - 1])
    levels = np.full(len(rows), count - 1)
    levels[own] = np.arange(count - 1)
    return tuple(levels.tolist())


def _even_runs(rows: np.ndarray) -> Levels:
    """Runs of knots with about as many rows. A knot with more than its share is a run alone."""
    if len(rows) <= _RUNS_OF_KNOTS:
        return tuple(range(len(rows)))
    rows = rows.round(3) + 1e-3  # so that the order of a sum cannot move a knot to another run
    for _ in range(_RUNS_OF_KNOTS):
        is_heavy = rows >= rows.sum() / _RUNS_OF_KNOTS
        rows = np.minimum(rows, rows[~is_heavy].sum() / max(_RUNS_OF_KNOTS - is_heavy.sum(), 1))
    middle = (np.cumsum(rows) - rows / 2) / rows.sum()
    _, runs = np.unique((middle * _RUNS_OF_KNOTS).astype(int), return_inverse=True)
    return tuple(runs.tolist())


def _evidence(pair: Pair, errors: np.ndarray, variances: np.ndarray) -> float:
    block, (height, width) = block_of(pair), pair.table_shape
    filled = np.flatnonzero(variances > 0)
    root = np.sqrt(variances[filled])[:, None]
    effects = root * (block.matrix * np.sqrt(block.spectra[Kind.PAIR]))[filled]
    margins = root * np.hstack([np.eye(height)[filled // width], np.eye(width)[filled % width]])
    ridge = 1e-3 * np.eye(height + width)  # The margins share their constant.
    effects -= margins @ np.linalg.solve(margins.T @ margins + ridge, margins.T @ effects)
    information, directions = np.linalg.eigh(effects.T @ effects)
    signal = (errors[filled] / root[:, 0] @ effects @ directions) ** 2
    known = _VARIANCES * np.maximum(information, 0)
    return float((_VARIANCES * signal / (1 + known) - np.log1p(known)).sum(axis=1).max() / 2)
