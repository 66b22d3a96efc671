"""What a site has agreed to, and the results that it lets the coordinator see."""

from pathlib import Path
from typing import Any, Literal, get_args

from evenhand.config import validated
from evenhand.config.federation import read_toml
from evenhand.config.plan import MethodName
from evenhand.config.settings import Table
from evenhand.report.wording import VERDICTS, worst_verdict

CONSENT_FILE = "consent.toml"
CONSENT_TEMPLATE = """\
# What the coordinator may learn beyond what training needs. Any of:
#   "accuracy"  held-out accuracy and AUC
#   "verdict"   the site's worst verdict as one word, without its definitions, tolerances or gaps
#   "totals"    the site's own terms of sums, where too few sites would hide them
share = []

# The methods that the site takes part in; all of them if this is left out. Under fhn and
# fhn-paper the coordinator sees the site's trained weights.
# methods = ["fairfed", "fedavg-finish"]
"""

_FIGURES = ("accuracy", "majority_accuracy", "auc")


class Consent(Table):
    share: tuple[Literal["accuracy", "verdict", "totals"], ...] = ()
    methods: tuple[MethodName, ...] = get_args(MethodName)

    def shared(self, results: dict[str, Any]) -> dict[str, Any]:
        """What may leave of one site's entry in results.json."""
        shared = {name: results[name] for name in _FIGURES if "accuracy" in self.share}
        if "verdict" in self.share and (verdict := worst_verdict(results)):
            shared["verdict"] = verdict
        return shared


def read_consent(folder: Path) -> Consent:
    path = folder / CONSENT_FILE
    return validated(Consent, read_toml(path) if path.exists() else {}, str(path))


def is_shareable(results: dict[str, Any]) -> bool:
    """Whether what a site sent is something that `Consent.shared` could have made."""
    return all(
        value in VERDICTS
        if name == "verdict"
        else name in _FIGURES and (value is None or 0 <= value <= 1)
        for name, value in results.items()
    )
