"""Training on all of every site's rows, for models that are judged elsewhere or not at all."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evenhand.across_sites.outcome import SharedBound
from evenhand.config import Federation
from evenhand.config.names import quoted
from evenhand.config.plan import Plan
from evenhand.dataset.holdings import Holdings, SiteData
from evenhand.dataset.prepare import prepare
from evenhand.dataset.site_rows import NONE_HELD_OUT, SET_ASIDE_OPENING
from evenhand.encoding.design import Design
from evenhand.evidence import cautions
from evenhand.evidence.build_results import constant_decisions
from evenhand.evidence.decisions import decide
from evenhand.evidence.gaps import worst_gap
from evenhand.federation.local import simulate
from evenhand.federation.trained import TrainedSite
from evenhand.methods import METHODS
from evenhand.runs.earlier_rows import all_rows
from evenhand.runs.servable import ServableRun
from evenhand.serving.site_model import SiteModel
from evenhand.store.manifest import Manifest, describe
from evenhand.store.models import Models

_UNDEFINED = "is undefined on the training rows, which have no two groups to compare."


class Fitted(NamedTuple):
    models: tuple[SiteModel, ...]
    faults: tuple[str, ...]  # the model is not what was asked for
    remarks: tuple[str, ...]  # the other warnings
    shared_bounds: tuple[SharedBound, ...]


def prepare_unsplit(federation: Federation, seed: int) -> Holdings:
    """Every usable row is a training row, those of a `test` file too."""
    holdings = prepare(federation, seed)
    return replace(holdings, sites=tuple(map(_unsplit, holdings.sites)))


def _unsplit(site: SiteData) -> SiteData:
    rows = all_rows(site)
    return replace(
        site,
        settings=site.settings.model_copy(update={"guarantee": None}),
        train=rows,
        test=rows.take(np.zeros(0, int)),
        reserved=None,
        too_few_to_reserve=None,
        warnings=tuple(text for text in site.warnings if text != NONE_HELD_OUT),
    )


def fit_all_rows(federation: Federation, plan: Plan) -> Fitted:
    """The models that `train` would give, with none of its evidence."""
    holdings = prepare_unsplit(federation, plan.seed)
    # Without pretraining, a site's risk model is one of the baselines.
    trained, _ = simulate(plan, holdings, baselines=not METHODS[plan.method].pretrains)
    run = _ModelsAlone(describe(federation, plan, holdings), Models.of(trained, holdings.features))

    faults, remarks = [*holdings.warnings, *trained.encoding.warnings], []
    for site in trained.sites:
        where = f"Site {quoted(site.data.name)}: " if federation.site_column else ""
        faults += [where + text for text in _faults(site, trained.design_of(site))]
        remarks += [where + text for text in site.warnings]
        for text in site.data.warnings:
            (remarks if text.startswith(SET_ASIDE_OPENING) else faults).append(where + text)
    faults += [_shared_fault(bound) for bound in trained.shared_bounds if not bound.holds]
    models = tuple(run.site_model(name) for name in run.sites)
    return Fitted(
        models, cautions.distinct(faults), cautions.distinct(remarks), trained.shared_bounds
    )


def _shared_fault(bound: SharedBound) -> str:
    name = f"`federation_fairness`: {bound.definition}"
    if bound.gap is None:
        return f"{name} {_UNDEFINED}"
    why = " The sites' own constraints stand in its way, and they win." if bound.is_blocked else ""
    return _unmet(name, bound.gap, bound.tolerance) + why


def _unmet(name: str, gap: float, tolerance: float) -> str:
    shown = cautions.beside(gap, tolerance, 4)
    return f"{name} = {tolerance:g} is not met on the training rows, where it is {shown}."


def _faults(trained: TrainedSite, design: Design) -> Iterator[str]:
    site = trained.data
    train = decide(trained.model, design, site, site.train)
    for name, tolerance in site.settings.fairness.items():
        gap = worst_gap(site.definitions[name], train.tallies)
        if gap is None:
            yield f"{name} {_UNDEFINED}"
        elif site.definitions[name].excess(gap, tolerance) > cautions.ROUNDING:
            yield _unmet(name, gap, tolerance)
    if constant := constant_decisions(site, train.decided, site.train.label, "training rows"):
        remedy = "Loosen a tolerance, or set" if site.settings.fairness else "Set"
        yield (
            constant if site.classes else f"{constant} {remedy} an operating point with `decision`."
        )
    if trained.is_reversed:
        yield "Its labels seem to be reversed: they run against the other sites' model."


class _ModelsAlone(ServableRun):
    def __init__(self, manifest: Manifest, models: Models) -> None:
        super().__init__(folder=None)
        self._manifest, self._models = manifest, models

    @property
    def manifest(self) -> Manifest:
        return self._manifest

    @property
    def models(self) -> Models:
        return self._models
