"""The coordinator's side of agreeing on the encoding, in five exchanges and from no rows."""

from collections.abc import Sequence

import numpy as np

from evenhand.config.names import counted, listed, name_key, nearest, quoted
from evenhand.config.plan import Plan
from evenhand.dataset.holdings import Holdings
from evenhand.encoding.features import (
    CategoryFeature,
    CurveFeature,
    Encoding,
    Feature,
    LinearFeature,
)
from evenhand.encoding.histogram import FIRST_EDGES, Histogram
from evenhand.encoding.messages import (
    AskCategories,
    AskCellCounts,
    AskColumns,
    AskFinerHistograms,
    AskHistograms,
    CategoryNames,
    CellCounts,
    Columns,
    Histograms,
)
from evenhand.encoding.summaries import Summariser
from evenhand.errors import EvenhandError
from evenhand.limits import MAX_CATEGORIES, MAX_WIDTH, PRIVACY_FLOOR, check_limit
from evenhand.protocol.sites import Sites

# A column is numeric when at most this share of its filled cells is text.
_STRAY_TEXT = 0.1
_BINS_IN_ALL = 131_072


def default_knots(rows: int) -> int:
    return round(np.interp(np.log(rows), np.log([300, 3_000, 25_000]), [8, 12, 64]))


def agree_encoding(plan: Plan, sites: Sites | Summariser) -> Encoding:
    agreement = _Agreement(sites)
    knots = plan.training.knots or default_knots(agreement.rows)
    agreement.refine(knots)
    features: list[Feature] = []
    start = 0
    for key, name in agreement.names.items():
        if key in agreement.categories:
            features.append(CategoryFeature(name, start, tuple(agreement.categories[key])))
        elif key not in agreement.histograms:
            continue
        elif plan.model == "logistic":
            features.append(
                LinearFeature(name, start, *agreement.histograms[key].centre_and_scale())
            )
        else:
            features.append(CurveFeature(name, start, agreement.histograms[key].knots(knots)))
        start += features[-1].slots
    warnings = agreement.warnings()
    if not features:
        raise EvenhandError(
            "No column is left to be a feature. The label, the sensitive columns and those under "
            f"`drop` are none. {' '.join(warnings)}".strip()
        )
    check_limit("The encoding", start, "weights", MAX_WIDTH, "List columns under `drop`.")
    return Encoding(tuple(features), warnings)


def check_site(encoding: Encoding, holdings: Holdings) -> tuple[str, ...]:
    """Refuses a joining site that an existing encoding does not fit, and returns its warnings."""
    where = f"Site {listed(site.name for site in holdings.sites)}"
    # A withheld column that is still there is a row index, which no site needs to protect.
    protected = set(holdings.withheld) - set(map(name_key, holdings.features.columns))
    if barred := [name for name in encoding.names if name_key(name) in protected]:
        raise EvenhandError(
            f"{where} keeps {listed(barred)} from being a feature, but the run's models read it. "
            "Train again with this site included, or change its `sensitive`, `unit` or `drop`."
        )
    for site in holdings.sites:
        offered = [name for name in holdings.features.columns if name_key(name) not in site.absent]
        encoding.transform(holdings.features[offered].clear(), f"The data of {quoted(site.name)}")
    unreadable = encoding.unreadable(holdings.features)
    for name, count in unreadable.items():
        if count > holdings.features.height / 2:
            raise EvenhandError(
                f"{where} has text in {quoted(name)}, where the run's models read numbers. Write "
                "it as the other sites do, or list marks for no value under `missing`."
            )
    warnings = [_stray_text(name, count) for name, count in unreadable.items()]
    unknown = encoding.unknown(encoding.transform(holdings.features))
    if names := [
        name for name, rows in unknown.items() if len(rows) > holdings.features.height / 2
    ]:
        warnings.append(
            f"In most rows, the run's models do not know the category in {listed(names)}. Check "
            "that it is written as at the other sites."
        )
    return tuple(warnings)


def _stray_text(name: str, count: int) -> str:
    return (
        f"{quoted(name)} is read as numbers, and text in it as missing ({counted(count, 'cell')})."
        " If it holds codes, list it under `categorical`."
    )


class _Agreement:
    def __init__(self, sites: Sites | Summariser) -> None:
        self._sites = sites
        self._left_out: dict[str, list[str]] = {}
        self._notes: list[str] = []
        offers = sites.broadcast(AskColumns(), Columns)
        self.names = _shared_columns(offers)
        self.histograms: dict[str, Histogram] = {}
        self.categories: dict[str, list[str]] = {}
        self._filled: dict[str, int] = {}
        counts = sites.total(AskCellCounts(list(self.names)), CellCounts)
        self.rows = int(counts.rows[0])
        declared = {key for offer in offers for key in offer.categorical}
        for position, key in enumerate(self.names):
            self._choose_kind(key, position, counts, key in declared)
        _check_kinds(offers, {k: self.names[k] for k in self._filled if k not in declared})
        replies = sites.broadcast(AskCategories(list(self.categories)), CategoryNames)
        for position, key in enumerate(self.categories):
            self.categories[key] = sorted({n for reply in replies for n in reply.names[position]})
        slots = sum(min(len(names), MAX_CATEGORIES) for names in self.categories.values())
        check_limit("The encoding", slots, "weights", MAX_WIDTH, "List columns under `drop`.")

    def refine(self, knots: int) -> None:
        """Resolves the histograms twice over, and leaves out what turns out to say nothing."""
        bins = int(np.clip(min(self.rows / 2, _BINS_IN_ALL / max(len(self.names), 1)), 256, 2048))
        counts = self._count(AskHistograms, bins, 0, self.categories)
        for key in list(self.categories):
            own, counts = np.split(counts, [len(self.categories[key])])
            self._keep_common(key, own)
        self._count(AskFinerHistograms, bins, 1 / (16 * knots), {})
        for key, found in list(self.histograms.items()):
            if not found.varies and self._filled[key] == self.rows:
                self._leave_out(key, "constant")

    def warnings(self) -> tuple[str, ...]:
        left_out = (
            f"Left out as {reason}: {listed(sorted(names))}."
            for reason, names in self._left_out.items()
        )
        return (*left_out, *self._notes)

    def _choose_kind(self, key: str, position: int, counts: CellCounts, declared: bool) -> None:
        numbers, texts = int(counts.numbers[position]), int(counts.texts[position])
        filled = self._filled[key] = numbers + texts
        if not filled:
            self._leave_out(key, "blank at every site")
        elif declared:
            self.categories[key] = []
        elif counts.dates[position] > filled / 2:
            self._leave_out(key, "dates (give an age or a duration in their place)")
        elif counts.identifying[position] > filled / 2:
            self._leave_out(key, "identifiers (if one names a person, make it the `unit`)")
        elif texts <= _STRAY_TEXT * filled:
            whole = not counts.fractions[position]
            self.histograms[key] = Histogram(FIRST_EDGES, counts.magnitudes[position], whole)
            if texts:
                self._notes.append(_stray_text(self.names[key], texts))
        else:
            self.categories[key] = []
            if numbers > texts:
                self._notes.append(
                    f"{quoted(self.names[key])} is read as categories, since it holds text among "
                    f"its numbers ({counted(texts, 'cell')}). If that text marks a missing value, "
                    "list it under `missing`."
                )

    def _count(
        self, ask: type[AskHistograms], bins: int, share: float, categories: dict[str, list[str]]
    ) -> np.ndarray:
        """Cuts up the bins that hold `share` of a column. Returns the categories' counts."""
        grids = {
            key: found.refined(bins, share * (found.counts.sum() - found.counts.max()))
            for key, found in self.histograms.items()
        }
        edges = np.concatenate([np.zeros(0), *grids.values()])
        request = ask(list(grids), edges, [len(grid) for grid in grids.values()], dict(categories))
        counts = self._sites.total(request, Histograms).counts
        for key, grid in grids.items():
            own, counts = np.split(counts, [len(grid) - 1])
            self.histograms[key] = Histogram(grid, own, self.histograms[key].whole)
        return counts

    def _keep_common(self, key: str, counts: np.ndarray) -> None:
        names = self.categories[key]
        if not names:
            reason = f"too varied (no value is held by {PRIVACY_FLOOR} rows or units of a site)"
            self._leave_out(key, reason)
        elif counts.max() == self.rows:
            self._leave_out(key, "constant")
        elif len(names) > MAX_CATEGORIES:
            commonest = np.argsort(-counts, kind="stable")[:MAX_CATEGORIES]
            self.categories[key] = [names[i] for i in np.sort(commonest)]
            self._notes.append(
                f"{quoted(self.names[key])} has {len(names):,} categories. The commonest "
                f"{MAX_CATEGORIES:,} get a weight each, and the rest share one."
            )

    def _leave_out(self, key: str, reason: str) -> None:
        self._left_out.setdefault(reason, []).append(self.names[key])
        for kind in (self.histograms, self.categories, self._filled):
            kind.pop(key, None)


def _first(maps: Sequence[dict[str, str]], key: str) -> str | None:
    return min((found[key] for found in maps if key in found), default=None)


def _shared_columns(offers: Sequence[Columns]) -> dict[str, str]:
    """The columns that no site withholds, with their spelling. Every site must have them."""
    withheld = {key for offer in offers for key in offer.withheld}
    keys = sorted({key for offer in offers for key in offer.present} - withheld)
    names = {key: _first([offer.spellings for offer in offers], key) or key for key in keys}
    lacking = {}
    for key in keys:
        sites = [o.absent.get(key) if key in o.present else o.first_site for o in offers]
        if any(sites):
            lacking[key] = min(filter(None, sites))
    if lacking:
        key, *others = lacking
        holder = _first([offer.present for offer in offers], key)
        twin = nearest(key, (names[other] for other in others if lacking[other] != lacking[key]))
        hint = f" Is {quoted(twin)} the same column?" if twin else ""
        raise EvenhandError(
            f"Site {quoted(lacking[key])} has no column {quoted(names[key])}, but site "
            f"{quoted(holder)} does.{hint} Every site needs every feature, even if blank. Give "
            f"the files the same columns, or list {listed(names[k] for k in lacking)} under `drop`."
        )
    return names


def _check_kinds(offers: Sequence[Columns], names: dict[str, str]) -> None:
    for key, name in names.items():
        numeric = _first([offer.all_numbers for offer in offers], key)
        wordy = _first([offer.all_text for offer in offers], key)
        if numeric and wordy:
            raise EvenhandError(
                f"The column {quoted(name)} holds numbers at site {quoted(numeric)}, but text at "
                f"site {quoted(wordy)}. Write it the same way at both, or list it under "
                "`categorical`, or list the text under `missing`."
            )
