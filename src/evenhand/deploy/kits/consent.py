"""What a site has agreed to."""

from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import Field, StrictBool, field_validator

from evenhand.config import validated
from evenhand.config.federation import read_toml
from evenhand.config.plan import MethodName
from evenhand.config.values import Number, Table
from evenhand.errors import EvenhandError

CONSENT_FILE = "consent.toml"
CONSENT_TEMPLATE = """\
# What the coordinator may learn beyond what training needs. Any of:
#   "auc"              held-out AUC, with its interval
#   "recall"           held-out recall at the site's operating point, with its interval
#   "operating_point"  the share of held-out rows that are decided positive
#   "calibration"      the Brier score, and the calibration slope and intercept
#   "gaps"             the gap and its interval under each definition that the site has chosen
#   "tolerances"       with "gaps": each tolerance and its verdict
#   "sensitive"        with "gaps": the names of the sensitive columns, but not of their groups
#   "accuracy"         held-out accuracy and AUC, exact and with no interval
#   "verdict"          the site's worst verdict as one word
#   "totals"           the site's own contributions to sums, where too few sites would hide them
# With `classes`, the first four are of each class against the rest.
share = []

# The methods that the site takes part in; all of them if this is left out. Under fhn-paper the
# coordinator sees the site's trained weights.
# methods = ["fairfed", "fedavg-finish"]

# Whether a run may bound a gap among all sites' people together. That changes this site's model,
# and adds sums of its decisions by group, on training and held-out rows, which depend on its own
# constraint. true allows any bound, and false none. Left out, the site agrees only to the
# `federation_fairness` in its own federation.toml, or a looser one.
# federation_fairness = true

# The most epsilon for one run, and over all runs. With either, a run with no noise is refused.
# max_epsilon = 1.0
# total_epsilon = 4.0

# The fewest people behind a category's name that leaves, and behind each of the first five results
# above. It can only raise the run's own floor.
# floor = 20

# Whether each run waits until somebody at the site has run `evenhand deploy approve`.
# approve = true
"""

# A word never comes to cover more than it did, since sites have agreed to it as it was.
Item = Literal[
    "auc", "recall", "operating_point", "calibration", "gaps", "tolerances", "sensitive",
    "accuracy", "verdict", "totals",
]  # fmt: skip
_PARTS_OF_GAPS = ("tolerances", "sensitive")

_Epsilon = Annotated[Number, Field(gt=0)]


class Consent(Table):
    """The keys of consent.toml."""

    share: tuple[Item, ...] = ()
    methods: tuple[MethodName, ...] = get_args(MethodName)
    federation_fairness: StrictBool | None = None
    max_epsilon: _Epsilon | None = None
    total_epsilon: _Epsilon | None = None
    floor: Annotated[int, Field(strict=True, ge=1)] | None = None
    approve: StrictBool = False

    @field_validator("share")
    @classmethod
    def _check_parts(cls, share: tuple[Item, ...]) -> tuple[Item, ...]:
        for part in _PARTS_OF_GAPS:
            if part in share and "gaps" not in share:
                raise ValueError(f'"{part}" is shared only with "gaps". Add that, or remove it')
        return share

    @property
    def shares_totals(self) -> bool:
        return "totals" in self.share

    @property
    def shares_results(self) -> bool:
        return bool({*self.share} - {"totals"})


def read_consent(folder: Path) -> Consent:
    path = folder / CONSENT_FILE
    if not path.exists() or not path.stat().st_size:
        # The defaults would quietly drop the site's limits.
        raise EvenhandError(
            f"{path} is missing or empty, and a site takes part only on the terms that it sets "
            "there. Restore it, or write the one line `share = []`, which sets no limits."
        )
    return validated(Consent, read_toml(path), str(path))
