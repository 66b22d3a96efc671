"""Runs a whole private federation in this process. The host draws all the sites' noise at once."""

from collections.abc import Callable
from dataclasses import replace

from evenhand.config.plan import Plan
from evenhand.dataset.holdings import Holdings
from evenhand.federation.coordinator import OnRound
from evenhand.federation.local_sites import LocalSites
from evenhand.federation.private_coordinator import admit, coordinate
from evenhand.federation.private_host import PrivateHost
from evenhand.federation.trained import Checkpoint, Earlier, TrainedFederation
from evenhand.privacy.accountant import Released

_RELEASED = "released."


def simulate_privately(
    plan: Plan,
    holdings: Holdings,
    resume: Checkpoint | None,
    on_round: OnRound | None,
    baselines: bool,
    earlier: Earlier | None,
) -> tuple[TrainedFederation, Checkpoint]:
    """A checkpoint from here also holds the sums so far, so that a resume counts them as spent."""
    released = {
        name.removeprefix(_RELEASED): Released("", 0.0, steps)
        for name, steps in (resume.arrays if resume else {}).items()
        if name.startswith(_RELEASED)
    }
    host = PrivateHost(plan, holdings, released, earlier=earlier)

    def with_sums(checkpoint: Checkpoint) -> Checkpoint:
        sums = {_RELEASED + name: each.steps for name, each in released.items()}
        return replace(checkpoint, arrays=checkpoint.arrays | sums)

    def report(done: int, rounds: int, checkpoint: Callable[[], Checkpoint]) -> None:
        if on_round:
            on_round(done, rounds, lambda: with_sums(checkpoint()))

    last = coordinate(plan, LocalSites(host, holdings), resume=resume, on_round=report)
    return host.trained(baselines=baselines), last


def join_privately(
    plan: Plan, checkpoint: Checkpoint, holdings: Holdings, baselines: bool
) -> TrainedFederation:
    host = PrivateHost(plan, holdings, {})
    admit(plan, checkpoint, LocalSites(host, holdings))
    return host.trained(baselines=baselines)
