"""Keeps one run's totals from exposing a site beside another run's.

Totals over {a, b, c} and later over {a, b, c, d} give d's own. In general, what totals can isolate
is a set of sites that have always been summed together.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from evenhand.config.names import listed
from evenhand.deploy.kits.consent import CONSENT_FILE
from evenhand.deploy.state_files import read_json, write_json
from evenhand.errors import EvenhandError
from evenhand.privacy.secure_sum import FEWEST_SITES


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


def enter_cohort(history_file: Path, shares_totals: Mapping[str, bool]) -> None:
    """Records that sums are about to be taken over some sites, or raises if that exposes one.

    `shares_totals` says of each of these sites whether it consents to being exposed.
    """
    cohorts: list[list[str]] = []
    consents = dict(shares_totals)
    if history_file.exists():
        history = read_json(history_file)
        cohorts = history["cohorts"]
        consents = history["shares_totals"] | consents
    cohort = sorted(shares_totals)
    if cohort not in cohorts:
        cohorts.append(cohort)
        if unwilling := [site for site in exposed(cohorts) if not consents[site]]:
            raise _exposure_error(cohort, unwilling)
    write_json(history_file, {"cohorts": cohorts, "shares_totals": consents})


def _exposure_error(cohort: list[str], unwilling: list[str]) -> EvenhandError:
    if len(cohort) < FEWEST_SITES:
        cause = f"A secure sum needs {FEWEST_SITES} sites, so this run"
    else:
        cause = "An earlier run summed over other sites, so comparing the two runs"
    return EvenhandError(
        f"{cause} would show the coordinator the gradients, counts and histograms of "
        f'{listed(unwilling)}. Each can allow that with share = ["totals"] in its '
        f"{CONSENT_FILE}. A newcomer can instead get a model from `evenhand deploy join`."
    )
