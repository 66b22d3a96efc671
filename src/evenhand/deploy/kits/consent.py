"""What a site has agreed to, and the results that it lets the coordinator see."""

from pathlib import Path
from typing import Any, Literal, get_args

from evenhand.config import validated
from evenhand.config.federation import read_toml
from evenhand.config.plan import MethodName
from evenhand.config.values import Table
from evenhand.evidence.results import SiteResults
from evenhand.fairness.verdicts import VERDICTS

CONSENT_FILE = "consent.toml"
CONSENT_TEMPLATE = """\
# What the coordinator may learn beyond what training needs. Any of:
#   "accuracy"  held-out accuracy and AUC
#   "verdict"   the site's worst verdict as one word, without its definitions, tolerances or gaps
#   "totals"    the site's own contributions to sums, where too few sites would hide them
share = []

# The methods that the site takes part in; all of them if this is left out. Under fhn and
# fhn-paper the coordinator sees the site's trained weights.
# methods = ["fairfed", "fedavg-finish"]
"""

_ACCURACY_FIGURES = ("accuracy", "majority_accuracy", "auc")


class Consent(Table):
    """The keys of consent.toml."""

    share: tuple[Literal["accuracy", "verdict", "totals"], ...] = ()
    methods: tuple[MethodName, ...] = get_args(MethodName)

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
    return validated(Consent, read_toml(path) if path.exists() else {}, str(path))


def is_shareable(results: dict[str, Any]) -> bool:
    """Whether what a site sent is something that `Consent.shared` could have made."""
    return all(_is_shareable_value(name, value) for name, value in results.items())


def _is_shareable_value(name: str, value: Any) -> bool:
    if name == "verdict":
        return value in VERDICTS
    return name in _ACCURACY_FIGURES and (value is None or 0 <= value <= 1)
