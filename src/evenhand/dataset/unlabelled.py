"""Which of a site's unlabelled rows steer its model, and which are kept to judge it."""

import numpy as np
import polars as pl

from evenhand.config import SiteSettings
from evenhand.dataset import splits
from evenhand.dataset.holdings import Rows, Unlabelled
from evenhand.fairness.definitions import DEFINITIONS

# To be shown, a gap needs a margin of 1.96 se(judging) + z √(se(steering)² + se(judging)²). For any
# usual z, that is least with about a third of the rows steering.
_STEERING_SHARE = 1 / 3
# Labelled rows are taken to be repeated once this much more of them have a twin than chance gives.
_MORE_TWINS_THAN_CHANCE = 0.1

REPEATED = "unlabelled, but the same as a labelled row"
NO_USE = (
    "`unlabelled` is not used. Rows with no outcome can only steer and judge "
    + " and ".join(name for name, each in DEFINITIONS.items() if not each.needs_label)
    + ", and this site has no such constraint."
)


def can_use_unlabelled(settings: SiteSettings) -> bool:
    return any(not DEFINITIONS[name].needs_label for name in settings.fairness)


def split_unlabelled(
    rows: Rows, train: Rows, unseen: Rows, generator: np.random.Generator
) -> Unlabelled:
    steers = splits.random_rows(_STEERING_SHARE, np.zeros(len(rows)), rows.unit, generator)
    return split_at(rows, steers, train, unseen)


def split_at(rows: Rows, steers: np.ndarray, train: Rows, unseen: Rows) -> Unlabelled:
    """A person who also has labelled rows stays on their side: `train`, or `unseen` by training."""
    if rows.unit is not None and train.unit is not None and unseen.unit is not None:
        steers = (steers | np.isin(rows.unit, train.unit)) & ~np.isin(rows.unit, unseen.unit)
    return Unlabelled(steering=rows.take(steers), judging=rows.take(~steers))


def repeated_rows(labelled: pl.DataFrame, unlabelled: pl.DataFrame, *, is_sure: bool) -> np.ndarray:
    """Marks an unlabelled copy of each labelled row, if the second table seems to hold the first.

    A list of all applicants includes those with an outcome, who must not judge what they trained.
    With few columns, different people are often alike too, and leaving those out would skew the
    rest. So the twins within the unlabelled rows show how many chance gives.
    """
    ours, theirs = unlabelled.hash_rows(), labelled.hash_rows()
    by_chance = ours.is_duplicated().to_numpy().mean()
    found = theirs.is_in(ours.implode()).to_numpy().mean()
    if not is_sure and found < by_chance + _MORE_TWINS_THAN_CHANCE:
        return np.zeros(len(ours), bool)

    def numbered(hashes: pl.Series) -> pl.Series:
        copy = pl.int_range(pl.len()).over("row").alias("copy")
        return hashes.alias("row").to_frame().with_columns(copy).hash_rows()

    return numbered(ours).is_in(numbered(theirs).implode()).to_numpy()
