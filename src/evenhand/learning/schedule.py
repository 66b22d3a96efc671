"""How long and how fast a method trains."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Schedule:
    """The `[training]` table, with a method's defaults filled in.

    Steps are scaled by the curvature, and the mitigations scale their own, so rates start at 1.
    """

    rounds: int = 30
    local_steps: int = 24
    batch_size: int | None = None  # None grows with the site
    learning_rate: float = 1.0
    hypernetwork_rate: float = 0.03
    multiplier_rate: float = 1.0
