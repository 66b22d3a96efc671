"""Drift in each column that the model reads, and in the mix of each sensitive column's groups."""

import numpy as np
import polars as pl

from evenhand.config.names import entry_for, name_key, quoted
from evenhand.encoding.features import CategoryFeature, Feature
from evenhand.encoding.profile import FeatureCells, read_feature
from evenhand.monitoring import bins, earlier_runs
from evenhand.monitoring.distributions import Judged, judge_bins, judge_signs
from evenhand.monitoring.drift import Expected
from evenhand.monitoring.findings import FALSE_ALARMS, Watch
from evenhand.monitoring.groups import GroupReader, Groups, group_keys
from evenhand.monitoring.reference import Counts, Reference
from evenhand.tables.cells import categories, look_up

_BLANK = "(blank)"
_NUMBER = "{:,.7g}"


def judge_columns(watch: Watch, groups: GroupReader, by: str | None) -> dict[str, Judged]:
    model, reference, rows = watch.subject.model, watch.subject.reference, watch.rows
    encoding = model.encoding
    features = set(map(name_key, encoding.names))
    sensitive = [name for name in groups.present if name_key(name) not in features]
    error = FALSE_ALARMS["column"] / max(len(features) + len(sensitive), 1)

    def names_the_periods(name: str) -> bool:
        if by is None or name_key(name) != name_key(by):
            return False
        watch.unjudged.append(f"Drift in {quoted(name)}, since it names the periods.")
        return True

    judged = {}
    columns = zip(encoding.features, encoding.spans, encoding.columns(rows.frame), strict=True)
    for position, (feature, span, column) in enumerate(columns):
        if names_the_periods(feature.name):
            continue
        slots = rows.design.index[:, span.start]
        cells = read_feature(feature, column, slots)
        if reference is None:
            signs = earlier_runs.column_signs(watch, position, cells)
            judged[feature.name] = judge_signs(watch, "column", feature.name, signs, error)
        else:
            example, floor = _example(column, cells), watch.subject.floor
            binned = _feature_bins(reference, feature, cells, slots, example, floor)
            judged[feature.name] = judge_bins(watch, "column", feature.name, *binned, error)
    for name in sensitive:
        if not names_the_periods(name):
            judged[name] = _judge_mix(watch, groups, name, error)
    if reference is None:
        watch.unjudged.append(earlier_runs.what_is_unjudged(watch.subject))
    return judged


def _feature_bins(
    reference: Reference,
    feature: Feature,
    cells: FeatureCells,
    slots: np.ndarray,
    example: str,
    floor: int,
) -> tuple[Expected, np.ndarray]:
    counts, cuts = reference.column(feature.name)
    if isinstance(feature, CategoryFeature):
        names = [*feature.categories, f"(new or rare categories{example})", _BLANK]
        return Expected(names, counts, doubtful=_barely_named(counts, floor)), slots - feature.start
    assert cuts is not None and cells.numbers is not None
    names = [*bins.range_names(cuts, _NUMBER), f"(text{example})", _BLANK]
    expected = Expected(names, counts, bins.RANGES, bins.tails(cuts, _NUMBER))
    return expected, bins.number_bins(cells, bins.ranges_of(cells.numbers, cuts))


def _example(column: pl.Series, cells: FeatureCells) -> str:
    """Names the commonest value that the encoding cannot place, if there is any."""
    strangers = categories(column.filter(cells.stranger))
    if not (strangers.codes >= 0).any():
        return ""
    commonest = np.bincount(strangers.codes[strangers.codes >= 0]).argmax()
    return f", such as {quoted(strangers.spellings[int(commonest)])}"


def _barely_named(counts: Counts, floor: int) -> np.ndarray:
    """Training rows chose which categories have a name, so new rows hold more of the others.

    As in Good and Turing's estimate, the excess is about the rows whose category only just got one.
    """
    rows, unit_rows = counts.rows[:-2], counts.unit_rows[:-2]
    is_close = (rows >= floor) & (rows**2 <= 1.5 * floor * unit_rows)
    doubtful = np.zeros(len(counts.rows))
    doubtful[-2] = rows[is_close].sum()
    return doubtful


def _judge_mix(watch: Watch, reader: GroupReader, name: str, error: float) -> Judged:
    subject = watch.subject
    if subject.reference is None:
        stored = earlier_runs.group_counts(subject, name)
    else:
        stored = dict(entry_for(name, subject.reference.groups) or {})
    in_no_group = stored.pop("", [0, 0])
    if not any(rows for rows, _ in stored.values()):
        watch.unjudged.append(f"Drift in {quoted(name)}, since the run has no groups for it.")
        return judge_signs(watch, "column", name, [], error)

    groups = reader.read((name,))
    keys = group_keys(list(stored), 1)
    shown = dict(zip(groups.keys, groups.rows.groups, strict=True))
    names = [*(shown.get(key, key[0]) for key in keys), "(new groups)", _BLANK]
    place = {key: position for position, key in enumerate(keys)}
    places = np.array([place.get(key, len(keys)) for key in groups.keys], np.int32)
    row_bins = look_up(places, groups.rows.codes, missing=len(keys) + 1)

    counts = Counts(*np.array([*stored.values(), [0, 0], in_no_group], np.float64).T)
    doubtful = np.zeros(len(names))
    if len(subject.model.settings.sensitive) > 1 and subject.model.settings.intersect:
        # Training put a row in no group for a blank in any column, and did not note which.
        doubtful[-1], counts.rows[-1], counts.unit_rows[-1] = counts.rows[-1], 0, 0
        row_bins[_blank_elsewhere(reader, groups)] = -1
    expected = Expected(names, counts, doubtful=doubtful)
    return judge_bins(watch, "column", name, expected, row_bins, error)


def _blank_elsewhere(reader: GroupReader, groups: Groups) -> np.ndarray:
    (joint,) = reader.constrained()
    return np.asarray((joint.rows.codes < 0) & (groups.rows.codes >= 0))
