"""What the coordinator knows of a run: kept in report.json, and sent to the operator."""

import secrets
from typing import Any, Literal, NotRequired, TypedDict

from evenhand.config.plan import Plan
from evenhand.deploy.wire import own_version


class Patience(TypedDict):
    """How many sites a run needs, and how long it waits for them."""

    quorum: int  # the fewest sites that can carry a round
    timeout: float  # seconds, for one answer
    wait: float  # seconds, for sites without which the run cannot go on


class RunReport(TypedDict):
    name: str
    identity: str  # random, so that a site can tell two runs of one name apart
    version: str  # of the Evenhand that started it
    label: str
    plan: dict[str, Any]
    cohort: list[str]
    patience: Patience
    state: Literal["running", "stopped", "finished"]
    error: str | None
    rounds_done: int
    rounds: int | None  # None until the first round can start
    seconds_per_round: float | None
    joined: list[str]  # the sites that got a model after the run had finished
    missed: dict[str, list[int]]  # by site, the rounds that went on without it, counted from 1
    problems: dict[str, str]  # by site, what last went wrong
    shared: dict[str, dict[str, Any]]  # by site that holds its model, the results that it shares
    # Evenhand 0.3 and earlier stored none of the rest.
    terms: NotRequired[dict[str, Any]]  # a `StudyTerms`
    from_run: NotRequired[str | None]  # the run that it retrains
    alone: NotRequired[bool]  # whether each site made its own encoding, under `local`
    warnings: NotRequired[list[str]]  # about the federation as a whole
    bounds: NotRequired[dict[str, Any]]  # by definition of `federation_fairness`, a `BoundResults`


def new_report(
    name: str, label: str, plan: Plan, cohort: list[str], patience: Patience
) -> RunReport:
    return RunReport(
        name=name,
        identity=secrets.token_hex(16),
        version=own_version(),
        label=label,
        plan=plan.model_dump(mode="json"),
        cohort=cohort,
        patience=patience,
        state="running",
        error=None,
        rounds_done=0,
        rounds=None,
        seconds_per_round=None,
        joined=[],
        missed={},
        problems={},
        shared={},
    )


def sites_without_model(report: RunReport) -> list[str]:
    return [site for site in report["cohort"] if site not in report["shared"]]
