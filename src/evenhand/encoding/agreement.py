"""The coordinator's side of agreeing on the encoding. It sees columns and sums, and no rows.

There are six steps, each a method of `_Agreement`:

1. Columns: which columns some site has, and none withholds.
2. Sizes: how large each column's numbers are, so that a site in other units can hold its back.
3. Cell counts: whether each column holds numbers, categories, or nothing of use.
4. Category names: the values that are common enough at some site to be named, but not where.
5. Histograms: how the numbers are spread, and how common each category is.
6. Finer histograms: the same numbers again, where many rows fell into one bin.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from evenhand.config.names import counted, entry_for, listed, quoted
from evenhand.config.plan import Plan
from evenhand.encoding import units
from evenhand.encoding.column_checks import (
    check_found,
    check_same_kinds,
    check_same_positive,
    shared_columns,
    stray_text_warning,
)
from evenhand.encoding.features import (
    CategoryFeature,
    CurveFeature,
    Encoding,
    Feature,
    LinearFeature,
    UsualSize,
)
from evenhand.encoding.histogram import FIRST_EDGES, Histogram
from evenhand.encoding.messages import (
    AskCategoryTable,
    AskCellCounts,
    AskColumns,
    AskFinerHistograms,
    AskHistograms,
    AskSizes,
    CategoryTable,
    CellCounts,
    Columns,
    Histograms,
    SizeVotes,
    UsualSizes,
)
from evenhand.encoding.named_columns import BLANK, CONSTANT, check_named_columns
from evenhand.encoding.summaries import Summariser
from evenhand.encoding.union import union
from evenhand.errors import EvenhandError
from evenhand.limits import MAX_CATEGORIES, MAX_WIDTH, check_limit
from evenhand.protocol.messages import Done
from evenhand.protocol.sites import Sites

# A column is numeric when at most this share of its filled cells is text, such as "unknown".
_STRAY_TEXT_SHARE = 0.1
# Training rows -> knots. More knots follow a curve more closely, and need more rows to fit.
_KNOTS_BY_ROWS = {300: 8, 3_000: 12, 25_000: 64}
# Bins for each column. More of them place the knots more exactly, and make longer messages.
_FEWEST_BINS = 256
_MOST_BINS = 2048
# Over all columns, unless that leaves each too few: a megabyte of counts.
_BINS_IN_ALL = 131_072
# The last exchange cuts up a bin that holds more than one such part of the rows between two knots.
_PARTS_PER_KNOT = 16
# Where sites split between two units, the smaller half needs knots of its own.
_FINER_IN_TWO_UNITS = 4
# Room for some 500 short names. More take a second exchange, and seldom a third.
_FIRST_TABLE_CELLS = 768
_SIGNS = {"up": 1, "down": -1, None: 0}


def agree_encoding(plan: Plan, sites: Sites | Summariser, *, check_units: bool = True) -> Encoding:
    agreement = _Agreement(sites, plan.privacy.floor)
    agreement.find_shared_columns()
    usual_sizes = agreement.compare_sizes() if check_units else ()
    agreement.choose_kinds()
    agreement.collect_category_names()
    agreement.count_bins_and_categories()
    knots = plan.training.knots or default_knots(agreement.rows)
    agreement.count_finer_bins(knots)

    features = agreement.features(knots, plan.monotone, linear=plan.model == "logistic")
    warnings = agreement.warnings()
    if not features:
        raise EvenhandError(
            "No column is left to be a feature. The label, the sensitive columns and those under "
            f"`drop` are none. {' '.join(warnings)}".strip()
        )
    _check_width(sum(feature.slots for feature in features))
    warnings += check_named_columns(plan, features, agreement.left_out())
    return Encoding(tuple(features), warnings, usual_sizes=usual_sizes)


def default_knots(rows: int) -> int:
    """Interpolated in the logarithm of the rows, and flat beyond the ends."""
    log_rows = np.log(list(_KNOTS_BY_ROWS))
    return round(float(np.interp(np.log(rows), log_rows, list(_KNOTS_BY_ROWS.values()))))


class _Agreement:
    """What the coordinator has learnt so far. Columns go by their keys.

    After the third step, each column still in use is in `_histograms` or in `_categories`.
    """

    def __init__(self, sites: Sites | Summariser, floor: int) -> None:
        self._sites, self._floor = sites, floor
        self.rows = 0  # training rows, over all sites
        self._offers: list[Columns] = []
        self._names: dict[str, str] = {}
        self._filled_cells: dict[str, int] = {}
        self._histograms: dict[str, Histogram] = {}
        self._categories: dict[str, list[str]] = {}
        self._commonest_first: dict[str, tuple[int, ...]] = {}
        self._left_out: dict[str, list[str]] = {}  # reason -> names
        self._in_two_units: set[str] = set()
        self._other_warnings: list[str] = []

    def find_shared_columns(self) -> None:
        """Step 1."""
        self._offers = list(self._sites.broadcast(AskColumns(), Columns))
        self._names, warnings = shared_columns(self._offers)
        self._other_warnings += warnings
        if len(self._offers) > 1:  # One host's sites were read under one file, which was checked.
            check_same_positive(self._offers)
            self._other_warnings += check_found(
                (offer.unfound for offer in self._offers), self._names.values()
            )

    def compare_sizes(self) -> tuple[UsualSize, ...]:
        """Step 2."""
        offers = self._offers
        numeric = {key for offer in offers for key in offer.all_numbers}
        numeric -= {key for offer in offers for key in offer.categorical}
        names = {key: name for key, name in self._names.items() if key in numeric}
        if not names:
            return ()
        usual, warnings = units.usual_sizes(
            names, self._sites.total(AskSizes(list(names)), SizeVotes)
        )
        self._other_warnings += warnings.values()
        self._in_two_units = set(warnings)
        if usual:
            self._sites.broadcast(UsualSizes(list(map(list, usual))), Done)
        return usual

    def choose_kinds(self) -> None:
        """Step 3. Sorts the columns into numbers, categories and those that are left out."""
        counts = self._sites.total(AskCellCounts(list(self._names)), CellCounts)
        self.rows = int(counts.rows[0])
        declared = {key for offer in self._offers for key in offer.categorical}
        for position, key in enumerate(self._names):
            self._choose_kind(key, counts, position, is_declared_categorical=key in declared)
        inferred = {key: self._names[key] for key in self._filled_cells if key not in declared}
        check_same_kinds(self._offers, inferred)

    def collect_category_names(self) -> None:
        """Step 4. A column's categories are all those that any site names."""
        if not (keys := list(self._categories)):
            return

        def summed_table(cells: int) -> np.ndarray:
            return self._sites.total(AskCategoryTable(keys, cells), CategoryTable).table

        by_position = {str(position): self._categories[key] for position, key in enumerate(keys)}
        for named in sorted(union(summed_table, _FIRST_TABLE_CELLS, "names of categories")):
            position, _, name = named.partition(" ")
            by_position.get(position, []).append(name)
        _check_width(sum(min(len(names), MAX_CATEGORIES) for names in self._categories.values()))

    def count_bins_and_categories(self) -> None:
        """Step 5. Leaves out the columns of categories that turn out to say nothing."""
        category_counts = self._count(AskHistograms, dict(self._categories), share_to_cut=0)
        for key, counts in category_counts.items():
            self._keep_common_categories(key, counts)

    def count_finer_bins(self, knots: int) -> None:
        """Step 6. Leaves out the columns that hold one number in every row."""
        self._count(AskFinerHistograms, {}, share_to_cut=1 / (_PARTS_PER_KNOT * knots))
        for key, histogram in list(self._histograms.items()):
            if not histogram.varies and self._filled_cells[key] == self.rows:
                self._leave_out(key, CONSTANT)

    def features(self, knots: int, monotone: Mapping[str, str], *, linear: bool) -> list[Feature]:
        """A feature for each column in use. Their slots lie end to end."""
        features: list[Feature] = []
        start = 0
        for key, name in self._names.items():
            sign = _SIGNS[entry_for(name, monotone)]
            if key in self._categories:
                categories = tuple(self._categories[key])
                ranked = self._commonest_first[key]
                features.append(CategoryFeature(name, start, categories, ranked))
            elif key not in self._histograms:
                continue  # It was left out.
            elif linear:
                centre, scale = self._histograms[key].centre_and_scale()
                features.append(LinearFeature(name, start, centre, scale, sign))
            else:
                most = knots * _FINER_IN_TWO_UNITS if key in self._in_two_units else knots
                features.append(CurveFeature(name, start, self._histograms[key].knots(most), sign))
            start += features[-1].slots
        return features

    def left_out(self) -> dict[str, str]:
        """By column, the reason."""
        return {name: reason for reason, names in self._left_out.items() for name in names}

    def warnings(self) -> tuple[str, ...]:
        left_out = [
            f"Left out as {reason}: {listed(sorted(names))}."
            for reason, names in self._left_out.items()
        ]
        return (*left_out, *self._other_warnings)

    def _choose_kind(
        self, key: str, counts: CellCounts, position: int, *, is_declared_categorical: bool
    ) -> None:
        numbers, texts = int(counts.numbers[position]), int(counts.texts[position])
        filled = self._filled_cells[key] = numbers + texts
        if not filled:
            self._leave_out(key, BLANK)
        elif is_declared_categorical:
            self._categories[key] = []
        elif counts.dates[position] > filled / 2:
            self._leave_out(key, "dates (give an age or a duration in their place)")
        elif counts.identifying[position] > filled / 2:
            self._leave_out(key, "identifiers (if one names a person, make it the `unit`)")
        elif texts <= _STRAY_TEXT_SHARE * filled:
            whole = not counts.fractions[position]
            self._histograms[key] = Histogram(
                FIRST_EDGES, counts.magnitudes[position], whole, self._floor
            )
            if texts:
                self._other_warnings.append(stray_text_warning(self._names[key], texts))
        else:
            self._categories[key] = []
            if numbers > texts:
                self._other_warnings.append(
                    f"{quoted(self._names[key])} is read as categories, since it holds text among "
                    f"its numbers ({counted(texts, 'cell')}). If that text marks a missing value, "
                    "list it under `missing`."
                )

    def _count(
        self, ask: type[AskHistograms], categories: dict[str, list[str]], *, share_to_cut: float
    ) -> dict[str, np.ndarray]:
        """Refines every histogram in one exchange. Returns the counts of these categories."""
        wanted_bins = min(self.rows / 2, _BINS_IN_ALL / max(len(self._names), 1))
        bins = int(np.clip(wanted_bins, _FEWEST_BINS, _MOST_BINS))
        grids = {
            key: histogram.finer_edges(bins, share_to_cut)
            for key, histogram in self._histograms.items()
        }
        request = ask(
            columns=list(grids),
            edges=np.concatenate([np.zeros(0), *grids.values()]),
            lengths=[len(edges) for edges in grids.values()],
            categories=categories,
        )
        # The reply is one array: each column's bins, and then each column's categories.
        unread = self._sites.total(request, Histograms).counts
        for key, edges in grids.items():
            bin_counts, unread = np.split(unread, [len(edges) - 1])
            self._histograms[key] = replace(self._histograms[key], edges=edges, counts=bin_counts)
        category_counts = {}
        for key, names in categories.items():
            category_counts[key], unread = np.split(unread, [len(names)])
        return category_counts

    def _keep_common_categories(self, key: str, counts: np.ndarray) -> None:
        names = self._categories[key]
        if not names:
            reason = f"too varied (no value is held by {self._floor} rows or units of a site)"
            self._leave_out(key, reason)
        elif counts.max() == self.rows:
            self._leave_out(key, CONSTANT)
        elif len(names) > MAX_CATEGORIES:
            commonest = np.argsort(-counts, kind="stable")[:MAX_CATEGORIES]
            self._categories[key] = [names[position] for position in np.sort(commonest)]
            counts = counts[np.sort(commonest)]
            self._other_warnings.append(
                f"{quoted(self._names[key])} has {len(names):,} categories. The commonest "
                f"{MAX_CATEGORIES:,} get a weight each, and the rest share one."
            )
        self._commonest_first[key] = tuple(np.argsort(-counts, kind="stable").tolist())

    def _leave_out(self, key: str, reason: str) -> None:
        self._left_out.setdefault(reason, []).append(self._names[key])
        self._histograms.pop(key, None)
        self._categories.pop(key, None)
        self._filled_cells.pop(key, None)


def _check_width(slots: int) -> None:
    check_limit("The encoding", slots, "weights", MAX_WIDTH, "List columns under `drop`.")
