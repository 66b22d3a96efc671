"""In a retraining, how far each site moves from its earlier model toward the fresh one.

    weights = earlier + step · (fresh − earlier)

Near the fresh model the loss is quadratic, so half of the step has three quarters of the gain, and
changes half of the decisions. A site always goes far enough to be as good as the fresh model, by a
divergence that needs no labels. It goes further while that changes few decisions.
"""

from collections.abc import Mapping

import numpy as np
from scipy.special import expit

from evenhand.constraints import operating_point
from evenhand.learning.learner import Learner
from evenhand.models.carrying import Carrier
from evenhand.models.fitted import FittedModel
from evenhand.models.losses import LogLoss
from evenhand.models.parameters import pack

_STEPS = np.linspace(0, 1, 21)
_FEW_DECISIONS = 0.0075
# As good: the log loss that is expected to be lost, were the fresh model right, is at most this for
# each row, or at most this in all, which no test on the site's rows could tell from nothing.
_LOSS_FOR_A_ROW = 0.0005
_LOSS_IN_ALL = 1.0


def near_earlier(
    learner: Learner, fresh: np.ndarray, earlier: Mapping[str, FittedModel]
) -> np.ndarray:
    """Every site's weights. `earlier` is by site, and the sites that it lacks keep `fresh`."""
    weights = np.array(fresh)
    carrier = Carrier(next(iter(earlier.values())).model, learner.model)
    for position, site in enumerate(learner.sites.sites):
        if site.name in earlier:
            start = pack(carrier.carried(earlier[site.name]).parameters)
            step = _step(learner, position, start, fresh[position])
            weights[position] = learner.model.project(start + step * (fresh[position] - start))
    return weights


def _step(learner: Learner, position: int, start: np.ndarray, end: np.ndarray) -> float:
    model, site = learner.model, learner.sites.sites[position]
    design = model.design(learner.sites.site_design(position))
    first, last = (model.apply(model.unpack(each), design) for each in (start, end))
    chance, loss = expit(last), LogLoss()
    allowed = loss.value(last, chance).sum() + max(_LOSS_FOR_A_ROW * len(last), _LOSS_IN_ALL)
    before = first > operating_point.threshold(site, first)

    chosen = 1.0
    for step in _STEPS[::-1]:
        if model.is_additive:
            logits = first + step * (last - first)
        else:
            logits = model.apply(model.unpack(start + step * (end - start)), design)
        if loss.value(logits, chance).sum() > allowed:
            break
        chosen = float(step)
        if np.mean((logits > operating_point.threshold(site, logits)) != before) <= _FEW_DECISIONS:
            break
    return chosen
