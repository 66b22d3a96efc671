"""Each decision's main reasons, for the models whose logit is a sum over features."""

import numpy as np
import polars as pl

# Enough to tell a person why, and few enough to read. Each takes three columns of the output.
_REASONS = 3
# Effects are in log-odds. One that rounds to 0 is not given as a reason.
_DECIMALS = 3


def reasons(
    names: list[str], values: list[pl.Series], effects: np.ndarray, positive: np.ndarray
) -> list[pl.Series]:
    """Columns that name, for each row, the features that push hardest toward its decision.

    `values` holds each feature's cells, and `effects`, as [row, feature], what each adds to the
    logit. Where fewer features push that way than there are reasons, the rest are blank.
    """
    # Columns of zeros make up the number in a model with fewer features than reasons.
    effects = np.pad(effects, ((0, 0), (0, _REASONS))).round(_DECIMALS)
    toward_decision = np.where(positive[:, None], effects, -effects)
    strongest = np.argsort(-toward_decision, axis=1, kind="stable")[:, :_REASONS]
    rows = np.arange(len(effects))
    all_cells = pl.concat([column.cast(pl.String) for column in values])  # feature after feature

    columns = []
    for rank, feature in enumerate(strongest.T, start=1):
        no_reason = pl.Series(toward_decision[rows, feature] <= 0)
        name_position = pl.Series(feature).set(no_reason, None)
        cell_position = pl.Series(feature * len(rows) + rows).set(no_reason, None)
        columns += [
            pl.Series(f"reason_{rank}", names).gather(name_position),
            all_cells.gather(cell_position).alias(f"value_{rank}"),
            pl.Series(f"effect_{rank}", effects[rows, feature]).set(no_reason, None),
        ]
    return columns
