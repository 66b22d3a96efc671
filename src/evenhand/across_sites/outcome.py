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
    # Under an ε: how far past the tolerance the noise may leave the gap, with 95% confidence, if
    # every site kept to its quota. It is 1 where the noise hid a group, so nothing is promised.
    allowance: float = 0.0
    is_after_join: bool = False  # `gap` is then over the earlier sites and the newcomers
    gap_before_join: float | None = None
    # Under an ε, in a deployment or after a join: why `gap` is None although it may be defined.
    # `holds` is then False, and means "not known". At a site, `is_blocked` is about its own quota.
    why_unmeasured: str = ""
