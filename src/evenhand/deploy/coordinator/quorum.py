"""The quorum: the fewest sites that can carry a round."""

from evenhand.config.names import counted
from evenhand.config.plan import Plan
from evenhand.errors import EvenhandError
from evenhand.methods.base import method_of
from evenhand.privacy.secure_sum import FEWEST_SITES, fewest_contributors


def checked_quorum(wanted: int | None, plan: Plan, cohort: list[str]) -> int:
    """The operator's choice, or else the least that the method allows."""
    least = _least_quorum(plan, cohort)
    quorum = wanted or least
    if not least <= quorum <= len(cohort):
        raise EvenhandError(
            f"--quorum cannot be {quorum}. For {plan.method} on these sites, give {least} to "
            f"{len(cohort)}."
        )
    return quorum


def _least_quorum(plan: Plan, cohort: list[str]) -> int:
    if not method_of(plan).is_summed:
        return len(cohort) // 2 + 1
    if len(cohort) < FEWEST_SITES:
        raise EvenhandError(
            f"{plan.method} runs on secure sums, which need {FEWEST_SITES} sites, and this run has "
            f"{counted(len(cohort), 'site')}. Add a site, or use --method fhn."
        )
    return fewest_contributors(cohort)
