"""The sites' side of pretraining with classes, which takes one class at a time.

With the other classes' logits held, the softmax loss in one class's logit is the binary loss of
"this class or not", at that logit less the log of the sum of the others' exponentials. So every sum
and every fit of a binary label serves as it is, and the classes take turns.
"""

from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from evenhand.encoding.features import Encoding
from evenhand.encoding.stacked import StackedSites
from evenhand.learning import site_fit
from evenhand.pretraining import messages
from evenhand.pretraining.site import Summer
from evenhand.protocol.messages import Message


class ClassSummer(Summer):
    """Answers each request as if the label were whether a row is of the request's class."""

    def __init__(self, sites: StackedSites, encoding: Encoding) -> None:
        self._with_classes = sites
        self._by_class = [_against_the_rest(sites, place) for place in range(sites.classes)]
        self._last: tuple[np.ndarray, int, np.ndarray] | None = None
        super().__init__(self._by_class[0], encoding)

    def handle(self, request: messages.AboutModel) -> Message:
        self._sites = self._by_class[request.of_class]
        self._label = self._sites.label.astype(float)
        return super().handle(request)

    def _before_intercepts(self, request: messages.AboutWeights) -> np.ndarray:
        logits: np.ndarray = super()._before_intercepts(request) - self._of_the_rest(request)
        return logits

    def _of_the_rest(self, request: messages.AboutWeights) -> np.ndarray:
        """It stays the same through a class's turn."""
        held, place = request.held, request.of_class
        if self._last is None or self._last[1] != place or not np.array_equal(self._last[0], held):
            logits, _ = site_fit.with_intercepts(self._with_classes, self._matrix @ held.T)
            self._last = held, place, logsumexp(np.delete(logits, place, axis=1), axis=1)
        return self._last[2]


def _against_the_rest(sites: StackedSites, place: int) -> StackedSites:
    binary = (
        replace(site, classes=(), train=replace(site.train, label=site.train.label == place))
        for site in sites.sites
    )
    return replace(sites, sites=tuple(binary))
