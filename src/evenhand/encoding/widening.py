"""The encoding of a retraining. It extends the earlier run's, so that run's models fit in it."""

from dataclasses import replace

from evenhand.config.names import name_key
from evenhand.config.plan import Plan
from evenhand.encoding.features import (
    CategoryFeature,
    CurveFeature,
    Encoding,
    ExtraTerm,
    Feature,
    LinearFeature,
    end_to_end,
    slots_in,
)

# Of a curve's length. A new end knot that is nearer than this to the old one is the same end.
_LEAST_EXTENSION = 0.05


def widened(earlier: Encoding, fresh: Encoding, plan: Plan) -> Encoding:
    """The features of `fresh`, with the earlier knots, categories and pairs, and any new ones."""
    before = {name_key(feature.name): feature for feature in earlier.features}
    features = end_to_end(_widened(before.get(name_key(f.name)), f) for f in fresh.features)
    now = {name_key(feature.name): feature for feature in features}
    kept = _by_columns(_carried_pairs(earlier, now))
    if named := _by_columns(_carried_pairs(fresh, now)):
        pairs = [kept.get(columns, pair) for columns, pair in named.items()]
    elif isinstance(plan.interactions, tuple):
        pairs = []
    else:
        free = [p for keys, p in kept.items() if not any(now[key].monotone for key in keys)]
        pairs = free if plan.interactions == "auto" else free[: plan.interactions]
    return replace(fresh, features=features, extra_terms=tuple(pairs))


def _widened(earlier: Feature | None, fresh: Feature) -> Feature:
    if isinstance(earlier, CategoryFeature) and isinstance(fresh, CategoryFeature):
        categories = tuple(sorted({*earlier.categories, *fresh.categories}))
        return CategoryFeature(fresh.name, fresh.start, categories)
    if isinstance(earlier, CurveFeature) and isinstance(fresh, CurveFeature):
        first, last = earlier.knots[0], earlier.knots[-1]
        reach = _LEAST_EXTENSION * (last - first)
        beyond = [knot for knot in fresh.knots if not first - reach <= knot <= last + reach]
        return replace(fresh, knots=tuple(sorted([*earlier.knots, *beyond])))
    if isinstance(earlier, LinearFeature) and isinstance(fresh, LinearFeature):
        return replace(fresh, centre=earlier.centre, scale=earlier.scale)
    return fresh


def _carried_pairs(source: Encoding, features: dict[str, Feature]) -> list[ExtraTerm]:
    """Those whose columns are among `features`, with a level for each slot that these have."""
    before, pairs = {feature.name: feature for feature in source.features}, []
    for pair in source.extra_terms:
        names, levels = [], []
        for name, own_levels in zip(pair.features, pair.levels, strict=True):
            feature = features.get(name_key(name))
            if feature and (slots := slots_in(before[name], feature)) is not None:
                names.append(feature.name)
                levels.append(tuple(own_levels[slot] for slot in slots))
        if len(names) == 2:
            pairs.append(ExtraTerm(pair.kind, tuple(names), tuple(levels)))
    return pairs


def _by_columns(pairs: list[ExtraTerm]) -> dict[frozenset[str], ExtraTerm]:
    return {frozenset(map(name_key, pair.features)): pair for pair in pairs}
