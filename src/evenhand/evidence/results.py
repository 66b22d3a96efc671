"""What the held-out rows say about each site's model: results.json, and the result of an audit.

The fields are the JSON's keys, as `codec` explains. An undefined figure is None.
"""

from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal, Self

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from evenhand.config import Value
from evenhand.evidence.bounds import BoundResults
from evenhand.evidence.cautions import CONSTANT_OPENING
from evenhand.evidence.gaps import ConstraintResults, Gap
from evenhand.evidence.groups import GroupResults, Omissions, as_tally
from evenhand.evidence.guarantee import Guarantee
from evenhand.evidence.net_benefit import NetBenefit
from evenhand.evidence.performance import Performance
from evenhand.evidence.prediction import GroupPerformance
from evenhand.evidence.selections import Selections
from evenhand.evidence.shared_cost import SharedCost
from evenhand.fairness.definitions import Definition, definitions_for
from evenhand.fairness.tally import Tally
from evenhand.fairness.verdicts import VERDICTS, Verdict
from evenhand.federation.trained import Spent

# A sensitive column's cut points, or the values that make up each merged group.
GroupRule = tuple[float, ...] | dict[str, tuple[Value, ...]]
# An audit, or a run from before models had a risk, has no key for it. A null would mean undefined.
RiskFigure = float | Literal["absent"] | None


@dataclass(frozen=True, kw_only=True)
class RowCounts:
    train: int | None = None  # not in an audit
    test: int
    labelled: int | None = None  # of `test`, in an audit
    reserved: int | None = None  # with a guarantee
    # With `unlabelled`: the rows that joined the training rows, and those that judge.
    steering: int | None = None
    unlabelled: int | None = None


@dataclass(frozen=True, kw_only=True)
class _WithRows:
    """As a dataclass's last base, this makes `rows` its first field."""

    rows: RowCounts


@dataclass(frozen=True, kw_only=True)
class SiteResults(Performance, _WithRows):
    # Of the risks, as `Calibration` explains.
    brier: RiskFigure = "absent"
    calibration_slope: RiskFigure = "absent"
    calibration_intercept: RiskFigure = "absent"
    net_benefit: tuple[NetBenefit, ...] = ()
    weight: str | None = None  # the column by which every figure here is weighted
    # The decision that counts as selected, and every value of its class if that has several.
    # With `classes`, the only one that is compared, or None if they all are.
    favourable: Value | None
    favourable_values: tuple[Value, ...] = ()
    fairness: dict[str, ConstraintResults]  # by definition's name
    group_rules: dict[str, GroupRule] | None = None  # by `name_key` of the column
    guaranteed: bool | None = None  # None unless the site asked for a guarantee
    guarantee: Guarantee | None = None
    warnings: tuple[str, ...]
    groups: dict[str, dict[str, GroupResults]]  # by grouping and group
    omitted: dict[str, Omissions] | None = None  # by grouping
    by_group: dict[str, dict[str, GroupPerformance]] = field(default_factory=dict)
    with_unlabelled: dict[str, Selections] | None = None  # by grouping
    shared_cost: SharedCost | None = None  # with `federation_fairness`

    @model_serializer(mode="wrap")
    def _with_undefined_intervals(self, serialise: SerializerFunctionWrapHandler) -> Any:
        """An interval is null where it is undefined, and absent from an earlier release's run."""
        stored = serialise(self)
        if self.net_benefit:
            for key in ("recall_low", "recall_high", "auc_low", "auc_high"):
                stored.setdefault(key, None)
        return stored

    @property
    def is_audit(self) -> bool:
        """Whether the decisions came from a file, and so have no training rows behind them."""
        return self.rows.train is None

    @property
    def definitions(self) -> dict[str, Definition]:
        """What each name under `fairness` means at this site."""
        if self.favourable is None or not self.classes:
            return definitions_for(self.classes, None)
        return definitions_for(self.classes, self.classes.index(str(self.favourable)))

    @property
    def is_constant(self) -> bool:
        """Whether nearly all rows got one decision."""
        return any(warning.startswith(CONSTANT_OPENING) for warning in self.warnings)

    @property
    def worst_verdict(self) -> Verdict | None:
        verdicts = [constraint.verdict for constraint in self.fairness.values()]
        return min(verdicts, key=VERDICTS.index, default=None)

    def tallies(self, definition: Definition | None = None) -> list[Tally]:
        """The counts behind a definition's verdict. With none, the labelled held-out rows'."""
        omitted = self.omitted or {}
        if self.with_unlabelled and definition is not None and not definition.needs_label:
            return [
                selected.as_tally(name, omitted.get(name, Omissions()).single_valued)
                for name, selected in self.with_unlabelled.items()
            ]
        return [
            as_tally(name, groups, omitted.get(name), self.classes)
            for name, groups in self.groups.items()
        ]

    def with_first_warning(self, text: str) -> Self:
        return replace(self, warnings=(text, *self.warnings))


@dataclass(frozen=True, kw_only=True)
class FederationResults:
    """All sites' rows together. Only a gap under `federation_fairness` has a verdict."""

    rows: RowCounts
    accuracy: float | None
    fairness: dict[str, Annotated[BoundResults | Gap, Field(union_mode="left_to_right")]]
    groups: dict[str, dict[str, GroupResults]]

    @property
    def bounds(self) -> dict[str, BoundResults]:
        return {name: one for name, one in self.fairness.items() if isinstance(one, BoundResults)}


@dataclass(frozen=True, kw_only=True)
class Results:
    format: int
    method: str | None = None  # not in an audit
    sites: dict[str, SiteResults]
    federation: FederationResults
    warnings: tuple[str, ...]
    privacy: Spent | None = None  # with `epsilon`: what each site that trained has spent
