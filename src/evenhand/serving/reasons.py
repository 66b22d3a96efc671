"""Each decision's main reasons, for the models whose logit is a sum over features."""

import numpy as np
import polars as pl

_REASONS = 3
_DECIMALS = 3


def reasons(
    names: list[str], causes: list[pl.Series], effects: np.ndarray, positive: np.ndarray
) -> list[pl.Series]:
    """Columns that name, for each row, the causes that push hardest toward its decision.

    `causes` holds the row's cells and `effects` what each adds to its logit. Where fewer causes
    push that way than there are columns, the rest are blank.
    """
    padded = np.pad(effects, ((0, 0), (0, _REASONS))).round(_DECIMALS)
    push = np.where(positive[:, None], padded, -padded)
    ranked = np.argsort(-push, axis=1, kind="stable")[:, :_REASONS]
    rows = np.arange(len(effects))
    cells = pl.concat([column.cast(pl.String) for column in causes])
    columns = []
    for rank, cause in enumerate(ranked.T, 1):
        blank = pl.Series(push[rows, cause] <= 0)
        columns += [
            pl.Series(names).gather(pl.Series(cause).set(blank, None)).alias(f"reason_{rank}"),
            cells.gather(pl.Series(cause * len(rows) + rows).set(blank, None)).alias(
                f"value_{rank}"
            ),
            pl.Series(f"effect_{rank}", padded[rows, cause]).set(blank, None),
        ]
    return columns
