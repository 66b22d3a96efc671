"""Whether decisions depend on the seed, and whether labels that need two columns are learned."""

from collections.abc import Callable, Iterable, Sequence
from itertools import combinations

import numpy as np
import polars as pl

from benchmarks import studies, systems
from benchmarks.studies import SEEDS, Settings
from benchmarks.systems import EVENHAND, LIGHTGBM_POOLED, Scored
from benchmarks.tables import print_table
from evenhand.evidence.decisions import decide
from evenhand.experiments import federations

# Each names its test rows, so the seed of training cannot change the split.
SPLITS: dict[str, Callable[[], Settings]] = {
    "ACS, 500 rows a state, constraints at 0.01": federations.acs,
    "Adult, constraints at 0.01": federations.adult,
    "Credit, no constraint": lambda: studies.credit(0),
}
KINDS = ("numbers", "categories")
_SITES, _TRAINING_ROWS, _TEST_ROWS = 4, 4_000, 4_000
_COLUMNS = 8  # of which the label depends on two
_CATEGORIES = np.array(list("abcdef"))


def run(
    splits: Iterable[str] = SPLITS, kinds: Iterable[str] = KINDS, seeds: Sequence[int] = SEEDS
) -> None:
    print_table(
        f"Held-out decisions that differ between two of {len(seeds)} seeds, on the same split",
        ("Data", "Mean", "Most"),
        (_change_row(split, seeds) for split in splits),
    )
    print_table(
        f"AUC where the label is an exclusive-or of two columns in {_COLUMNS}, {len(seeds)} seeds",
        ("Columns", EVENHAND, LIGHTGBM_POOLED),
        (_exclusive_or_row(kind, seeds) for kind in kinds),
    )


def changed_shares(settings: Settings, seeds: Sequence[int] = SEEDS) -> list[float]:
    """For each pair of seeds, the share of held-out decisions on which they disagree."""
    decisions = [_decisions(settings, seed) for seed in seeds]
    return [(one != other).mean() for one, other in combinations(decisions, 2)]


def exclusive_or(kind: str, seed: int) -> Settings:
    """No column says anything about the label by itself."""
    rng, rows = np.random.default_rng(seed), _TRAINING_ROWS + _TEST_ROWS
    if kind == "numbers":
        cells = rng.normal(size=(_COLUMNS, rows))
        is_high = cells > 0
    else:
        cells = rng.choice(_CATEGORIES, size=(_COLUMNS, rows))
        is_high = np.isin(cells, _CATEGORIES[::2])
    table = pl.DataFrame({f"x{position}": column for position, column in enumerate(cells)})
    table = table.with_columns(
        label=is_high[0] ^ is_high[1],
        group=rng.integers(2, size=rows),
        site=rng.integers(_SITES, size=rows),
    )
    keys = {"label": "label", "sensitive": ["group"], "site_column": "site"}
    return keys | {"data": table[:_TRAINING_ROWS], "test": table[_TRAINING_ROWS:]}


def _decisions(settings: Settings, seed: int) -> np.ndarray:
    trained = systems.trained(settings, seed)
    return np.concatenate(
        [
            decide(site.model, trained.design, site.data, site.data.test).decided
            for site in trained.sites
        ]
    )


def _change_row(split: str, seeds: Sequence[int]) -> tuple:
    shares = changed_shares(SPLITS[split](), seeds)
    return split, f"{np.mean(shares):.2%}", f"{max(shares):.2%}"


def _exclusive_or_row(kind: str, seeds: Sequence[int]) -> tuple:
    aucs = []
    for seed in seeds:
        settings = exclusive_or(kind, seed)
        ours = Scored.of(systems.trained(settings, seed))
        aucs.append([ours.auc(), systems.risk_peer(LIGHTGBM_POOLED, settings, seed).auc()])
    return kind.capitalize(), *np.mean(aucs, axis=0)
