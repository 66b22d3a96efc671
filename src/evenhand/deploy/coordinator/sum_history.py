"""Keeps one run's totals from exposing a site beside another run's.

Totals over {a, b, c} and later over {a, b, c, d} give d's own. In general, what totals can isolate
is a group of sites that have always been summed together.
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
    """The sites whose group is too small to hide them."""
    groups = defaultdict(list)
    for site in {site for cohort in cohorts for site in cohort}:
        groups[tuple(site in cohort for cohort in cohorts)].append(site)
    return sorted(site for group in groups.values() if len(group) < FEWEST_SITES for site in group)


def enter_cohort(path: Path, shares_totals: Mapping[str, bool]) -> None:
    """Records that sums are about to be taken over these sites, or raises if that exposes one."""
    past = read_json(path) if path.exists() else {"cohorts": [], "shares_totals": {}}
    cohort, cohorts = sorted(shares_totals), past["cohorts"]
    agreed = past["shares_totals"] | dict(shares_totals)
    if cohort not in cohorts:
        cohorts.append(cohort)
        if unwilling := [site for site in exposed(cohorts) if not agreed[site]]:
            cause = (
                f"A secure sum needs {FEWEST_SITES} sites, so agreeing on an encoding"
                if len(cohort) < FEWEST_SITES
                else "An earlier run summed over other sites, so comparing the two runs"
            )
            raise EvenhandError(
                f"{cause} would show the coordinator the counts and histograms of "
                f'{listed(unwilling)}. Each can allow that with share = ["totals"] in its '
                f"{CONSENT_FILE}. A newcomer can instead get a model from `evenhand deploy join`."
            )
    write_json(path, {"cohorts": cohorts, "shares_totals": agreed})
