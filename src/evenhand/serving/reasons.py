"""Each decision's main reasons, for the models whose logit is a sum of terms."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from evenhand.models.terms.base import MISSING_LABEL, NAME_SEPARATOR, Term

# Enough to tell a person why, and few enough to read. Each takes three columns of the output.
_REASONS = 3
# Effects are in log-odds. One that rounds to 0 is not given as a reason.
_DECIMALS = 3


def term_values(term: Term, cells: Mapping[str, pl.Series]) -> pl.Series:
    """Each row's cells in the columns that a term reads, joined as those columns' names are."""
    columns = [cells[feature.name] for feature in term.features]
    if len(columns) == 1:
        return columns[0]
    as_text = (
        column.cast(pl.String).fill_null("").replace("", MISSING_LABEL) for column in columns
    )
    return pl.select(pl.concat_str(as_text, separator=NAME_SEPARATOR)).to_series()


def reasons(
    names: list[str], values: list[pl.Series], effects: np.ndarray, positive: np.ndarray
) -> list[pl.Series]:
    """Columns that name, for each row, the terms that push hardest toward its decision.

    `values` holds each term's cells, and `effects`, as [row, term], what each adds to the
    logit. Where fewer terms push that way than there are reasons, the rest are blank.
    """
    # Columns of zeros make up the number in a model with fewer terms than reasons.
    effects = np.pad(effects, ((0, 0), (0, _REASONS))).round(_DECIMALS)
    toward_decision = np.where(positive[:, None], effects, -effects)
    strongest = np.argsort(-toward_decision, axis=1, kind="stable")[:, :_REASONS]
    rows = np.arange(len(effects))
    all_cells = pl.concat([column.cast(pl.String) for column in values])  # term after term

    columns = []
    for rank, term in enumerate(strongest.T, start=1):
        no_reason = pl.Series(toward_decision[rows, term] <= 0)
        name_position = pl.Series(term).set(no_reason, None)
        cell_position = pl.Series(term * len(rows) + rows).set(no_reason, None)
        columns += [
            pl.Series(f"reason_{rank}", names).gather(name_position),
            all_cells.gather(cell_position).alias(f"value_{rank}"),
            pl.Series(f"effect_{rank}", effects[rows, term]).set(no_reason, None),
        ]
    return columns
