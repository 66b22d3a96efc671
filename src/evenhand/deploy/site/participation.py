"""A site's part in one run: its host, and what it keeps on disk between rounds."""

import logging
from pathlib import Path

from evenhand.config import Federation, validated
from evenhand.config.names import name_key
from evenhand.config.plan import Plan
from evenhand.dataset.prepare import prepare
from evenhand.deploy import wire
from evenhand.deploy.kits.consent import Consent
from evenhand.deploy.run_summary import own_absence
from evenhand.deploy.site.contributions import Terms
from evenhand.deploy.state_files import read_json, read_record, write_json, write_record
from evenhand.encoding.agreement import check_site
from evenhand.encoding.features import Encoding
from evenhand.encoding.summaries import Summariser
from evenhand.federation.host import SiteHost
from evenhand.federation.messages import Begin
from evenhand.privacy.secure_sum import FEWEST_SITES
from evenhand.protocol.messages import Done, Message, SumRequest, encode
from evenhand.runs.record import Record
from evenhand.store.folder import MANIFEST, RESULTS, RunFolder
from evenhand.store.manifest import changes, describe

log = logging.getLogger(__name__)

_ROUNDS_KEPT = 2


class Participation:
    def __init__(
        self, site: str, federation: Federation, consent: Consent, kit: Path, asked: wire.OpenRun
    ) -> None:
        self.run = wire.checked_run_name(asked.run)
        self.session = asked.session
        self._site, self._federation, self._consent = site, federation, consent
        self._cohort, self._identity = asked.cohort, wire.checked_run_name(asked.identity)
        self._plan = validated(Plan, asked.plan)
        self._folder = RunFolder(kit / "runs" / self.run)
        self._state = kit / "state" / self._identity
        self._check_terms(asked)
        self._holdings = prepare(federation, self._plan.seed, sites=[site])
        # A join starts afresh each time, so one that failed can be tried again on mended data.
        if not asked.joining:
            self._check_unchanged()
        self._host = SiteHost(self._plan, self._holdings, private_noise=True)
        if earlier := [done for done in self._saved_rounds() if done < asked.rounds_done]:
            self._host.restore(read_record(self._state_file(max(earlier)))[1])
        self.terms = Terms(site, asked.cohort, self._state / "terms")
        self._joining = asked.joining
        self._answers: dict[bytes, Message] = {}
        self._rounds_done = asked.rounds_done

    def relay(self, asked: wire.Relay) -> Message:
        request = self._read(asked)
        is_summed = isinstance(request, SumRequest)
        if is_summed and not asked.silent and not self._may_show_term(request):
            raise wire.Refused("unsafe")
        answer = self._answer(request, asked.rounds_done)
        return Done() if asked.silent else answer

    def mask(self, asked: wire.MaskTerm) -> wire.MaskedTerm:
        if self._joining:
            raise wire.Refused("unsafe")
        request = self._read(asked)
        return self.terms.mask(asked, request, self._answer(request, asked.rounds_done))

    def close(self, asked: wire.CloseRun) -> wire.SharedResults:
        # A resume reaches every site, and must not replace a model that may be in use.
        if self._joining or not self._folder.finished:
            self._write_run(asked)
        results = self._folder.read_json(RESULTS)["sites"][self._site]
        return wire.SharedResults(self._consent.shared(results))

    def _write_run(self, asked: wire.CloseRun) -> None:
        record = Record.of(self._federation, self._plan, self._holdings, self._host.outcome())
        if asked.missed:
            warning = own_absence(asked.missed, asked.rounds_done)
            record.results["sites"][self._site]["warnings"].insert(0, warning)
            log.warning("%s", warning)
        options = f"--run {self.run} --method {self._plan.method} --seed {self._plan.seed}"
        record = record.noting(
            command=f"evenhand deploy train OPERATOR_KIT {options}",
            deployment={"identity": self._identity, "cohort": self._cohort},
        )
        with self._folder.writing():
            record.write(self._folder)

    def _check_terms(self, asked: wire.OpenRun) -> None:
        federation, plan = self._federation, self._plan
        if plan.method not in self._consent.methods:
            raise wire.Refused("consent")
        if (name_key(asked.label), plan.use_sensitive) != (
            name_key(federation.label),
            federation.use_sensitive,
        ):
            raise wire.Refused("label")
        if self._folder.finished:
            deployment = self._folder.read_json(MANIFEST).get("deployment", {})
            if deployment.get("identity") != self._identity:
                raise wire.Refused("exists")

    def _check_unchanged(self) -> None:
        path = self._state / MANIFEST
        now = describe(self._federation, self._plan, self._holdings)
        if not path.exists():
            write_json(path, now | {"cohort": self._cohort})
        elif reasons := list(changes(before := read_json(path), now)):
            raise wire.Refused("changed", f"Cannot go on with {self.run}: {'; '.join(reasons)}.")
        elif before["cohort"] != self._cohort:
            raise wire.Refused("unsafe")

    def _read(self, asked: wire.Relay | wire.MaskTerm) -> Message:
        request = wire.received(asked.request.tobytes())
        # A histogram's outer edges are infinite.
        if not isinstance(request, Summariser.requests) and not wire.is_finite(request):
            raise ValueError("the coordinator sent a value that is not finite")
        if isinstance(request, Begin) and self._joining:
            for warning in check_site(Encoding.from_json(request.encoding), self._holdings):
                log.warning("%s", warning)
        return request

    def _may_show_term(self, request: Message) -> bool:
        return (
            len(self._cohort) < FEWEST_SITES
            and "totals" in self._consent.share
            and isinstance(request, Summariser.requests)
        )

    def _answer(self, request: Message, rounds_done: int) -> Message:
        """A request that is repeated within a round moves the site's state only once."""
        if rounds_done != self._rounds_done:
            self._answers, self._rounds_done = {}, rounds_done
        if (key := encode(request)) not in self._answers:
            self._answers[key] = self._host.handle(request)
            self._save_state()
        return self._answers[key]

    def _save_state(self) -> None:
        write_record(self._state_file(self._rounds_done), {}, self._host.state())
        past = sorted(done for done in self._saved_rounds() if done <= self._rounds_done)
        for done in past[:-_ROUNDS_KEPT]:
            self._state_file(done).unlink()

    def _saved_rounds(self) -> list[int]:
        return [int(path.stem.removeprefix("round")) for path in self._state.glob("round*")]

    def _state_file(self, rounds_done: int) -> Path:
        return self._state / f"round{int(rounds_done)}.safetensors"
