"""A site's part in one run: which of its answers may leave, and which only under masks."""

from evenhand.config import Federation
from evenhand.deploy import wire
from evenhand.deploy.kits.consent import Consent
from evenhand.deploy.kits.kit import Kit
from evenhand.deploy.site.acceptance import AcceptedRun
from evenhand.deploy.site.contributions import Contributions
from evenhand.deploy.site.exact_answers import ExactAnswers
from evenhand.deploy.site.private_answers import PrivateAnswers
from evenhand.encoding.summaries import Summariser
from evenhand.privacy.accountant import NoisyRequest
from evenhand.privacy.secure_sum import FEWEST_SITES
from evenhand.protocol.messages import Done, Message, SumRequest
from evenhand.runtime.threads import one_blas_thread


class Participation:
    """Making one raises if the site cannot, or will not, take part in the run."""

    def __init__(
        self, kit: Kit, federation: Federation, consent: Consent, asked: wire.OpenRun
    ) -> None:
        self._run = run = AcceptedRun(kit, federation, consent, asked)
        self.run_name, self.session = run.name, asked.session
        self._answers = PrivateAnswers(run) if run.plan.is_private else ExactAnswers(run)
        self.contributions = Contributions(kit.site, asked.cohort, run.state_folder / "terms")

    def ledger_facts(self) -> dict[str, object]:
        return {"method": self._run.plan.method, **self._answers.ledger_facts()}

    @one_blas_thread()
    def relay(self, asked: wire.Relay) -> Message:
        request = _unpacked(asked)
        would_show_contribution = isinstance(request, SumRequest) and not asked.silent
        if would_show_contribution and not self._may_show_contribution(request):
            raise wire.Refused("unsafe")
        if isinstance(request, NoisyRequest) and asked.silent:
            return Done()  # It moves no state, and an answer would spend budget for nothing.
        answer = self._answers.answer(request, asked.rounds_done, sites_in_sum=1)
        return Done() if asked.silent else answer

    @one_blas_thread()
    def mask(self, asked: wire.MaskTerm) -> wire.MaskedTerm:
        if self._run.asked.joining:
            raise wire.Refused("unsafe")
        request = _unpacked(asked)
        answer = self._answers.answer(request, asked.rounds_done, len({*asked.dealers}))
        return self.contributions.mask(asked, request, answer)

    @one_blas_thread()
    def close(self, asked: wire.CloseRun) -> wire.SharedResults:
        # A resume reaches every site, and must not replace a model that may be in use.
        if self._run.asked.joining or not self._run.folder.finished:
            self._answers.finish(asked)
        return self._answers.shared_results()

    def _may_show_contribution(self, request: Message) -> bool:
        """Only in a run too small for secure sums, and with consent."""
        return (
            len(self._run.asked.cohort) < FEWEST_SITES
            and self._run.consent.shares_totals
            and self._answers.may_go_unmasked(request)
        )


def _unpacked(asked: wire.Relay | wire.MaskTerm) -> Message:
    """The method's request inside, checked."""
    request = wire.received(asked.request.tobytes())
    may_be_infinite = isinstance(request, Summariser.requests)  # a histogram's outer edges
    if not may_be_infinite and not wire.is_finite(request):
        raise ValueError("the coordinator sent a value that is not finite")
    return request
