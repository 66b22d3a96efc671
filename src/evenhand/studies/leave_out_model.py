"""The model that a federation would hand to a site of which it has seen no row."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.config.names import listed, name_key, quoted
from evenhand.config.plan import Plan
from evenhand.dataset.holdings import Holdings, SiteData
from evenhand.encoding import lacking, units
from evenhand.encoding.column_checks import check_site
from evenhand.encoding.design import Design
from evenhand.errors import EvenhandError
from evenhand.federation import private_coordinator
from evenhand.federation.coordinator import PREFIX
from evenhand.federation.local import simulate
from evenhand.federation.trained import Checkpoint
from evenhand.federation.unconstrained import unconstrained_holdings, unconstrained_plan
from evenhand.learning.pretrained import Pretrained
from evenhand.methods import METHODS, check_honoured, mitigation_of
from evenhand.models.basis import moved
from evenhand.models.fitted import FittedModel
from evenhand.models.model import Model
from evenhand.pretraining.stand_ins import StandIns
from evenhand.private_fit.columns import SharedColumns


class LeftOut(NamedTuple):
    """A site and the others' model. Its `train` has all its rows, in the order of `design`."""

    site: SiteData
    model: FittedModel
    design: Design
    warnings: tuple[str, ...]


def check_shares_a_model(plan: Plan, holdings: Holdings) -> None:
    """Refuses a method or a mitigation whose model a site cannot use without fitting it."""
    traits = METHODS[plan.method]
    if not traits.federates or traits.one_site_a_round:
        reason = (
            "each site's weights come from an embedding that is fitted to its own rows"
            if traits.federates
            else "each site trains alone"
        )
        raise EvenhandError(
            f"{plan.method} has no shared model to judge at a site that is left out, since "
            f"{reason}. Choose another --method, such as fhn."
        )
    for site in holdings.sites:
        if not traits.pretrains and mitigation_of(plan, site.settings) == "fairrep":
            raise EvenhandError(
                f"Site {quoted(site.name)}: under {plan.method}, fairrep makes the shared model "
                "depend on each site's own group means, so it cannot score a site that is left "
                "out. Choose another mitigation, or --method fhn."
            )
    check_honoured(plan, holdings)


def leave_out(plan: Plan, holdings: Holdings, site: SiteData) -> LeftOut:
    """Trains the other sites. All that the model knows of this one is which columns it has."""
    others = replace(holdings, sites=tuple(each for each in holdings.sites if each is not site))
    if len({bool(label) for each in others.sites for label in np.unique(each.train.label)}) < 2:
        raise EvenhandError("The other sites' rows are all of one class.")
    if METHODS[plan.method].pretrains:
        # Constraints come after all that is shared.
        plan, others = unconstrained_plan(plan), unconstrained_holdings(others)
    _, checkpoint = simulate(plan, others, baselines=False)

    encoding, own = checkpoint.encoding, _alone(holdings, site)
    (lacked,) = lacking.lacked_features(own.sites, encoding)
    if not encoding.features:
        raise EvenhandError("The privacy noise hid every column from the other sites' model.")
    if lacked.all():
        raise EvenhandError("It has none of the columns that the other sites' model reads.")
    if plan.is_private:
        model = Model(encoding)
        shared = private_coordinator.shared_model(checkpoint)
        weights = moved(np.zeros(model.weights_shape), shared.weights[0])
        columns = SharedColumns.from_json(shared.columns)
        own = replace(own, features=pl.DataFrame(list(map(columns.readable, own.features))))
    else:
        model = Model(encoding, plan.hidden)
        weights = _shared_weights(checkpoint, lacked)
    fitted = FittedModel(model, model.unpack(model.project(weights)), threshold=0)
    warnings = _about_columns(own, checkpoint)
    return LeftOut(own.sites[0], fitted, lacking.encoded(own, encoding), warnings)


def _alone(holdings: Holdings, site: SiteData) -> Holdings:
    rows = replace(site.train, source=np.arange(len(site.train)))
    alone = replace(site, train=rows, unlabelled=None)
    return replace(holdings, sites=(alone,), features=holdings.features[site.train.source])


def _shared_weights(checkpoint: Checkpoint, lacked: np.ndarray) -> np.ndarray:
    """After the last round. Under `fhn` that is the base, with an embedding of 0."""
    weights = checkpoint.arrays[PREFIX + "weights"]
    pretrained = Pretrained.among(checkpoint.arrays)
    if pretrained and (stand_ins := StandIns.kept_in(pretrained, checkpoint.encoding)):
        # As for a site that joins: the others' sums say how its columns stand in for the rest.
        shifts = stand_ins.added_to(pretrained, lacked[None].astype(np.uint8)).shifts
        return moved(weights, shifts[0]) if len(shifts) else weights
    return weights


def _about_columns(own: Holdings, checkpoint: Checkpoint) -> tuple[str, ...]:
    (site,), encoding = own.sites, checkpoint.encoding
    warnings = list(check_site(encoding, own))
    if lacked := [name for name in encoding.names if name_key(name) in site.absent]:
        warnings.append(f"It lacks {listed(lacked)}, so the others' model goes without.")
    # Training would set such a column aside, but here that would be a fit to the site's rows.
    warnings += [
        f"Its numbers in {quoted(key)} are {units.ratio_in_words(ratio)} than at most sites, and "
        "are scored as they are. If their units differ, set `scale`."
        for _, key, ratio in units.other_units(own, encoding.usual_sizes)
    ]
    return tuple(warnings)
