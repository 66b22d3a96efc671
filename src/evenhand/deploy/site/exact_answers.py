"""A site's answers in a run with no `epsilon`."""

import logging
from dataclasses import replace

from evenhand.across_sites.messages import AcrossSites
from evenhand.dataset.prepare import prepare
from evenhand.deploy import wire
from evenhand.deploy.held_out_sum import AskHeldOut, HeldOutCounts
from evenhand.deploy.run_summary import ALONE
from evenhand.deploy.site.acceptance import AcceptedRun
from evenhand.deploy.site.alone import trained_alone
from evenhand.deploy.site.disclosure import disclosed
from evenhand.deploy.site.head_counts import HeadCounts
from evenhand.deploy.site.held_out_counts import as_sent, held_out_counts
from evenhand.deploy.site.own_folder import write_own_folder
from evenhand.deploy.site.saved_rounds import SavedRounds
from evenhand.encoding.column_checks import check_site
from evenhand.encoding.features import Encoding
from evenhand.encoding.summaries import Summariser
from evenhand.federation.host import SiteHost
from evenhand.federation.messages import Begin
from evenhand.methods.averaging import Shared
from evenhand.methods.personalised import Personal
from evenhand.pretraining.messages import AboutModel
from evenhand.protocol.messages import Message, encode
from evenhand.runs.held_out import held_out
from evenhand.runs.stored import StoredRun
from evenhand.store.manifest import changes

log = logging.getLogger(__name__)


class ExactAnswers:
    def __init__(self, run: AcceptedRun) -> None:
        self._run = run
        holdings = prepare(run.federation, run.plan.seed, sites=[run.kit.site])
        run.terms.check_positive_in_rows(holdings.labels)
        self._start = run.start(holdings)
        self._is_on_sums_alone = run.plan.method == "fhn" and run.was_begun_on_sums_alone
        self._host = SiteHost(
            run.plan,
            self._start.holdings,
            private_noise=True,
            needs_company=not run.consent.shares_totals,
            earlier=self._start.earlier,
            floor=run.floor,
            site_count=len(run.asked.cohort),
        )
        self._rounds_done = run.asked.rounds_done
        self._saved_rounds = SavedRounds(run.state_folder)
        if (state := self._saved_rounds.state_before(self._rounds_done)) is not None:
            self._host.restore(state)
        self._answers_this_round: dict[bytes, Message] = {}
        self._held_out: HeldOutCounts | None = None

    def ledger_facts(self) -> dict[str, object]:
        return {}

    def may_go_unmasked(self, request: Message) -> bool:
        """In no rounds but `fhn`'s."""
        is_round_of_fhn = isinstance(request, Shared) and self._run.plan.method == "fhn"
        return is_round_of_fhn or isinstance(
            request, (*Summariser.requests, AboutModel, AcrossSites)
        )

    def answer(self, request: Message, rounds_done: int, sites_in_sum: int) -> Message:
        """A request that is repeated within a round moves the site's state only once."""
        if isinstance(request, Personal) and self._is_on_sums_alone:
            raise wire.Refused("unsafe")
        if isinstance(request, Begin) and self._run.asked.joining:
            for warning in check_site(Encoding.from_json(request.encoding), self._start.holdings):
                log.warning("%s", warning)
        if isinstance(request, AskHeldOut):
            self._held_out = held_out_counts(self._host.trained(alone=False, refit=False), request)
            return self._held_out
        if rounds_done != self._rounds_done:
            self._rounds_done = rounds_done
            self._answers_this_round = {}
        encoded = encode(request)
        if encoded not in self._answers_this_round:
            self._answers_this_round[encoded] = self._host.handle(request)
            self._saved_rounds.save(rounds_done, self._host.state())
        return self._answers_this_round[encoded]

    def finish(self, asked: wire.CloseRun) -> None:
        run, start = self._run, self._start
        if run.asked.alone:
            self._host = trained_alone(run.plan, start.holdings, start.earlier)
            run.warnings.append(ALONE)
        trained = self._host.trained()
        if self._held_out is not None:
            (own,) = trained.sites
            own = replace(own, sent=(*own.sent, as_sent(self._held_out)))
            trained = replace(trained, sites=(own,))
        write_own_folder(run, start, trained, asked)

    def shared_results(self) -> wire.SharedResults:
        run = self._run
        if not run.consent.shares_results:
            return wire.SharedResults({})
        finished = StoredRun(run.folder.path)
        results, people = finished.results.sites[run.kit.site], self._people_behind(finished)
        floor = max(run.floor, run.plan.privacy.floor)
        return wire.SharedResults(disclosed(results, run.consent.share, people, floor))

    def _people_behind(self, finished: StoredRun) -> HeadCounts:
        """A site that has deleted its state may resume a finished run with other rows."""
        if any(changes(finished.manifest, self._start.manifest)):
            return HeadCounts()
        (own,) = held_out(finished, self._start.holdings)
        people = HeadCounts.of(own)
        # Format 1's intervals overlook blanks and groups that were not compared, so none may leave.
        return replace(people, in_smallest_group={}) if finished.manifest["format"] == 1 else people
