"""The settings that may differ from site to site. They never leave the site."""

from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from evenhand.config.names import entry_for, quoted
from evenhand.config.plan import MitigationName
from evenhand.config.reading import Reading
from evenhand.config.values import Names, Number, OneValue, Table, Tolerances, Values

Share = Annotated[Number, Field(gt=0, lt=1)]
GroupRule = tuple[Number, ...] | dict[str, Values]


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


class SiteKeys(Reading):
    """The keys that stand at the top of the file as defaults, and under a site as its own."""

    fairness: Tolerances = Field(default_factory=dict)
    sensitive: Names = ()
    intersect: bool = True
    groups: dict[str, GroupRule] = Field(default_factory=dict)
    decision: Decision = Field(default_factory=Decision)
    favourable: OneValue | None = None
    unit: str | None = None
    # An empty name lets a site go without the federation's.
    weight: Annotated[str | None, AfterValidator(lambda name: name or None)] = None
    holdout: Share | Latest = 0.2
    mitigation: MitigationName | None = None
    aim: Literal["new-rows", "training-rows"] = "new-rows"
    guarantee: Annotated[Number, Field(ge=0.5, lt=1)] | None = None
    exclude: dict[str, Values] = Field(default_factory=dict)
    drop: Names = ()  # A site's adds to the federation's.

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
