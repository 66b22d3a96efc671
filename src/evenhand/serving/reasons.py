"""Each decision's main reasons, for the models whose logit is a sum of terms."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from evenhand.encoding.design import Design
from evenhand.models.terms.base import MISSING_LABEL, NAME_SEPARATOR, Term
from evenhand.serving.input_counts import SiteRows
from evenhand.serving.site_model import SiteModel

# Enough to tell a person why, and few enough to read. Each takes three columns of the output.
_REASONS = 3
# Effects are in log-odds. One that rounds to 0 is not given as a reason.
_DECIMALS = 3
_SCALED_DIGITS = 10
# What the reasons call a model's adjustment by group.
_GROUP = "(group)"


def decision_reasons(
    model: SiteModel,
    cells: Mapping[str, pl.Series],
    design: Design,
    parts: Sequence[SiteRows],
    positive: np.ndarray,
) -> list[pl.Series]:
    """`cells` holds each feature's column as it is to be shown."""
    terms = model.fitted.model.terms  # Sites with one encoding have the same ones.
    names = [*(term.name for term in terms), _GROUP]
    effects = np.zeros((len(positive), len(names)))
    group_names = np.full(len(positive), "", object)
    for part in parts:
        effects[part.rows] = part.model.effects(design.take(part.rows), part.groups)
        if part.groups is not None:
            # An unknown group is -1, which picks the last entry.
            known = np.array([*part.model.fitted.groups, ""], object)
            group_names[part.rows] = known[part.groups]
    values = [term_values(term, cells) for term in terms]
    values.append(pl.Series(_GROUP, group_names.tolist(), pl.String))
    return reasons(names, values, effects, positive)


def shown_values(written: pl.Series, mapped: pl.Series, is_mapped: np.ndarray | None) -> pl.Series:
    """A reason has the agreed name, so a cell that was mapped shows the agreed units and codes."""
    if is_mapped is None:
        return written
    if mapped.dtype.is_float():
        mapped = mapped.round_sig_figs(_SCALED_DIGITS)
    as_text = mapped.cast(pl.String).str.replace(r"^(-?\d+)\.0$", "${1}")
    return as_text.zip_with(pl.Series(is_mapped), written.cast(pl.String))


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
