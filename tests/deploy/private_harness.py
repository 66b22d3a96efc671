"""A wired federation that keeps every draw of privacy noise, and every sum that was opened."""

import threading
from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from evenhand.config.plan import Plan
from evenhand.deploy import wire
from evenhand.deploy.coordinator.remote_sites import RemoteSites
from evenhand.privacy import noise
from evenhand.private_fit.messages import budget_of
from evenhand.protocol.messages import decode
from tests.deploy.harness import Wired, until

ROUNDS = 3
# With 400 rows a site, a smaller ε would often hide the groups, and skip the last sums.
EPSILON = 8.0
KEYS = {"privacy": {"epsilon": EPSILON}, "training": {"rounds": ROUNDS}}


class Draw(NamedTuple):
    before: np.ndarray
    after: np.ndarray
    variance: float


def release_of(request):
    """The release that a message to a site asks for, if any."""
    inner = getattr(request, "request", None)
    return None if inner is None else getattr(decode(inner.tobytes()), "release", None)


class Watched(Wired):
    def watch(self, monkeypatch):
        """The noise is NumPy's, of the size asked for. `tests/privacy` checks the real sampler."""
        self._asked, self._under_way, random = threading.local(), [], np.random.default_rng(0)
        self.draws = defaultdict(lambda: defaultdict(list))  # by release, and then by site
        self.opened = defaultdict(list)  # by release, each total that the coordinator read
        total = RemoteSites.total

        def with_gaussian(values, deviation):
            site, request = self._asked.now
            noisy = values + random.normal(0, deviation, len(values)).astype(np.int64)
            self.draws[release_of(request)][site].append(Draw(values, noisy, deviation**2))
            return noisy

        def kept_total(sites, request, reply):
            opened = total(sites, request, reply)
            self.opened[request.release].append(opened.steps)
            return opened

        monkeypatch.setattr(noise, "with_gaussian", with_gaussian)
        monkeypatch.setattr(RemoteSites, "total", kept_total)
        return self

    def send(self, site, payload, timeout):
        self._asked.now = site, decode(payload)
        self._under_way.append(site)
        try:
            return super().send(site, payload, timeout)
        finally:
            self._under_way.remove(site)

    def restart_after_crash(self):
        until(lambda: not self._under_way)
        self.restart_coordinator()

    def step_of(self, call):
        """Names a message by its kind and what it is about, so that a retry has the same name."""
        request = call.request
        if isinstance(request, wire.RevealShares):
            earlier = self.calls[: self.calls.index(call)]
            masks = [c for c in earlier if c.site == call.site and type(c.request) is wire.MaskTerm]
            return "RevealShares", release_of(masks[-1].request)
        return type(request).__name__, release_of(request) or call.carried

    def counted(self):
        """By release, the sites in its sum. No sum may be opened over two sets of sites."""
        sets = defaultdict(set)
        for call in self.calls:
            if isinstance(call.request, wire.RevealShares) and call.sent:
                sets[self.step_of(call)[1]].add(tuple(sorted(call.request.counted)))
        return {release: sites for release, (sites,) in sets.items()}

    def check_noise(self, report):
        """Each sum was opened to one total, with noise that was drawn once and is enough."""
        plan, counted = Plan.model_validate(report["plan"]), self.counted()
        budget = budget_of(plan)
        assert report["state"] == "finished", report["error"]
        assert self.opened.keys() == self.draws.keys() <= budget.shares.keys()
        assert self.opened.keys() >= {"counts 1", f"gradient {ROUNDS}"}
        for release, by_site in self.draws.items():
            for draws in by_site.values():
                for earlier, later in pairwise(draws):
                    assert np.array_equal(later.before, earlier.after), "drawn twice"
            in_sum = [by_site[site] for site in counted.get(release, report["cohort"])]
            for total in self.opened[release]:
                assert np.array_equal(total, sum(draws[-1].after for draws in in_sum))
            variances = sorted(sum(draw.variance for draw in draws) for draws in in_sum)
            of_honest = sum(variances[: max(len(variances) - plan.privacy.colluding, 1)])
            assert np.isclose(of_honest, budget.deviation(release) ** 2, rtol=1e-9)

    def topped_up(self):
        return {r for r, by_site in self.draws.items() if any(d[1:] for d in by_site.values())}
