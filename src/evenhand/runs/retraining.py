"""What a retraining takes from the earlier run: its encoding, its models and its split."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evenhand.config import Federation, SiteSettings
from evenhand.config.names import counted, listed, name_key, quoted
from evenhand.config.plan import Plan
from evenhand.dataset.holdings import Holdings, SiteData
from evenhand.encoding import lacking
from evenhand.encoding.design import Design
from evenhand.encoding.fingerprints import Role, SeenRows, design_hashes
from evenhand.errors import EvenhandError
from evenhand.federation.trained import Earlier
from evenhand.runs.earlier_rows import all_rows, replayed, resplit
from evenhand.runs.finished import FinishedRun
from evenhand.store.digests import compact_json, digest
from evenhand.store.manifest import Manifest, describe
from evenhand.tables import cells

_AFRESH = "Train without --from."
# A site that changes one of these asks for other decisions, so its earlier ones do not bind it.
_DECIDING_KEYS = (
    "fairness", "sensitive", "intersect", "groups", "decision", "favourable", "mitigation", "aim",
    "guarantee", "weight",
)  # fmt: skip


class StartingPoint(NamedTuple):
    holdings: Holdings
    manifest: Manifest
    earlier: Earlier | None = None


def starting_point(
    federation: Federation, plan: Plan, holdings: Holdings, run: FinishedRun | None
) -> StartingPoint:
    """`run` is the one to retrain from, if any."""
    manifest = describe(federation, plan, holdings)
    if run is None:
        return StartingPoint(holdings, manifest)
    _check_same_task(run, federation, plan, holdings)
    known = {name_key(name): name for name in run.sites}
    was_called = {
        site.name: known[name_key(site.name)]
        for site in holdings.sites
        if name_key(site.name) in known
    }
    if not was_called:
        raise EvenhandError(
            f"{_name(run)} has none of these sites, but {listed(run.sites)}. {_AFRESH}"
        )
    splitter = _Splitter(run, federation, holdings, was_called)
    sites = tuple(splitter.split(s) if s.name in was_called else s for s in holdings.sites)
    # Another bound on the federation's gaps asks every site for other decisions.
    has_same_bounds = (run.plan.federation_fairness, run.plan.aim) == (
        plan.federation_fairness,
        plan.aim,
    )
    models = {
        site.name: run.models.site_models[name]
        for site in sites
        if has_same_bounds
        and (name := was_called.get(site.name))
        and _same(site.settings, run.site_settings(name), _DECIDING_KEYS)
    }
    manifest["from"] = digest(compact_json(run.manifest))
    manifest["command"] += " --from EARLIER_RUN"
    earlier = Earlier(run.models.encoding, models)
    return StartingPoint(replace(holdings, sites=sites), manifest, earlier)


class _Splitter:
    """Encodes the rows as the earlier run did, to find that run's among them."""

    def __init__(
        self, run: FinishedRun, federation: Federation, holdings: Holdings, names: dict[str, str]
    ) -> None:
        self._run, self._federation, self._names = run, federation, names
        present, models = set(map(name_key, holdings.features.columns)), run.models
        as_before = []
        for site in (site for site in holdings.sites if site.name in names):
            lacked = models.lacked.get(names[site.name], ())
            read = (
                name for name in models.encoding_of(names[site.name]).names if name not in lacked
            )
            if gone := [name for name in read if name_key(name) not in present - {*site.absent}]:
                raise EvenhandError(
                    f"Site {quoted(site.name)} no longer has {listed(gone)} as a feature, which "
                    f"its earlier model reads, so its earlier rows cannot be told. {_AFRESH}"
                )
            as_before.append(replace(site, absent=tuple(map(name_key, lacked))))
        self._features, self._design = holdings.features, None
        if models.share_encoding:
            holdings = replace(holdings, sites=tuple(as_before))
            self._design = lacking.encoded(holdings, models.encoding)
        self._hashes = np.zeros(holdings.features.height, np.uint64)
        for site in as_before:
            source = np.sort(np.concatenate([rows.source for rows in site.parts]))
            self._hashes[source] = design_hashes(self._encoded(names[site.name], source))

    def _encoded(self, name: str, source: np.ndarray) -> Design:
        if self._design is not None:
            return self._design.take(source)
        return self._run.models.encoding_of(name).transform(self._features[source])

    def split(self, site: SiteData) -> SiteData:
        name, now = self._names[site.name], SeenRows.of(site, self._hashes)
        seen = self._run.seen_rows.get(name) or self._replayed(site, name)
        earlier = seen.roles_of(now.fingerprints)
        trained, found = (int((each == Role.TRAINED).sum()) for each in (seen.roles, earlier))
        is_remapped = not _same(site.settings, self._run.site_settings(name), ("scale", "recode"))
        if found < trained / 2 and is_remapped:
            raise EvenhandError(
                f"Site {quoted(site.name)} has changed its `scale` or `recode`, so its earlier "
                f"rows cannot be told, and its earlier model no longer fits. {_AFRESH}"
            )
        # A row that steered the earlier model, and now has its outcome, cannot judge this one.
        source = all_rows(site).source
        new = np.flatnonzero(earlier[: len(source)] == Role.NEW)
        earlier[new[seen.once_steered(now, self._hashes[source[new]])]] = Role.TRAINED
        site = resplit(site, now.roles, earlier, has_test=_has_test(self._federation, site.name))
        if not len(site.train):
            raise EvenhandError(f"Site {quoted(site.name)} has only held-out rows left. {_AFRESH}")
        if found == trained:
            return site
        warning = (
            f"Of the {counted(trained, 'row')} that the earlier run trained on, "
            f"{trained - found:,} cannot be found. Any that were edited count as new rows, and may "
            "be held out."
        )
        return replace(site, warnings=(*site.warnings, warning))

    def _replayed(self, site: SiteData, name: str) -> SeenRows:
        """The run's mean effects, which are of its training rows, show if the replay is right."""
        run = self._run
        settings, counts = run.site_settings(name), run.results.sites[name].rows
        # The run does not say whether a site that joined it had a test file.
        for had_test in (False, True):
            if before := replayed(site, settings, counts, run.plan.seed, had_test=had_test):
                rows = self._encoded(name, before.train.source)
                effects = run.models.site_models[name].mean_effects(rows)
                if np.allclose(effects, run.models.typical[name], rtol=0, atol=1e-6):
                    return SeenRows.of(before, self._hashes)
        raise EvenhandError(
            f"{_name(run)} has no rows.safetensors for site {quoted(site.name)}, and its rows are "
            "not the first in the site's table, so they cannot be kept from being held out. Put "
            "the new rows below the earlier ones, or train without --from."
        )


def _check_same_task(
    run: FinishedRun, federation: Federation, plan: Plan, holdings: Holdings
) -> None:
    if plan.classes or run.plan.classes:
        raise EvenhandError(
            "--from cannot go with `classes`, since it keeps each earlier yes or no decision where "
            f"it can. {_AFRESH}"
        )
    if run.plan.is_private and not plan.is_private:
        raise EvenhandError(
            f"{_name(run)} had `epsilon`, so its sites share no encoding to go on from. Set "
            f"`epsilon` again, or {_AFRESH.lower()}"
        )
    before, labels = run.labels, holdings.labels
    was_positive = cells.value_keys(before.positives or [before.positive])
    differs = {
        "label": name_key(run.federation.label) != name_key(federation.label),
        "positive": not {*was_positive} & {*cells.value_keys(labels.positives or [labels.positive])}
        or cells.value_keys([before.negative])[0] in cells.value_keys(labels.positives),
        "model": (run.plan.model, run.plan.hidden) != (plan.model, plan.hidden),
    }
    if keys := [f"`{key}`" for key, is_different in differs.items() if is_different]:
        raise EvenhandError(f"{_name(run)} has another {' and '.join(keys)}. {_AFRESH}")


def _has_test(federation: Federation, site: str) -> bool:
    return (federation if federation.site_column else federation.sites[site]).test is not None


def _same(first: SiteSettings, second: SiteSettings, keys: tuple[str, ...]) -> bool:
    return all(getattr(first, key) == getattr(second, key) for key in keys)


def _name(run: FinishedRun) -> str:
    return "The earlier run" if run.path is None else f"The earlier run, {run.path},"
