"""Splitting a retraining's rows so that none that the earlier run trained on is held out."""

from dataclasses import replace

import numpy as np

from evenhand.config import Latest, SiteSettings
from evenhand.config.names import counted
from evenhand.dataset import splits
from evenhand.dataset.holdings import Rows, SiteData, Unlabelled, united
from evenhand.dataset.unlabelled import split_at
from evenhand.encoding.fingerprints import Role
from evenhand.evidence.results import RowCounts

_IN_TEST_FILE = "in `test`, but the earlier run trained on them"


def all_rows(site: SiteData) -> Rows:
    """The labelled ones, in the order of the site's table."""
    rows = united(site.train, site.test)
    return rows if site.reserved is None else united(rows, site.reserved)


def resplit(site: SiteData, roles: np.ndarray, earlier: np.ndarray, *, has_test: bool) -> SiteData:
    """`roles` are those that the site's rows have in `site`, and `earlier` those that they had.

    New rows go where a fresh run would put them. The others stay on their side of a random split.
    """
    rows = all_rows(site)
    (roles, unlabelled_roles), (earlier, unlabelled_earlier) = (
        np.split(each, [len(rows)]) for each in (roles, earlier)
    )
    if rows.unit is not None:
        # The lowest role is the most used: a person is trained on if any of their rows was.
        of_unit = np.full(rows.unit.max() + 1, Role.NEW, np.uint8)
        np.minimum.at(of_unit, rows.unit, earlier)
        earlier = of_unit[rows.unit]
    was_trained, is_held_out = earlier == Role.TRAINED, roles == Role.HELD_OUT
    is_random = not (has_test or isinstance(site.settings.holdout, Latest))
    keeps_role = earlier != Role.NEW if is_random else (earlier <= Role.RESERVED) & ~is_held_out
    roles = np.where(keeps_role | was_trained, earlier, roles)
    if not site.reserved:
        roles[roles == Role.RESERVED] = Role.TRAINED

    set_aside, warnings = dict(site.set_aside), site.warnings
    if has_test and (lost := was_trained & is_held_out).any():
        roles[lost], set_aside[_IN_TEST_FILE] = Role.NEW, int(lost.sum())
        warnings += (f"Set aside {counted(int(lost.sum()), 'row')} {_IN_TEST_FILE}.",)
    if len(site.test) and not (roles == Role.HELD_OUT).any():
        warnings += ("No row is left to hold out, so nothing here is judged on new rows.",)
    train, unlabelled = rows.take(roles == Role.TRAINED), site.unlabelled
    if unlabelled:
        unseen = rows.take(roles != Role.TRAINED)
        unlabelled = _resplit_unlabelled(
            unlabelled, unlabelled_roles, unlabelled_earlier, train, unseen
        )
    return replace(
        site,
        train=train,
        unlabelled=unlabelled,
        test=rows.take(roles == Role.HELD_OUT),
        reserved=site.reserved and rows.take(roles == Role.RESERVED),
        set_aside=set_aside,
        warnings=warnings,
    )


def _resplit_unlabelled(
    unlabelled: Unlabelled, roles: np.ndarray, earlier: np.ndarray, train: Rows, unseen: Rows
) -> Unlabelled:
    """No row that steered the earlier model judges this one."""
    rows = united(unlabelled.steering, unlabelled.judging)
    steers = np.where(earlier == Role.NEW, roles, earlier) == Role.STEERED
    if rows.unit is not None:
        steers = np.isin(rows.unit, rows.unit[steers])
    return split_at(rows, steers, train, unseen)


def replayed(
    site: SiteData, settings: SiteSettings, counts: RowCounts, seed: int, *, had_test: bool
) -> SiteData | None:
    """The split of a run that kept no fingerprints, were its rows the first of the site's now.

    The other arguments are that run's. None if the site now has too few rows.
    """
    used = (counts.train or 0) + (counts.reserved or 0)
    rows, size = all_rows(site), used if had_test else used + counts.test
    if len(rows) < size:
        return None
    rows, generator = rows.take(np.arange(size)), splits.site_generator(seed, site.name)
    is_held_out = np.arange(size) >= used
    if not (had_test or isinstance(settings.holdout, Latest)):
        is_held_out = splits.random_rows(settings.holdout, rows.label, rows.unit, generator)
    train, is_reserved = rows.take(~is_held_out), np.zeros((~is_held_out).sum(), bool)
    if counts.reserved:
        is_reserved = splits.reserved_rows(len(train), train.unit, generator)
    return replace(
        site,
        train=train.take(~is_reserved),
        reserved=train.take(is_reserved),
        test=rows.take(is_held_out),
        unlabelled=None,
    )
