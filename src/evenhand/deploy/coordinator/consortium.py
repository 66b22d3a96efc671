"""A coordinator's report of a run, as its page shows it."""

from evenhand.config.plan import Plan
from evenhand.deploy.held_out_sum import read_bounds
from evenhand.deploy.run_report import RunReport
from evenhand.deploy.run_summary import warnings_of
from evenhand.evidence.shared import Consortium, Disclosure
from evenhand.federation.trained import Spent


def consortium_of(report: RunReport) -> Consortium:
    plan, shared = Plan.model_validate(report["plan"]), report["shared"]
    spent = None
    if (epsilon := plan.privacy.epsilon) is not None:
        spent = Spent(0 if plan.method == "local" else epsilon, plan.privacy.delta)
    return Consortium(
        run=report["name"],
        method=plan.method,
        label=report["label"],
        sites={
            site: Disclosure.model_validate(shared[site]) if site in shared else None
            for site in report["cohort"] + report["joined"]
        },
        privacy=spent,
        warnings=tuple(warnings_of(report)),
        classes=tuple(map(str, plan.classes)),
        bounds=read_bounds(report.get("bounds", {})),
    )
