"""The settings that may differ from site to site. They never leave the site."""

from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)

from evenhand.config.names import entry_for, name_key, quoted, suggestion
from evenhand.config.plan import MitigationName
from evenhand.fairness.definitions import DEFINITIONS

Value = bool | int | float | str


def _as_list(given: Any) -> Any:
    given = given.tolist() if hasattr(given, "tolist") else given
    return given if isinstance(given, list | tuple | set | dict) else [given]


def _as_value(given: Any) -> Any:
    if hasattr(given, "isoformat"):
        return given.isoformat()
    given = given.item() if hasattr(given, "item") else given
    if not isinstance(given, Value):
        raise ValueError("give text, a number, true or false")
    return given


def _distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    seen = set()
    for name in names:
        if name_key(name) in seen:
            raise ValueError(f"{quoted(name)} is listed twice. List it once")
        seen.add(name_key(name))
    return names


def _definition(name: str) -> str:
    if name not in DEFINITIONS:
        raise ValueError(
            f"{quoted(name)} is no definition of fairness. {suggestion(name, DEFINITIONS)}"
        )
    return name


Number = Annotated[float, Field(strict=True)]
Share = Annotated[Number, Field(gt=0, lt=1)]
OneValue = Annotated[Value, BeforeValidator(_as_value)]
Values = Annotated[tuple[OneValue, ...], BeforeValidator(_as_list)]
Names = Annotated[tuple[str, ...], BeforeValidator(_as_list), AfterValidator(_distinct)]
DefinitionName = Annotated[str, AfterValidator(_definition)]
GroupRule = tuple[Number, ...] | dict[str, Values]


class Table(BaseModel):
    """A table of the federation file."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Decision(Table):
    """The operating point. With neither key, the cut is at a score of 0.5."""

    share: Share | None = None
    cost_ratio: Annotated[Number, Field(gt=0)] | None = None

    @model_validator(mode="after")
    def _one_key(self) -> Self:
        if self.share is not None and self.cost_ratio is not None:
            raise ValueError("give `share` or `cost_ratio`, not both")
        return self


class Latest(Table):
    """Holds out the last rows, in the order of a column or else of the file."""

    last: Share
    by: str | None = None


class Reading(Table):
    """How to read a table."""

    columns: Annotated[tuple[str, ...], BeforeValidator(_as_list)] | None = None
    missing: Values | dict[str, Values] = ()
    encoding: str = "utf-8"
    sheet: str | Annotated[int, Field(ge=1, strict=True)] | None = None
    decimal: Literal[".", ","] | None = None

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except (LookupError, ValueError):
            raise ValueError(
                f"{quoted(encoding)} is no text encoding. Try 'utf-8', 'cp1252' or 'utf-16'"
            ) from None
        return encoding

    def missing_in(self, column: str) -> tuple[Value, ...]:
        """The user's own marks for a missing value in a column."""
        if not isinstance(self.missing, dict):
            return self.missing
        return entry_for(column, self.missing) or ()


class SiteKeys(Reading):
    """The keys that stand at the top of the file as defaults, and under a site as its own."""

    fairness: dict[DefinitionName, Annotated[Number, Field(ge=0, le=1)]] = {}
    sensitive: Names = ()
    intersect: bool = True
    groups: dict[str, GroupRule] = {}
    decision: Decision = Field(default_factory=Decision)
    favourable: OneValue | None = None
    unit: str | None = None
    holdout: Share | Latest = 0.2
    mitigation: MitigationName | None = None
    aim: Literal["new-rows", "training-rows"] = "new-rows"
    guarantee: Annotated[Number, Field(ge=0.5, lt=1)] | None = None
    exclude: dict[str, Values] = {}

    @field_validator("groups")
    @classmethod
    def _usable_rules(cls, groups: dict[str, GroupRule]) -> dict[str, GroupRule]:
        for column, rule in groups.items():
            if not rule:
                raise ValueError(f"give {quoted(column)} cut points, or groups to merge")
            if isinstance(rule, tuple) and any(low >= high for low, high in pairwise(rule)):
                raise ValueError(f"list the cut points of {quoted(column)} in rising order")
        return groups


class SiteSettings(SiteKeys):
    """One site's settings, with the defaults filled in."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.fairness and not self.sensitive:
            raise ValueError('`fairness` needs groups to compare. Add `sensitive = ["column"]`')
        if "selection_ratio" in self.fairness and self.favourable is None:
            raise ValueError(
                "`selection_ratio` needs `favourable`, the label value that is good for the "
                "person: where 1 means default, for example, `favourable = 0`"
            )
        return self

    def group_rule(self, column: str) -> GroupRule:
        """A sensitive column's cut points, or the groups to merge in it, which may be none."""
        return entry_for(column, self.groups) or {}

    @property
    def time_column(self) -> str | None:
        return self.holdout.by if isinstance(self.holdout, Latest) else None
