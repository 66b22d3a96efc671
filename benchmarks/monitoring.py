"""How often `monitor` raises a false alarm in a year, and how soon it finds a real change.

A study's rows stand for a population. Each site's rows and each month's are drawn from it with
replacement, so nothing changes unless a case says so. Every series has a site of its own, since a
reference's luck lasts all year.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import special

import evenhand
from benchmarks import studies
from benchmarks.studies import Settings
from benchmarks.tables import print_table

MONTHS, CHANGE_MONTH = 12, 7
_FAIRNESS = {"demographic_parity": 0.05, "equalized_odds": 0.1}
_KEPT_KEYS = ("label", "positive", "classes", "sensitive", "categorical", "use_sensitive")
_PEERS = ("PSI > 0.1", "KS or χ²")


class Case(NamedTuple):
    study: str
    site_rows: int  # with those held out; for "stays", patients
    month_rows: int
    sites_together: int = 50


class Change(NamedTuple):
    name: str
    columns: tuple[str, ...]  # that it moves. With none, any alarm counts as finding it.
    apply: Callable[[pl.DataFrame, np.random.Generator], pl.DataFrame]


UNCHANGED = [
    Case("credit", 200, 50),
    Case("credit", 200, 5_000),
    Case("credit", 5_000, 2_000, 20),
    Case("adult", 1_000, 500),
    Case("stroke", 500, 100),
    Case("students", 2_000, 500),
    Case("acs", 1_000, 2_000, 1),
    Case("stays", 2_000, 500, 10),
    Case("stroke_outcome", 500, 100),
    Case("students_result", 2_000, 500),
]
CHANGED = [Case("credit", 1_000, 200), Case("credit", 5_000, 1_000, 20)]


def _some(column: str, share: float, value: object) -> Callable[..., pl.DataFrame]:
    def apply(rows: pl.DataFrame, generator: np.random.Generator) -> pl.DataFrame:
        chosen = pl.Series(generator.random(rows.height) < share)
        name = _population("credit")[0]["label"] if column == "label" else column
        return rows.with_columns(pl.when(chosen).then(value).otherwise(name).alias(name))

    return apply


def _everyone(column: str, value: pl.Expr) -> Callable[..., pl.DataFrame]:
    return lambda rows, _: rows.with_columns(value.round().cast(rows[column].dtype).alias(column))


_AGE = pl.col("AGE")
CHANGES = [
    Change("Age up 3 years (0.33 SD)", ("AGE",), _everyone("AGE", _AGE + 3.0)),
    Change("Age 1.4 times as spread", ("AGE",), _everyone("AGE", 34 + (_AGE - 34) * 1.4)),
    Change("A bill in cents", ("BILL_AMT1",), _everyone("BILL_AMT1", pl.col("BILL_AMT1") * 100.0)),
    Change("5% of limits blank", ("LIMIT_BAL",), _some("LIMIT_BAL", 0.05, None)),
    Change("5% in a new category", ("EDUCATION",), _some("EDUCATION", 0.05, 9)),
    Change("Defaults up from 22% to 30%", (), _some("label", 0.1, 1)),
    Change(
        "A quarter of men more overdue",
        ("PAY_0",),
        _some("PAY_0", 0.25, pl.when(pl.col("SEX") == 1).then(2).otherwise("PAY_0")),
    ),
]


def run(unchanged_series: int = 200, changed_series: int = 40) -> None:
    sizes = ("Site's rows", "Rows a month")
    print_table(
        f"Years of unchanged data with any alarm, of {unchanged_series}",
        ("Study", *sizes, "Evenhand", *_PEERS),
        (_false_alarms(case, unchanged_series) for case in UNCHANGED),
    )
    print_table(
        f"A change from month {CHANGE_MONTH}: found, in a median of months, of {changed_series}",
        ("Change", *sizes, "Evenhand", "Another column named", *_PEERS),
        (row for case in CHANGED for row in _detections(case, changed_series)),
    )


@cache
def _population(study: str) -> tuple[Settings, pl.DataFrame]:
    if study == "stays":  # The readmission study with every stay, so that patients repeat.
        settings = studies.readmission(0) | {"unit": "patient_nbr"}
        stays = studies._read("diabetes_readmission").drop("encounter_id")
        table = stays.with_columns(pl.col("readmitted") == "<30")
    else:
        settings = (studies.STUDIES | studies.CLASS_STUDIES)[study](0)
        table = pl.concat([settings["data"], settings["test"]]).drop(settings["site_column"])
    return {key: settings[key] for key in (*_KEPT_KEYS, "unit") if key in settings}, table


def _drawn(study: str, count: int, generator: np.random.Generator) -> pl.DataFrame:
    settings, table = _population(study)
    if (unit := settings.get("unit")) is None:
        return table[generator.integers(table.height, size=count)]
    people = table[unit].unique().sort()
    drawn = people.gather(generator.integers(len(people), size=count)).to_frame().with_row_index()
    return (
        drawn.join(table, on=unit, maintain_order="left_right").drop(unit).rename({"index": unit})
    )


def _sites(case: Case, count: int) -> Iterator[tuple[evenhand.Run, str, pl.DataFrame]]:
    """Each site's run, its name and its rows."""
    settings, _ = _population(case.study)
    for seed, first in enumerate(range(0, count, case.sites_together)):
        generator = np.random.default_rng([seed, case.site_rows, case.month_rows])
        names = [f"site {at}" for at in range(first, min(first + case.sites_together, count))]
        tables = {name: _drawn(case.study, case.site_rows, generator) for name in names}
        sites = {name: {"data": table} for name, table in tables.items()}
        run = evenhand.train(settings | {"fairness": _FAIRNESS, "sites": sites}, seed=seed)
        yield from ((run, name, table) for name, table in tables.items())


def _year(case: Case, generator: np.random.Generator) -> pl.DataFrame:
    """A patient's stays fall in any months."""
    rows = _drawn(case.study, MONTHS * case.month_rows, generator)
    return rows.with_columns(month=generator.permutation(rows.height) % MONTHS + 1)


def _false_alarms(case: Case, series: int) -> tuple[object, ...]:
    alarmed = []
    for number, (run, site, trained_on) in enumerate(_sites(case, series)):
        year = _year(case, np.random.default_rng([number, case.month_rows]))
        results = evenhand.monitor(run, year, site=site, by="month")
        peers = _peer_alarms(case, trained_on, year, list(results["columns"]))
        alarmed.append([bool(results["alarms"]), *peers.any(axis=(1, 2))])
    shares = (f"{share:.1%}" for share in np.mean(alarmed, axis=0))
    return case.study, f"{case.site_rows:,}", f"{case.month_rows:,}", *shares


def _detections(case: Case, series: int) -> Iterator[tuple[object, ...]]:
    sites = list(_sites(case, series))
    for change in CHANGES:
        first_alarms, misnamed = [], []
        for number, (run, site, trained_on) in enumerate(sites):
            generator = np.random.default_rng([number, case.month_rows])
            year = _year(case, generator)
            is_later = year["month"] >= CHANGE_MONTH
            before, after = year.filter(~is_later), year.filter(is_later)
            year = pl.concat([before, change.apply(after, generator)], how="vertical_relaxed")
            results = evenhand.monitor(run, year, site=site, by="month")
            raised = [
                int(alarm["raised"])
                for alarm in results["alarms"]
                if alarm["name"] in change.columns or not change.columns
            ]
            peers = _peer_alarms(case, trained_on, year, change.columns).any(axis=1)
            months = [raised, *(np.flatnonzero(by_month) + 1 for by_month in peers)]
            first_alarms.append([min(one, default=0) for one in months])
            misnamed.append(bool(set(results["drifted"]) - set(change.columns)))
        ours, *peers = map(_found, np.transpose(first_alarms))
        if not change.columns:
            peers = ["–"] * len(_PEERS)  # They do not look at outcomes.
        sizes = f"{case.site_rows:,}", f"{case.month_rows:,}"
        yield change.name, *sizes, ours, f"{np.mean(misnamed):.0%}", *peers


def _found(first_alarms: np.ndarray) -> str:
    """An alarm that came before the change did not find it."""
    delays = first_alarms[first_alarms >= CHANGE_MONTH] - CHANGE_MONTH + 1
    share = f"{len(delays) / len(first_alarms):.0%}"
    return f"{share}, {np.median(delays):g}" if len(delays) else share


def _peer_alarms(
    case: Case, trained_on: pl.DataFrame, year: pl.DataFrame, columns: Sequence[str]
) -> np.ndarray:
    """[peer, column, month]. The tests share 5% among the table's columns, in each month anew."""
    codes = _population(case.study)[0].get("categorical", ())
    alarms = np.zeros((len(_PEERS), len(columns), MONTHS), bool)
    in_month = [(year["month"] == month + 1).to_numpy() for month in range(MONTHS)]
    for position, name in enumerate(columns):
        both = pl.concat([trained_on.select(name), year.select(name)], how="vertical_relaxed")[name]
        is_number = both.dtype.is_numeric() and name not in codes
        bins = _plain_bins(both, trained_on.height, is_number)
        values = both.cast(pl.Float64).to_numpy() if is_number else bins
        (old_bins, new_bins), (old, new) = (
            np.split(one, [trained_on.height]) for one in (bins, values)
        )
        for month, rows in enumerate(in_month):
            table = np.array([np.bincount(one, minlength=12) for one in (old_bins, new_bins[rows])])
            table = table[:, table.any(axis=0)]
            shares = np.maximum(table / table.sum(axis=1, keepdims=True), 1e-4)
            psi = np.sum((shares[1] - shares[0]) * np.log(shares[1] / shares[0]))
            chance = _ks(old, new[rows]) if is_number else _chi_square(table)
            alarms[:, position, month] = psi > 0.1, chance < 0.05 / (trained_on.width - 1)
    return alarms


def _plain_bins(both: pl.Series, old_rows: int, is_number: bool) -> np.ndarray:
    """The site's tenths or its ten commonest values; then the rest, and blanks."""
    old = both.head(old_rows).drop_nulls()
    if is_number:
        cuts = np.quantile(old.to_numpy(), np.arange(1, 10) / 10) if len(old) else []
        bins = np.searchsorted(cuts, both.cast(pl.Float64).to_numpy())
    else:
        counts = old.rename("value").value_counts().sort("count", "value", descending=True)
        commonest = counts["value"].head(10)
        places = range(len(commonest))
        bins = both.replace_strict(commonest, places, default=10, return_dtype=pl.Int64).to_numpy()
    return np.where(both.is_null().to_numpy(), 11, bins).astype(np.intp)


def _ks(old: np.ndarray, new: np.ndarray) -> float:
    """The large-sample p-value, without the checks that would make SciPy's call slow here."""
    old, new = (np.sort(values[~np.isnan(values)]) for values in (old, new))
    if not (len(old) and len(new)):
        return 1.0
    both = np.concatenate([old, new])
    apart = old.searchsorted(both, "right") / len(old) - new.searchsorted(both, "right") / len(new)
    return special.kolmogorov(np.abs(apart).max() * np.sqrt(len(old) * len(new) / len(both)))


def _chi_square(table: np.ndarray) -> float:
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    return special.chdtrc(max(table.shape[1] - 1, 1), ((table - expected) ** 2 / expected).sum())
