"""Refuses keys of a federation file that ask contrary things of one column."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from evenhand.config.names import name_key, quoted, suggestion
from evenhand.config.terms import named_columns
from evenhand.errors import EvenhandError

if TYPE_CHECKING:
    from evenhand.config.federation import Federation


def check_column_roles(federation: Federation) -> None:
    _check_columns(federation)
    _check_named_features(federation)
    _check_monotone_survives_groups(federation)
    _check_mapped_columns(federation)


def _check_columns(federation: Federation) -> None:
    origin, label = federation.origin, name_key(federation.label)
    if federation.positive == ():
        raise EvenhandError(f"{origin}: `positive` is empty. Name at least one label value.")
    every = federation.all_settings()
    for settings in every:
        if label in map(name_key, (*settings.sensitive, settings.unit or "")) and label:
            raise EvenhandError(
                f"{origin}: {quoted(federation.label)} is the label, so it cannot also be "
                "`sensitive` or the `unit`."
            )
        others = (federation.label, federation.site_column, settings.unit, *settings.sensitive)
        if settings.weight and name_key(settings.weight) in (name_key(n or "") for n in others):
            raise EvenhandError(
                f"{origin}: {quoted(settings.weight)} is the `weight`, so it cannot also be the "
                "label, `sensitive`, the `unit` or the `site_column`."
            )
    sensitive = {name_key(name): name for settings in every for name in settings.sensitive}
    sensitive |= {name_key(name): name for name in federation.sensitive}
    for column in {column for settings in every for column in settings.groups}:
        if name_key(column) not in sensitive:
            raise EvenhandError(
                f"{origin}: `groups` names {quoted(column)}, which is not under `sensitive`. "
                f"{suggestion(column, sensitive.values())}"
            )


def _check_named_features(federation: Federation) -> None:
    """Refuses a column under `monotone` or `interactions` that other keys keep from the model."""
    named = list(named_columns(federation.monotone, federation.interactions))
    if not named:
        return
    every = federation.all_settings()
    sensitive = {name for keys in (federation, *every) for name in keys.sensitive}
    roles: dict[str, Iterable[str | None]] = {
        "the label": [federation.label],
        "the `site_column`": [federation.site_column],
        "under `drop`": federation.drop,
        "the `unit`": [settings.unit for settings in every],
        "the `weight`": [settings.weight for settings in every],
        "the time under `holdout`": [settings.time_column for settings in every],
        "`sensitive`, with `use_sensitive` off": () if federation.use_sensitive else sensitive,
    }
    role_of = {name_key(name): role for role, names in roles.items() for name in names if name}
    allowed = set(map(name_key, (*(federation.features or ()), *sensitive)))
    coded = _coded_columns(federation)
    for name, setting in named:
        names_it, key = f"{federation.origin}: `{setting}` names {quoted(name)}", name_key(name)
        if key in role_of:
            raise EvenhandError(f"{names_it}, which is not a feature: it is {role_of[key]}.")
        if federation.features is not None and key not in allowed:
            raise EvenhandError(
                f"{names_it}, which is not under `features`. "
                f"{suggestion(name, federation.features)}"
            )
        if setting == "monotone" and key in coded:
            raise EvenhandError(
                f"{names_it}, which {coded[key]}, and categories have no order. Remove it from one "
                "of the two."
            )


def _check_monotone_survives_groups(federation: Federation) -> None:
    monotone = set(map(name_key, federation.monotone))
    for settings in federation.all_settings():
        if settings.mitigation not in ("thresholds", "fairrep"):
            continue
        for name in settings.sensitive:
            if name_key(name) in monotone:
                raise EvenhandError(
                    f"{federation.origin}: `monotone` cannot hold for {quoted(name)}, since the "
                    f"mitigation {settings.mitigation} moves the scores of each of its groups. "
                    "Choose another mitigation."
                )


def _check_mapped_columns(federation: Federation) -> None:
    coded = _coded_columns(federation)
    site_column = name_key(federation.site_column or "")
    for site, keys in [(None, federation), *federation.sites.items()]:
        where = federation.origin if site is None else f"{federation.origin}, site {quoted(site)}"
        for name, factor in keys.scale.items():
            if name_key(name) in coded:
                raise EvenhandError(
                    f"{where}: `scale` multiplies {quoted(name)} by {factor:g}, but that column "
                    f"{coded[name_key(name)]}. To change its codes, use `recode`."
                )
        of_site_rows = [*keys.scale, *(keys.recode if site else ())]
        if site_column and site_column in map(name_key, of_site_rows):
            raise EvenhandError(
                f"{where}: {quoted(federation.site_column)} says whose each row is, so only a "
                "`recode` at the top of the file can change it."
            )


def _coded_columns(federation: Federation) -> dict[str, str]:
    """The keys of the columns that are declared to be categories, each with how."""
    with_values = [name for name, entry in federation.dictionary.items() if entry.values]
    coded = dict.fromkeys(map(name_key, with_values), "has `values` in the dictionary")
    return coded | dict.fromkeys(map(name_key, federation.categorical), "is under `categorical`")
