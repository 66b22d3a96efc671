"""`mlp`'s shared hidden layer in pretraining: its messages, and both sides' use of them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evenhand.learning import hidden_layer, site_fit
from evenhand.models.parameters import DIRECT_UNIT, HIDDEN_UNITS
from evenhand.pretraining import messages
from evenhand.pretraining.shared_fit import SharedFit
from evenhand.pretraining.site import Summer
from evenhand.protocol.messages import Message, SumRequest
from evenhand.protocol.sites import AmendingSites, Sites

_LEAST_GAIN = 3.0  # The layer must make the validating labels about 20 times as likely.


@dataclass(frozen=True)
class AskHiddenGradient(messages.AboutWeights):
    """Asks for the loss with this hidden layer beside the weights, and for its gradient."""

    layer: np.ndarray


@dataclass(frozen=True)
class HiddenGradient(Message):
    """The network's loss on two parts of the site's rows, and its gradient and curvature on one."""

    losses: np.ndarray  # The fields are those of `hidden_layer.Sums`.
    of_direct: np.ndarray
    of_layer: np.ndarray
    curvature: np.ndarray


def shared_layer(sites: Sites, fit: SharedFit, units: int) -> np.ndarray | None:
    def ask(direct: np.ndarray, layer: np.ndarray) -> hidden_layer.Sums:
        summed = sites.total(AskHiddenGradient(fit.described, direct, layer), HiddenGradient)
        return hidden_layer.Sums(**summed.arrays())

    return hidden_layer.learn(ask, fit.basis, fit.coordinates, fit.variances, units, _LEAST_GAIN)


@dataclass(frozen=True)
class SitesWithLayer(AmendingSites):
    """`Sites`, where every request about the direct weights has the hidden layer beside them."""

    layer: np.ndarray

    def amended(self, request: SumRequest) -> SumRequest:
        if isinstance(request, messages.AboutWeights):
            request = replace(request, weights=np.column_stack([request.weights, self.layer]))
        return request


class HiddenSummer(Summer):
    """Also answers about a hidden layer."""

    def handle(self, request: messages.AboutModel) -> Message:
        if isinstance(request, AskHiddenGradient):
            return HiddenGradient(*self._split_rows.sums(request.weights, request.layer))
        return super().handle(request)

    def _logits(self, request: messages.AboutWeights) -> tuple[np.ndarray, np.ndarray]:
        if request.weights.ndim == 1:
            return super()._logits(request)
        units = self._matrix @ request.weights
        logits = units[:, DIRECT_UNIT] + hidden_layer.added_by(units[:, HIDDEN_UNITS])
        return site_fit.with_intercepts(self._sites, logits)

    @cached_property
    def _split_rows(self) -> hidden_layer.SplitRows:
        return hidden_layer.SplitRows(self._sites, self._model)
