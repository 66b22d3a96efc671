"""`[privacy]`: how much of one person's rows may show in what leaves a site."""

from pydantic import Field

from evenhand.config.values import Table
from evenhand.limits import PRIVACY_FLOOR


class Privacy(Table):
    # For a whole run. Without it no noise is added.
    epsilon: float | None = Field(default=None, ge=1e-3, le=1e3, strict=True)
    delta: float = Field(default=1e-6, ge=1e-15, le=1e-2, strict=True)
    # The fewest rows, or units, of one site behind a category's name that leaves it.
    floor: int = Field(default=PRIVACY_FLOOR, ge=1, le=1_000_000, strict=True)
    # The most sites that may pool what they know, with the coordinator or not, while ε holds.
    colluding: int = Field(default=1, ge=1, strict=True)
