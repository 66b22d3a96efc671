"""The shared model's fit for each of its logits: one for a binary label, or one for each class."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from evenhand.encoding.features import Encoding
from evenhand.pretraining import messages
from evenhand.pretraining.shared_fit import SharedFit
from evenhand.protocol.messages import SumRequest
from evenhand.protocol.sites import AmendingSites, Sites


@dataclass(frozen=True)
class SitesForClass(AmendingSites):
    """`Sites`, where every request is about one class, with the others' weights beside it."""

    place: int
    held: Callable[[], np.ndarray]

    def amended(self, request: SumRequest) -> SumRequest:
        if isinstance(request, messages.AboutModel):
            request = replace(request, of_class=self.place)
        if isinstance(request, messages.AboutWeights):
            request = replace(request, held=self.held())
        return request


class SharedFits:
    def __init__(
        self, sites: Sites, encoding: Encoding, classes: int, earlier: "SharedFits | None" = None
    ) -> None:
        """`classes` is 0 for a binary label. `earlier` is as in `SharedFit`."""
        self.sites, self.encoding, self.classes = sites, encoding, classes
        views: Sequence[Sites] = [
            SitesForClass(sites, place, lambda: self._held) for place in range(classes)
        ] or [sites]
        starts = earlier or [None] * len(views)
        self._each = [
            SharedFit(view, encoding, start) for view, start in zip(views, starts, strict=True)
        ]
        self._held = self.weights

    def __iter__(self) -> Iterator[SharedFit]:
        return iter(self._each)

    @property
    def commonest(self) -> SharedFit:
        """The only fit, or that of the class with the most rows."""
        return max(self, key=lambda fit: fit.positives)

    @property
    def weights(self) -> np.ndarray:
        return self.stacked([fit.weights for fit in self])

    def stacked(self, by_logit: Sequence[np.ndarray]) -> np.ndarray:
        """With an axis of the classes in front, if there are classes."""
        return np.stack(by_logit) if self.classes else by_logit[0]

    def with_encoding(self, encoding: Encoding) -> "SharedFits":
        return SharedFits(self.sites, encoding, self.classes, self)

    def improve(self, *, relearn: bool = True) -> None:
        for fit in self:
            if self.classes:
                fit.forget_gradient()
            fit.improve(relearn=relearn)
            self._held = self.weights
        if self.classes:
            self._centre()

    def evidence(self, by_logit: Sequence[np.ndarray]) -> np.ndarray:
        """The logits' evidence together. Any one class says nothing that the others do not."""
        independent = 1 - 1 / self.classes if self.classes else 1
        together: np.ndarray = independent * np.sum(by_logit, axis=0)
        return together

    def _centre(self) -> None:
        """What all classes share moves no score, so only the prior has a say in it.

        Taking turns would be slow to find that, and the first class would keep most of each effect.
        """
        precision = np.array([1 / fit.basis.prior(fit.variances) for fit in self])
        shared = np.average([fit.coordinates for fit in self], axis=0, weights=precision)
        for fit in self:
            fit.coordinates = fit.coordinates - shared
        self._held = self.weights
