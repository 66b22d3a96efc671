"""The quorum: the fewest sites that can carry a round."""

from packaging.version import Version

from evenhand.config.names import counted
from evenhand.config.plan import Plan
from evenhand.errors import EvenhandError
from evenhand.methods.base import method_of
from evenhand.methods.traits import bound_refusal, privacy_refusal
from evenhand.privacy.secure_sum import FEWEST_SITES, fewest_contributors

_FHN_FROM_SUMS = Version("0.5")


def checked_quorum(
    wanted: int | None, plan: Plan, cohort: list[str], *, begun_by: str | None = None
) -> int:
    """The operator's choice, or else the least that the method allows.

    `begun_by` is the version of Evenhand that started a run which is resumed.
    """
    if reason := privacy_refusal(plan) or bound_refusal(plan):
        raise EvenhandError(reason)
    is_earlier_form = begun_by is not None and Version(begun_by) < _FHN_FROM_SUMS
    least = _least_quorum(plan, cohort, is_earlier_form=is_earlier_form)
    quorum = wanted or least
    if not least <= quorum <= len(cohort):
        raise EvenhandError(
            f"--quorum cannot be {quorum}. For {plan.method} on these sites, give {least} to "
            f"{len(cohort)}."
        )
    return quorum


def _least_quorum(plan: Plan, cohort: list[str], *, is_earlier_form: bool) -> int:
    # One or two sites run `fhn`, or a private run, without masks, if each shows its totals.
    is_in_the_clear = (plan.method == "fhn" or plan.is_private) and len(cohort) < FEWEST_SITES
    if is_in_the_clear or not method_of(plan, is_earlier_form=is_earlier_form).is_summed:
        return len(cohort) // 2 + 1
    if len(cohort) < FEWEST_SITES:
        raise EvenhandError(
            f"{plan.method} runs on secure sums, which need {FEWEST_SITES} sites, and this run has "
            f"{counted(len(cohort), 'site')}. Add a site, or use --method fhn."
        )
    return fewest_contributors(cohort)
