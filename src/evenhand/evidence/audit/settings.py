"""An audit's arguments, checked before any table is read."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from evenhand.config import Reading, SiteSettings, validated
from evenhand.config.classes import Classes, site_refusal
from evenhand.config.names import name_key, quoted, suggestion
from evenhand.config.values import Table, Values
from evenhand.errors import EvenhandError
from evenhand.fairness.definitions import DEFINITIONS


class AuditKeys(Table):
    """The arguments that are not among a site's settings."""

    prediction: str
    label: str | None
    site_column: str | None
    positive: Values | None
    classes: Classes | None


@dataclass(frozen=True)
class AuditSettings:
    keys: AuditKeys
    site: SiteSettings  # the same for every site

    @property
    def columns(self) -> list[str]:
        """Every column that the audit reads."""
        keys, site = self.keys, self.site
        named = (keys.prediction, keys.label, keys.site_column, site.unit, site.weight)
        return [name for name in named if name is not None] + list(site.sensitive)


def audit_settings(arguments: Mapping[str, Any], reading: Mapping[str, Any]) -> AuditSettings:
    """`arguments` are the named ones of `evenhand.audit`, and `reading` its other keywords."""
    audit_keys = {name: arguments.get(name) for name in AuditKeys.model_fields}
    site_keys = {name: value for name, value in arguments.items() if name not in audit_keys}
    settings = AuditSettings(
        validated(AuditKeys, audit_keys, "audit"),
        validated(SiteSettings, {**site_keys, **reading}, "audit"),
    )
    for key in reading:
        if key not in Reading.model_fields:
            raise EvenhandError(
                f"audit: `{key}` is a setting of training, and has no meaning here."
            )
    if settings.keys.classes:
        _check_classes(settings)
    _check_constraints(settings.site.fairness, has_label=settings.keys.label is not None)
    _check_groups(settings.site)
    return settings


def _check_classes(settings: AuditSettings) -> None:
    if settings.keys.positive is not None:
        raise EvenhandError("audit: `classes` stands in place of `positive`. Give one of them.")
    if reason := site_refusal(settings.site):
        raise EvenhandError(f"audit: {reason}.")


def _check_constraints(fairness: Mapping[str, float], has_label: bool) -> None:
    if not fairness:
        raise EvenhandError(
            "audit: there is nothing to judge. Give a constraint, such as "
            "--fairness demographic_parity=0.05."
        )
    for name in fairness:
        if DEFINITIONS[name].needs_label and not has_label:
            raise EvenhandError(
                f"audit: {name} compares decisions with true labels. Name their column in --label."
            )


def _check_groups(site: SiteSettings) -> None:
    for name in site.groups:
        if name_key(name) not in map(name_key, site.sensitive):
            raise EvenhandError(
                f"audit: `groups` names {quoted(name)}, which is not a sensitive column. "
                f"{suggestion(name, site.sensitive)}"
            )
