"""How the federation's bounds stand once every site has its model."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SharedBound:
    """One definition under `federation_fairness`, on all sites' training rows together.

    Its fields are plain JSON values, so `asdict` puts it in a message or a file.
    """

    definition: str
    tolerance: float
    gap: float | None  # from the last sum; None where no two groups have the rate
    holds: bool  # False too where the gap is undefined
    # It does not hold, and it would have if sites had given up their own constraints.
    is_blocked: bool = False
    # How far privacy noise may have put `gap` from the true one.
    allowance: float = 0.0
    is_after_join: bool = False  # `gap` is then over the earlier sites and the newcomers
    gap_before_join: float | None = None
