"""From one site's rows in the stacked table to its training, held-out and other rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evenhand.config import Federation, Latest, SiteSettings
from evenhand.config.names import counted, quoted
from evenhand.dataset import splits
from evenhand.dataset.files import at_site
from evenhand.dataset.holdings import Rows, SiteData, TooFewRows, united
from evenhand.dataset.reserving import too_few_to_reserve
from evenhand.dataset.row_facts import RowFacts
from evenhand.dataset.sources import SiteSource
from evenhand.dataset.unlabelled import NO_USE, can_use_unlabelled, split_unlabelled
from evenhand.dataset.usable_rows import (
    UsableRows,
    labelled_rows,
    relative_weights,
    unlabelled_rows,
)
from evenhand.dataset.weights import about_uneven_weights, relative
from evenhand.errors import EvenhandError
from evenhand.fairness.definitions import DEFINITIONS

SET_ASIDE_OPENING = "Rows set aside"
NONE_HELD_OUT = "No row could be held out, so nothing here is judged on new rows."


class _Split(NamedTuple):
    train: Rows
    test: Rows
    reserved: Rows | None
    too_few_to_reserve: TooFewRows | None = None


class SitePreparer:
    def __init__(
        self,
        federation: Federation,
        facts: RowFacts,
        features: Sequence[str],
        seed: int,
        *,
        by_tosses: bool = False,
    ) -> None:
        self._features = features
        self._by_tosses = by_tosses
        self._federation = federation
        self._facts = facts
        self._seed = seed
        self._sites_share_table = federation.site_column is not None

    def prepare(
        self, source: SiteSource, absent: tuple[str, ...], cautions: Sequence[str]
    ) -> SiteData | None:
        """None for a site of a shared table that has no row to train on."""
        settings = self._federation.site(source.name)
        where = at_site(source.data.where, source.name)
        usable = labelled_rows(self._facts, source, settings)
        if source.in_test_file(usable.positions).all():
            if self._sites_share_table:
                return None
            raise EvenhandError(
                f"{where}: no row is left to train on ({usable.reasons()}). Check the label "
                "column and the keys `exclude` and `missing`."
            )
        features = [key for key in self._features if key not in absent]
        without_label = unlabelled_rows(self._facts, source, settings, features)
        rows, others = self._rows_with_facts(settings, usable, without_label, where)
        generator = splits.site_generator(self._seed, source.name)
        split = self._split(source, settings, rows, len(others), generator)
        unlabelled = None
        if len(others):
            unseen = united(split.test, split.reserved) if split.reserved else split.test
            unlabelled = split_unlabelled(others, split.train, unseen, generator)
        usable.set_aside |= without_label.set_aside
        return SiteData(
            name=source.name,
            settings=settings,
            train=split.train,
            test=split.test,
            reserved=split.reserved,
            favours_positive=self._facts.favours_positive(settings.favourable),
            set_aside=usable.set_aside | _ungrouped(settings, rows),
            warnings=(*self._warnings(source, settings, usable, split), *cautions),
            hashes=_hashes(source),
            absent=absent,
            too_few_to_reserve=split.too_few_to_reserve,
            unlabelled=unlabelled,
            classes=self._facts.labels.values.class_names,
            favourable_class=self._facts.favourable_class(settings.favourable),
        )

    def _rows_with_facts(
        self, settings: SiteSettings, labelled: UsableRows, unlabelled: UsableRows, where: str
    ) -> tuple[Rows, Rows]:
        """The two kinds of row, with the same codes for their groups and units."""
        positions = np.concatenate([labelled.positions, unlabelled.positions])
        joint, groupings = self._facts.groups.groupings(settings, positions, where)
        unit = None
        if settings.unit is not None:
            unit = splits.unit_codes(self._facts.codes(settings.unit, positions))
        rows = Rows(
            source=positions,
            label=self._facts.labels.of_rows(positions),
            joint=joint,
            groupings=groupings,
            unit=unit,
            weight=relative_weights(labelled, unlabelled),
        )
        has_label = np.arange(len(rows)) < len(labelled.positions)
        return rows.take(has_label), replace(rows, has_label=has_label).take(~has_label)

    def _split(
        self,
        source: SiteSource,
        settings: SiteSettings,
        rows: Rows,
        unlabelled: int,
        generator: np.random.Generator,
    ) -> _Split:
        if self._by_tosses:
            return _split_by_tosses(source, settings, rows, generator)
        if source.test is not None:
            is_held_out = source.in_test_file(rows.source)
        elif isinstance(settings.holdout, Latest):
            times = self._times(source, settings, rows.source)
            is_held_out = splits.latest_rows(settings.holdout.last, times, rows.unit)
        else:
            is_held_out = splits.random_rows(settings.holdout, rows.label, rows.unit, generator)
        train, test = rows.take(~is_held_out), rows.take(is_held_out)
        if settings.guarantee is None or not settings.fairness:
            return _Split(train, test, reserved=None)
        # The constraints for whose guarantee labelled rows must be reserved.
        to_check = {
            name: tolerance
            for name, tolerance in settings.fairness.items()
            if DEFINITIONS[name].needs_label or unlabelled < len(rows)
        }
        if not to_check:
            return _Split(train, test, reserved=train.take(np.arange(0)))
        favours_positive = self._facts.favours_positive(settings.favourable)
        if too_few := too_few_to_reserve(settings, to_check, train, favours_positive):
            return _Split(train, test, reserved=None, too_few_to_reserve=too_few)
        is_reserved = splits.reserved_rows(len(train), train.unit, generator)
        return _Split(train.take(~is_reserved), test, train.take(is_reserved))

    def _times(
        self, source: SiteSource, settings: SiteSettings, positions: np.ndarray
    ) -> np.ndarray:
        """Numbers that rise with time. With no column for it, the file's order stands in."""
        if settings.time_column is None:
            return positions
        return self._facts.times(settings.time_column, source.data, positions)

    def _warnings(
        self, source: SiteSource, settings: SiteSettings, usable: UsableRows, split: _Split
    ) -> tuple[str, ...]:
        warnings = []
        if usable.set_aside:
            warnings.append(f"{SET_ASIDE_OPENING}: {usable.reasons()}.")
        if not self._sites_share_table:  # A shared table's warnings are the whole federation's.
            warnings += [warning for file in source.files.values() for warning in file.warnings]
        if len(source.unlabelled_rows) and not can_use_unlabelled(settings):
            warnings.append(NO_USE)
        if settings.weight and usable.weight is not None:
            warnings += about_uneven_weights(settings.weight, relative(usable.weight))
        if settings.unit is not None:
            units = self._facts.codes(settings.unit, usable.positions)
            if blank := int((units < 0).sum()):
                warnings.append(
                    f"Each row with no value for {quoted(settings.unit)} counts as a unit of its "
                    f"own ({counted(blank, 'row')})."
                )
        if source.test is not None and source.test.digest == source.data.digest:
            warnings.append(
                "`test` holds the same rows as `data`, so nothing here is judged on new rows, and "
                "no verdict can be trusted. Leave out `test` to hold rows out."
            )
        if not len(split.test):
            warnings.append(NONE_HELD_OUT)
        return tuple(warnings)


def _split_by_tosses(
    source: SiteSource, settings: SiteSettings, rows: Rows, generator: np.random.Generator
) -> _Split:
    """A guarantee always reserves rows here, or one more unlabelled row could free them all."""
    if source.test is not None:
        is_held_out = source.in_test_file(rows.source)
    elif isinstance(settings.holdout, Latest):
        raise EvenhandError(
            f"Site {quoted(source.name)}: `holdout.last` cannot go with `[privacy] epsilon` in a "
            "deployment, since one row can move the cut past many others. Put the latest rows in "
            "a `test` file."
        )
    else:
        is_held_out = splits.tossed_rows(settings.holdout, len(rows), rows.unit, generator)
    train, test, reserved = rows.take(~is_held_out), rows.take(is_held_out), None
    if settings.guarantee is not None and settings.fairness:
        is_reserved = splits.tossed_rows(splits.RESERVED_SHARE, len(train), train.unit, generator)
        train, reserved = train.take(~is_reserved), train.take(is_reserved)
    if not len(train):
        raise EvenhandError(f"Site {quoted(source.name)} has too few rows to hold any out.")
    return _Split(train, test, reserved)


def _ungrouped(settings: SiteSettings, rows: Rows) -> dict[str, int]:
    """Rows in no group are counted with those set aside, though they are trained on."""
    count = int((rows.joint.codes < 0).sum()) if settings.sensitive else 0
    return {"no sensitive value (in no group, but otherwise used)": count} if count else {}


def _hashes(source: SiteSource) -> dict[str, str]:
    hashes: dict[str, str] = {}
    for key, file in source.files.items():
        hashes[f"{file.name} ({key})" if file.name in hashes else file.name] = file.digest
    return hashes
