"""Whether the columns under `monotone` and `interactions` became features that can serve."""

from collections.abc import Mapping, Sequence

from evenhand.config.names import entry_for, name_key, quoted, suggestion
from evenhand.config.plan import Plan
from evenhand.config.terms import named_columns
from evenhand.encoding.features import CategoryFeature, Feature
from evenhand.errors import EvenhandError

CONSTANT = "constant"
BLANK = "blank at every site"


def check_named_columns(
    plan: Plan, features: Sequence[Feature], left_out: Mapping[str, str]
) -> tuple[str, ...]:
    """`left_out` gives the reason, by column. Returns warnings.

    A column that never varies is only warned of, so that one file serves any extract of the data.
    """
    by_key = {name_key(feature.name): feature for feature in features}
    warnings = []
    for name, setting in dict.fromkeys(named_columns(plan.monotone, plan.interactions)):
        names_it = f"`{setting}` names {quoted(name)}"
        feature, reason = by_key.get(name_key(name)), entry_for(name, left_out)
        if reason in (CONSTANT, BLANK):
            warnings.append(f"{names_it} to no effect, since that column is {reason}.")
        elif reason:
            raise EvenhandError(f"{names_it}, which is among the columns left out as {reason}.")
        elif feature is None:
            known = (feature.name for feature in features)
            raise EvenhandError(f"{names_it}, which is not a feature. {suggestion(name, known)}")
        elif setting == "monotone" and isinstance(feature, CategoryFeature):
            raise EvenhandError(
                f"{names_it}, which is read as categories, and they have no order. Write the "
                "column as numbers, and list any text that marks no value under `missing`."
            )
    return tuple(warnings)
