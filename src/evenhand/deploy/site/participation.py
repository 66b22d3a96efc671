"""A site's part in one run: what it agrees to answer, and the run folder that it writes."""

import logging
from dataclasses import replace

from evenhand.config import Federation, validated
from evenhand.config.names import listed, name_key
from evenhand.config.plan import Plan
from evenhand.dataset.holdings import Holdings
from evenhand.dataset.prepare import prepare
from evenhand.deploy import wire
from evenhand.deploy.kits.consent import Consent
from evenhand.deploy.kits.kit import Kit, checked_run_name
from evenhand.deploy.run_summary import ALONE, own_absence
from evenhand.deploy.site.alone import trained_alone
from evenhand.deploy.site.contributions import Contributions
from evenhand.deploy.site.privacy_budget import StoredReleases, check_limits, spent_in_all
from evenhand.deploy.site.saved_rounds import SavedRounds
from evenhand.deploy.state_files import read_json, write_json
from evenhand.deploy.study_terms import StudyTerms, overruled
from evenhand.encoding.column_checks import check_site
from evenhand.encoding.features import Encoding
from evenhand.encoding.summaries import Summariser
from evenhand.evidence.codec import from_json
from evenhand.evidence.results import Results
from evenhand.federation.host import SiteHost
from evenhand.federation.messages import Begin
from evenhand.federation.private_host import PrivateHost
from evenhand.methods.averaging import Shared
from evenhand.methods.personalised import Personal
from evenhand.pretraining.messages import AboutModel
from evenhand.privacy.accountant import NoisyRequest
from evenhand.privacy.secure_sum import FEWEST_SITES
from evenhand.private_fit.messages import rounds_of
from evenhand.protocol.messages import Done, Message, SumRequest, encode
from evenhand.runs.record import Record
from evenhand.runs.retraining import starting_point
from evenhand.runs.stored import StoredRun
from evenhand.runtime.threads import one_blas_thread
from evenhand.store.folder import MANIFEST, RESULTS, RunFolder
from evenhand.store.manifest import changes

log = logging.getLogger(__name__)


class Participation:
    """Making one raises if the site cannot, or will not, take part in the run."""

    def __init__(
        self, kit: Kit, federation: Federation, consent: Consent, asked: wire.OpenRun
    ) -> None:
        self.run_name = checked_run_name(asked.run)
        self.session = asked.session
        self._site, self._kit_folder = kit.site, kit.folder
        terms = validated(StudyTerms, asked.terms)
        self._federation = terms.applied_to(federation)
        self._consent = consent
        self._floor = max(federation.privacy.floor, consent.floor or 1)
        self._cohort = asked.cohort
        self._is_joining = asked.joining
        self._identity = checked_run_name(asked.identity)  # It names a folder too.
        self._plan = validated(Plan, asked.plan)
        self._run_folder = RunFolder(kit.runs / self.run_name)
        self._state_folder = kit.folder / "state" / self._identity

        self._check_acceptable(asked.label)
        releases = self._releases(kit, federation)
        holdings = self._read_rows(terms, releases)
        self._from_run = None if asked.joining else asked.from_run
        self._warnings = list(overruled(federation, self._plan))
        if self._plan.is_private and {*consent.share} - {"totals"}:
            self._warnings.append("No result was shared, since the privacy budget covers none.")
        start = starting_point(self._federation, self._plan, holdings, self._earlier_run(kit))
        self._holdings, self._manifest = start.holdings, start.manifest
        self._is_on_sums_alone = self._plan.method == "fhn"
        # A join starts afresh each time, so one that failed can be tried again on mended data.
        if not asked.joining:
            self._check_unchanged()

        self._is_alone, self._earlier = asked.alone and releases is None, start.earlier
        self._saved_rounds = SavedRounds(self._state_folder)
        self._host: SiteHost | PrivateHost
        if releases is None:
            self._host = self._exact_host(asked.rounds_done)
        else:
            self._host = PrivateHost(self._plan, self._holdings, releases, earlier=start.earlier)
        self.contributions = Contributions(kit.site, asked.cohort, self._state_folder / "terms")
        self._rounds_done = asked.rounds_done
        self._answers_this_round: dict[bytes, Message] = {}

    def ledger_facts(self) -> dict[str, object]:
        facts: dict[str, object] = {"method": self._plan.method}
        if isinstance(self._host, PrivateHost):
            facts |= {"epsilon_spent": self._host.epsilon_spent, "delta": self._plan.privacy.delta}
        return facts

    def relay(self, asked: wire.Relay) -> Message:
        request = self._unpack(asked)
        would_show_contribution = isinstance(request, SumRequest) and not asked.silent
        if would_show_contribution and not self._may_show_contribution(request):
            raise wire.Refused("unsafe")
        if isinstance(request, NoisyRequest) and asked.silent:
            return Done()  # It moves no state, and an answer would spend budget for nothing.
        answer = self._answer(request, asked.rounds_done)
        return Done() if asked.silent else answer

    def mask(self, asked: wire.MaskTerm) -> wire.MaskedTerm:
        if self._is_joining:
            raise wire.Refused("unsafe")
        request = self._unpack(asked)
        answer = self._answer(request, asked.rounds_done, sites_in_sum=len({*asked.dealers}))
        return self.contributions.mask(asked, request, answer)

    def close(self, asked: wire.CloseRun) -> wire.SharedResults:
        # A resume reaches every site, and must not replace a model that may be in use.
        if self._is_joining or not self._run_folder.finished:
            if self._is_alone:
                self._host = trained_alone(self._plan, self._holdings, self._earlier)
                self._warnings.append(ALONE)
            self._write_run(asked)
        if self._plan.is_private:
            return wire.SharedResults({})  # They are exact, so no budget covers them.
        with self._run_folder.parsing(RESULTS):
            results = from_json(Results, self._run_folder.read(RESULTS))
        return wire.SharedResults(self._consent.shared(results.sites[self._site]))

    def _releases(self, kit: Kit, federation: Federation) -> StoredReleases | None:
        """Holds the run to the site's limits on ε. None for a run with no noise."""
        plan, consent = self._plan, self._consent
        sends_sums = bool(rounds_of(plan)) and not self._is_joining
        check_limits(plan, federation.privacy, consent, sends_sums=sends_sums)
        if not plan.is_private:
            return None
        releases = StoredReleases(kit.folder, self._state_folder / "noisy", self.run_name, plan)
        if sends_sums:
            releases.check_affordable(consent.total_epsilon)
        return releases

    def _read_rows(self, terms: StudyTerms, releases: StoredReleases | None) -> Holdings:
        plan, sites = self._plan, [self._site]
        if releases is None or self._is_joining or not rounds_of(plan):
            holdings = prepare(self._federation, plan.seed, sites=sites)
        else:
            holdings = prepare(self._federation, releases.split_secret, sites=sites, by_tosses=True)
        # The site's own dictionary may have been drafted from its rows.
        return replace(terms.checked(holdings), dictionary=terms.dictionary)

    def _exact_host(self, rounds_done: int) -> SiteHost:
        host = SiteHost(
            self._plan,
            self._holdings,
            private_noise=True,
            needs_company=not self._consent.shares_totals,
            earlier=self._earlier,
            floor=self._floor,
            site_count=len(self._cohort),
        )
        if (state := self._saved_rounds.state_before(rounds_done)) is not None:
            host.restore(state)
        return host

    def _earlier_run(self, kit: Kit) -> StoredRun | None:
        """The site's own folder of the run that is retrained. A site that is new has none."""
        if self._from_run is None:
            return None
        folder = RunFolder(kit.runs / checked_run_name(self._from_run))
        if folder.finished:
            return StoredRun(folder.path)
        self._warnings.append(f"This site has no run {self._from_run}, so it was trained afresh.")
        return None

    def _check_acceptable(self, label: str) -> None:
        """Holds the run to the site's consent, its settings and the runs that it already has."""
        if self._plan.method not in self._consent.methods:
            raise wire.Refused("consent")
        has_same_label = name_key(label) == name_key(self._federation.label)
        if not has_same_label or self._plan.use_sensitive != self._federation.use_sensitive:
            raise wire.Refused("label")
        self._check_monotone()
        if self._run_folder.finished:
            deployment = self._run_folder.read_json(MANIFEST).get("deployment", {})
            if deployment.get("identity") != self._identity:
                raise wire.Refused("exists")

    def _check_monotone(self) -> None:
        """The run may hold more columns in order than the site asks, but no fewer."""
        in_run = {name_key(name): way for name, way in self._plan.monotone.items()}
        asked = self._federation.monotone
        if unmet := [name for name, way in asked.items() if in_run.get(name_key(name)) != way]:
            detail = (
                f"Run {self.run_name} does not have this site's `monotone` for {listed(unmet)}."
            )
            raise wire.Refused("monotone", detail)

    def _check_unchanged(self) -> None:
        """Holds the run to the data, settings and cohort with which the site first opened it."""
        path = self._state_folder / MANIFEST
        if not path.exists():
            write_json(path, self._manifest | {"cohort": self._cohort, "sums_alone": True})
            return
        at_start = read_json(path)
        if reasons := "; ".join(changes(at_start, self._manifest)):
            raise wire.Refused("changed", f"Cannot go on with {self.run_name}: {reasons}.")
        if at_start["cohort"] != self._cohort:
            raise wire.Refused("unsafe")
        # By the site's own record, and not the coordinator's word: Evenhand 0.4 wrote no such key.
        self._is_on_sums_alone &= "sums_alone" in at_start

    def _unpack(self, asked: wire.Relay | wire.MaskTerm) -> Message:
        """The method's request inside, checked."""
        request = wire.received(asked.request.tobytes())
        may_be_infinite = isinstance(request, Summariser.requests)  # a histogram's outer edges
        if not may_be_infinite and not wire.is_finite(request):
            raise ValueError("the coordinator sent a value that is not finite")
        if isinstance(request, Personal) and self._is_on_sums_alone:
            raise wire.Refused("unsafe")
        if isinstance(request, Begin) and self._is_joining and not self._plan.is_private:
            for warning in check_site(Encoding.from_json(request.encoding), self._holdings):
                log.warning("%s", warning)
        return request

    def _may_show_contribution(self, request: Message) -> bool:
        """Only in a run too small for secure sums, with consent, and in no rounds but `fhn`'s."""
        is_round_of_fhn = isinstance(request, Shared) and self._plan.method == "fhn"
        return (
            (
                isinstance(request, (*Summariser.requests, AboutModel, NoisyRequest))
                or is_round_of_fhn
            )
            and len(self._cohort) < FEWEST_SITES
            and self._consent.shares_totals
            and not (self._is_joining and self._plan.is_private)
        )

    @one_blas_thread()
    def _answer(self, request: Message, rounds_done: int, sites_in_sum: int = 1) -> Message:
        """A request that is repeated within a round moves the site's state only once."""
        if isinstance(self._host, PrivateHost):
            return self._host.handle(request, sites_in_sum)
        if rounds_done != self._rounds_done:
            self._rounds_done = rounds_done
            self._answers_this_round = {}
        encoded = encode(request)
        if encoded not in self._answers_this_round:
            self._answers_this_round[encoded] = self._host.handle(request)
            self._saved_rounds.save(rounds_done, self._host.state())
        return self._answers_this_round[encoded]

    @one_blas_thread()
    def _write_run(self, asked: wire.CloseRun) -> None:
        record = Record.of(self._manifest, self._plan, self._holdings, self._host.trained())
        absence = [own_absence(asked.missed, asked.rounds_done)] if asked.missed else []
        for warning in (*self._warnings, *absence):
            record = record.with_site_warning(self._site, warning)
        for warning in record.results.sites[self._site].warnings:
            log.warning("%s", warning)
        options = f"--run {self.run_name} --method {self._plan.method} --seed {self._plan.seed}"
        if self._from_run is not None:
            options += f" --from {self._from_run}"
        deployment = {"identity": self._identity, "cohort": self._cohort, "floor": self._floor}
        if self._plan.is_private:
            deployment["spent_in_all"] = spent_in_all(self._kit_folder)
        record = record.noting(
            command=f"evenhand deploy train OPERATOR_KIT {options}",
            deployment=deployment,
        )
        with self._run_folder.writing():
            record.write(self._run_folder)
