"""After pretraining, a site's constraint comes last: it starts from the unconstrained weights."""

import numpy as np

from evenhand.learning import prices
from evenhand.learning.finish import fine_tune
from evenhand.learning.learner import Learner
from evenhand.learning.pretrained import Pretrained
from evenhand.learning.site_rows import SiteRows
from evenhand.models.penalties import Regularisation

# For a mitigation that changes the rows. The learned prior would not do, since it holds sites that
# are alike at one model, whatever their rows. This lets a weight stray about 0.3 logits.
_PROXIMAL_STRENGTH = 10.0


def constrained(
    learner: Learner, rows: SiteRows, unconstrained: np.ndarray, pretrained: Pretrained
) -> prices.Priced:
    """Every site's weights under its own mitigation, ready for the repair."""
    sites, positions = learner.sites.sites, range(len(learner.sites))
    steered = learner.problem.steered
    setting_prices = [
        at
        for at in positions
        if learner.mitigation_at(at).sets_prices and steered.constraints[at] is not None
    ]
    result = prices.Priced(unconstrained.copy(), {})
    if setting_prices:
        result = prices.priced(rows.over(steered.sites), unconstrained, pretrained, setting_prices)

    states = learner.start(with_prices=True)
    changing_rows = [
        at
        for at in positions
        if (learner.mitigation_names[at] in states or learner.shifts_features(at))
        and (sites[at].settings.fairness or learner.mitigation_at(at).acts_without_constraint)
    ]
    if changing_rows:
        near = Regularisation(unconstrained, _PROXIMAL_STRENGTH, share=0)
        result.weights[changing_rows] = fine_tune(learner, unconstrained, near, states)[
            changing_rows
        ]
    return result
