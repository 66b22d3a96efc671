"""A site's answers in a run with `[privacy] epsilon`. Those from its rows are the accountant's."""

from evenhand.dataset.prepare import prepare
from evenhand.deploy import wire
from evenhand.deploy.site.acceptance import AcceptedRun
from evenhand.deploy.site.own_folder import write_own_folder
from evenhand.deploy.site.privacy_budget import StoredReleases, spent_in_all
from evenhand.federation.private_host import PrivateHost
from evenhand.privacy.accountant import NoisyRequest
from evenhand.protocol.messages import Message


class PrivateAnswers:
    def __init__(self, run: AcceptedRun) -> None:
        self._run = run
        run.terms.check_positive_in_settings(run.federation)
        releases = StoredReleases(run.kit.folder, run.state_folder / "noisy", run.name, run.plan)
        if run.spends_budget:
            releases.check_affordable(run.consent.total_epsilon)
        # Also where nothing is sent, since a retraining keeps the split.
        holdings = prepare(run.federation, releases.split_secret, [run.kit.site], by_tosses=True)
        self._start = start = run.start(holdings)
        self._host = PrivateHost(run.plan, start.holdings, releases, earlier=start.earlier)
        if run.consent.shares_results:
            run.warnings.append("No result was shared, since the privacy budget covers none.")

    def ledger_facts(self) -> dict[str, object]:
        return {"epsilon_spent": self._host.epsilon_spent, "delta": self._run.plan.privacy.delta}

    def may_go_unmasked(self, request: Message) -> bool:
        return isinstance(request, NoisyRequest) and self._run.spends_budget

    def answer(self, request: Message, rounds_done: int, sites_in_sum: int) -> Message:
        return self._host.handle(request, sites_in_sum)

    def finish(self, asked: wire.CloseRun) -> None:
        run = self._run
        in_all = spent_in_all(run.kit.folder)
        write_own_folder(run, self._start, self._host.trained(), asked, spent_in_all=in_all)

    def shared_results(self) -> wire.SharedResults:
        return wire.SharedResults({})  # They are exact, so no budget covers them.
