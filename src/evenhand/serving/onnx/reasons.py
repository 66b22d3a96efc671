"""The optional outputs `reason_1`, `effect_1` and so on, which are those of `predict`."""

from collections.abc import Sequence

import numpy as np

from evenhand.serving.onnx.cells import NUMBER, TEXT
from evenhand.serving.onnx.features import FeatureGraph
from evenhand.serving.onnx.graph import Graph
from evenhand.serving.reasons import DECIMALS, RIVAL, ClassReasons, Reason, SiteReasons
from evenhand.serving.site_model import SiteModel


def _effects(features: FeatureGraph, reasons: SiteReasons) -> str:
    """`SiteReasons.effects`, without the column for the group."""
    site = reasons.site
    model, own = site.fitted.model, len(site.encoding.features)
    table = site.fitted.parameters.table.astype(np.float64)
    weights = [table[slots] for slots in model.term_slots[:own]]
    weights += reasons.contributions.pair_tables
    parts = [term.export(features, each) for term, each in zip(model.terms, weights, strict=True)]
    means = np.zeros(len(reasons.reason_of_part))
    means[:own] = site.typical[:own]
    apply = features.apply
    by_part = apply("Sub", apply("Concat", *parts, axis=1), means)
    return apply("MatMul", by_part, np.eye(len(reasons.reasons) - 1)[reasons.reason_of_part])


def _rounded(graph: Graph, effects: str) -> str:
    apply = graph.apply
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
    reasons = SiteReasons(site)
    effects, possible = _effects(features, reasons), reasons.reasons[:-1]
    if group_offset is not None:
        effects, possible = graph.apply("Concat", effects, group_offset, axis=1), reasons.reasons
    sign = graph.apply("Gather", [-1.0, 1.0], is_positive)
    _add_strongest(graph, possible, _rounded(graph, effects), sign, count)


def add_class_reasons(
    graph: Graph, features: FeatureGraph, site: SiteModel, count: int, *, logits: str, decided: str
) -> None:
    """`ClassReasons.rivals` and `ClassReasons.effects`."""
    reasons, apply = ClassReasons(site), graph.apply
    one_hot = np.eye(len(reasons.by_class))
    is_given = apply("Equal", decided, np.arange(len(one_hot)))
    rival = apply("ArgMax", apply("Where", is_given, -np.inf, logits), axis=1)
    if (favourable := site.favourable_class) is not None:
        rival = apply("Where", apply("Equal", decided, favourable), rival, favourable)
    graph.output_label(RIVAL, site.outcomes.to_numpy(), rival)

    signs = apply("Sub", graph.rows_of(one_hot, decided), graph.rows_of(one_hot, rival))
    signed = [
        apply("Mul", _effects(features, of_class), apply("Gather", signs, [place], axis=1))
        for place, of_class in enumerate(reasons.by_class)
    ]
    _add_strongest(graph, reasons.reasons[:-1], _rounded(graph, apply("Sum", *signed)), 1.0, count)


def _add_strongest(
    graph: Graph, reasons: Sequence[Reason], effects: str, sign: str | float, count: int
) -> None:
    """`sign` is that of an effect toward the row's decision. No reason is "" and NaN."""
    words, apply = [reason.words for reason in reasons], graph.apply
    toward, positions = apply("Mul", effects, sign), np.arange(len(words))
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
