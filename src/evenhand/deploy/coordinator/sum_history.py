"""Keeps one run's totals from exposing a site beside another run's.

Totals over {a, b, c} and later over {a, b, c, d} give d's own. In general, what totals can isolate
is a set of sites that have always been summed together.
"""

import threading
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from evenhand.config.names import listed
from evenhand.deploy.kits.consent import CONSENT_FILE
from evenhand.deploy.state_files import read_json, write_json
from evenhand.errors import EvenhandError
from evenhand.privacy.secure_sum import FEWEST_SITES

# A withdrawal can arrive while a run enters its cohort.
_changing = threading.Lock()


def exposed(cohorts: Sequence[Collection[str]]) -> list[str]:
    """The sites that have always been summed together with too few others to hide them."""
    sites_by_membership = defaultdict(list)
    for site in set().union(*cohorts):
        membership = tuple(site in cohort for cohort in cohorts)
        sites_by_membership[membership].append(site)
    exposed_sites = []
    for sites in sites_by_membership.values():
        if len(sites) < FEWEST_SITES:
            exposed_sites += sites
    return sorted(exposed_sites)


class SumHistory:
    """The sets of sites that exact sums have covered, and each site's last word on its totals.

    `shares_totals` always says of each site of a run whether it consents to being exposed.
    """

    def __init__(self, kit_folder: Path) -> None:
        self._file = kit_folder / "cohorts.json"

    def unwilling(self, shares_totals: Mapping[str, bool]) -> list[str]:
        """The sites that sums over these would expose against their will."""
        cohorts, consents = self._read()
        if (cohort := sorted(shares_totals)) in cohorts:
            return _unmasked_and_unwilling(shares_totals)
        consents |= shares_totals
        return [site for site in exposed([*cohorts, cohort]) if not consents[site]]

    def enter(self, shares_totals: Mapping[str, bool]) -> None:
        """Records that sums are about to be taken over these, or raises if that exposes one."""
        cohort = sorted(shares_totals)
        with _changing:
            if unwilling := self.unwilling(shares_totals):
                raise _exposure_error(cohort, unwilling)
            cohorts, consents = self._read()
            if cohort not in cohorts:
                cohorts.append(cohort)
            self._write(cohorts, consents | dict(shares_totals))

    def note_consent(self, site: str, *, shares_totals: bool) -> None:
        with _changing:
            cohorts, consents = self._read()
            self._write(cohorts, consents | {site: shares_totals})

    def _read(self) -> tuple[list[list[str]], dict[str, bool]]:
        if not self._file.exists():
            return [], {}
        history = read_json(self._file)
        return history["cohorts"], history["shares_totals"]

    def _write(self, cohorts: list[list[str]], consents: dict[str, bool]) -> None:
        write_json(self._file, {"cohorts": cohorts, "shares_totals": consents})


def check_noisy_cohort(shares_totals: Mapping[str, bool]) -> None:
    """Sums with noise enter no history, but with too few sites each one's is seen by itself."""
    if unwilling := _unmasked_and_unwilling(shares_totals):
        raise _exposure_error(sorted(shares_totals), unwilling)


def _unmasked_and_unwilling(shares_totals: Mapping[str, bool]) -> list[str]:
    if len(shares_totals) >= FEWEST_SITES:
        return []
    return sorted(site for site, shares in shares_totals.items() if not shares)


def _exposure_error(cohort: list[str], unwilling: list[str]) -> EvenhandError:
    if len(cohort) < FEWEST_SITES:
        cause = f"A secure sum needs {FEWEST_SITES} sites, so this run"
    else:
        cause = "An earlier run summed over other sites, so comparing the two runs"
    sentences = [
        f"{cause} would show the coordinator the gradients, counts and histograms of "
        f"{listed(unwilling)}."
    ]
    if any(site in cohort for site in unwilling):
        sentences.append(
            f'A site of this run can allow that with share = ["totals"] in its {CONSENT_FILE}. A '
            "newcomer can instead get a model from `evenhand deploy join`."
        )
    if any(site not in cohort for site in unwilling):
        sentences.append(
            "A site that has left can allow it, with no need of its data, by `evenhand deploy "
            "withdraw --release-totals`."
        )
    sentences.append("--method local needs nobody's consent.")
    if len(cohort) >= FEWEST_SITES:
        sentences.append("Nor does a run with `[privacy] epsilon`, whose totals have noise.")
    return EvenhandError(" ".join(sentences))
