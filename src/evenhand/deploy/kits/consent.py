"""What a site has agreed to, and the results that it lets the coordinator see."""

from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import Field, StrictBool

from evenhand.config import validated
from evenhand.config.federation import read_toml
from evenhand.config.plan import MethodName
from evenhand.config.values import Number, Table
from evenhand.errors import EvenhandError
from evenhand.evidence.results import SiteResults
from evenhand.fairness.verdicts import VERDICTS

CONSENT_FILE = "consent.toml"
CONSENT_TEMPLATE = """\
# What the coordinator may learn beyond what training needs. Any of:
#   "accuracy"  held-out accuracy and AUC
#   "verdict"   the site's worst verdict as one word, without its definitions, tolerances or gaps
#   "totals"    the site's own contributions to sums, where too few sites would hide them
share = []

# The methods that the site takes part in; all of them if this is left out. Under fhn-paper the
# coordinator sees the site's trained weights.
# methods = ["fairfed", "fedavg-finish"]

# The most epsilon for one run, and over all runs. With either, a run with no noise is refused.
# max_epsilon = 1.0
# total_epsilon = 4.0

# The fewest people behind a category's name that leaves. It can only raise the run's own floor.
# floor = 20

# Whether each run waits until somebody at the site has run `evenhand deploy approve`.
# approve = true
"""

_ACCURACY_FIGURES = ("accuracy", "majority_accuracy", "auc")

_Epsilon = Annotated[Number, Field(gt=0)]


class Consent(Table):
    """The keys of consent.toml."""

    share: tuple[Literal["accuracy", "verdict", "totals"], ...] = ()
    methods: tuple[MethodName, ...] = get_args(MethodName)
    max_epsilon: _Epsilon | None = None
    total_epsilon: _Epsilon | None = None
    floor: Annotated[int, Field(strict=True, ge=1)] | None = None
    approve: StrictBool = False

    @property
    def shares_totals(self) -> bool:
        return "totals" in self.share

    def shared(self, results: SiteResults) -> dict[str, Any]:
        """What may leave of one site's results."""
        shared: dict[str, Any] = {}
        if "accuracy" in self.share:
            shared |= {name: getattr(results, name) for name in _ACCURACY_FIGURES}
        if "verdict" in self.share and (verdict := results.worst_verdict):
            shared["verdict"] = verdict
        return shared


def read_consent(folder: Path) -> Consent:
    path = folder / CONSENT_FILE
    if not path.exists() or not path.stat().st_size:
        # The defaults would quietly drop the site's limits.
        raise EvenhandError(
            f"{path} is missing or empty, and a site takes part only on the terms that it sets "
            "there. Restore it, or write the one line `share = []`, which sets no limits."
        )
    return validated(Consent, read_toml(path), str(path))


def is_shareable(results: dict[str, Any]) -> bool:
    """Whether what a site sent is something that `Consent.shared` could have made."""
    return all(_is_shareable_value(name, value) for name, value in results.items())


def _is_shareable_value(name: str, value: Any) -> bool:
    if name == "verdict":
        return value in VERDICTS
    return name in _ACCURACY_FIGURES and (value is None or 0 <= value <= 1)
