"""The optional outputs `reason_1`, `effect_1` and so on, which are those of `predict`."""

import numpy as np

from evenhand.serving.onnx.cells import NUMBER, TEXT
from evenhand.serving.onnx.features import FeatureGraph
from evenhand.serving.onnx.graph import Graph
from evenhand.serving.reasons import DECIMALS, SiteReasons
from evenhand.serving.site_model import SiteModel


def _effects(
    features: FeatureGraph, site: SiteModel, reasons: SiteReasons, group_offset: str | None
) -> str:
    """`SiteReasons.effects`, rounded. A model with no groups has no column for the group."""
    model, own = site.fitted.model, len(site.encoding.features)
    table = site.fitted.parameters.table.astype(np.float64)
    weights = [table[slots] for slots in model.term_slots[:own]]
    weights += reasons.contributions.pair_tables
    parts = [term.export(features, each) for term, each in zip(model.terms, weights, strict=True)]
    means = np.zeros(len(reasons.reason_of_part))
    means[:own] = site.typical[:own]
    apply = features.apply
    by_part = apply("Sub", apply("Concat", *parts, axis=1), means)
    effects = apply("MatMul", by_part, np.eye(len(reasons.reasons) - 1)[reasons.reason_of_part])
    if group_offset is not None:
        effects = apply("Concat", effects, group_offset, axis=1)
    return apply("Div", apply("Round", apply("Mul", effects, 10.0**DECIMALS)), 10.0**DECIMALS)


def add_reasons(
    graph: Graph,
    features: FeatureGraph,
    site: SiteModel,
    count: int,
    *,
    is_positive: str,
    group_offset: str | None,
) -> None:
    """Where there is no reason, its words are empty and its effect is NaN."""
    reasons, apply = SiteReasons(site), graph.apply
    words = [reason.words for reason in reasons.reasons]
    sign = apply("Gather", [-1.0, 1.0], is_positive)
    toward = apply("Mul", _effects(features, site, reasons, group_offset), sign)
    positions = np.arange(len(words) - (group_offset is None))
    for rank in range(1, count + 1):
        # ArgMax takes the first of equals, as `predict` does.
        place = apply("ArgMax", toward, axis=1)
        strongest = apply("GatherElements", toward, place, axis=1)
        pushes = apply("Greater", strongest, 0.0)
        given = apply("Gather", [*words, ""], apply("Where", pushes, place, len(words)))
        effect = apply("Where", pushes, apply("Mul", strongest, sign), np.nan)
        graph.output(f"reason_{rank}", given, TEXT)
        graph.output(f"effect_{rank}", effect, NUMBER)
        if rank < count:
            toward = apply("Where", apply("Equal", place, positions), 0.0, toward)
