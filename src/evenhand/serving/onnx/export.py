"""A site's model as one ONNX graph, from raw columns to decisions, in double precision."""

import json
from importlib.metadata import version

import numpy as np

from evenhand.config.names import entry_for
from evenhand.encoding.features import CategoryFeature
from evenhand.models.fitted import FittedModel
from evenhand.models.parameters import DIRECT_UNIT
from evenhand.serving.onnx.cells import INDEX, NUMBER, TEXT
from evenhand.serving.onnx.columns import InputColumn, has_text_codes
from evenhand.serving.onnx.features import FeatureGraph
from evenhand.serving.onnx.graph import Graph
from evenhand.serving.onnx.groups import group_number
from evenhand.serving.onnx.reasons import add_class_reasons, add_reasons
from evenhand.serving.onnx.row_warnings import RowWarnings
from evenhand.serving.site_model import SiteModel, score_names, scores
from evenhand.tables import cells


def onnx_bytes(
    site: SiteModel, *, with_warning: bool = False, with_risk: bool = False, reasons: int = 0
) -> bytes:
    fitted, graph = site.fitted, Graph(_input_types(site))
    warnings = RowWarnings(graph, site.profile) if with_warning else None

    group = offsets = None
    if fitted.groups:
        group = group_number(graph, site)
        for_no_group = np.zeros(fitted.group_offsets.shape[1])
        offsets = graph.rows_of(np.vstack([for_no_group, fitted.group_offsets]), group)
    features = FeatureGraph(graph, site.encoding, site.settings, warnings)
    logits = _logits(features, fitted, offsets)

    if site.labels.classes:
        decided = graph.apply("ArgMax", logits, axis=1)
    else:
        decided = graph.apply("Cast", graph.apply("Greater", logits, fitted.threshold), to=INDEX)
    graph.output_label("prediction", site.outcomes.to_numpy(), decided)
    _add_scores(graph, site, "score", logits)

    if warnings:
        if group is not None:
            warnings.note(graph.apply("Equal", group, 0), "in no group that the model knows")
        _note_excluded(graph, site, warnings)
        graph.output("warning", warnings.text(), TEXT)

    if reasons and site.labels.classes:
        add_class_reasons(graph, features, site, reasons, logits=logits, decided=decided)
    elif reasons:
        add_reasons(graph, features, site, reasons, is_positive=decided, group_offset=offsets)

    if with_risk:
        _add_scores(graph, site, "risk", _logits(features, site.risk_model(), None))
    return graph.to_bytes(version("evenhand"), _metadata(site))


def _logits(features: FeatureGraph, fitted: FittedModel, offsets: str | None) -> str:
    """(rows, 1), or (rows, classes)."""
    model = fitted.model
    if not model.classes:
        return model.export(fitted.parameters, features, offsets)
    # With the classes as a term's units, a row is placed in each term only once.
    table = fitted.parameters.direct.T.astype(np.float64)
    with_slots = zip(model.terms, model.term_slots, strict=True)
    parts = [term.export(features, table[slots]) for term, slots in with_slots]
    return features.apply("Sum", *parts, fitted.parameters.bias[:, DIRECT_UNIT].astype(np.float64))


def _add_scores(graph: Graph, site: SiteModel, kind: str, logits: str) -> None:
    if not site.labels.classes:
        graph.output(kind, graph.apply("Sigmoid", logits), NUMBER)
        return
    by_class = graph.apply("Softmax", logits, axis=1)
    for place, name in enumerate(score_names(kind, site.labels)):
        graph.output(name, graph.apply("Gather", by_class, place, axis=1), NUMBER)


def _metadata(site: SiteModel) -> dict[str, str]:
    if site.labels.classes:
        return {"site": site.name, "classes": json.dumps(site.outcomes.to_list())}
    return {
        "site": site.name,
        "positive": str(site.labels.positive),
        "threshold": repr(float(scores(np.array(site.fitted.threshold)))),
    }


def _input_types(site: SiteModel) -> dict[str, int]:
    """A column is numeric if it is a numeric feature, or else if it is cut into bands of groups."""
    features = {feature.name: feature for feature in site.encoding.features}

    def is_numeric(column: str) -> bool:
        if has_text_codes(site.settings, column):
            return False
        if column in features:
            return not isinstance(features[column], CategoryFeature)
        return isinstance(site.settings.group_rule(column), tuple)

    names = zip(site.own_columns, site.columns, strict=True)
    return {own: NUMBER if is_numeric(column) else TEXT for own, column in names}


def _note_excluded(graph: Graph, site: SiteModel, warnings: RowWarnings) -> None:
    for column in site.columns:
        if keys := cells.value_keys(entry_for(column, site.settings.exclude) or ()):
            mapped = InputColumn(graph, site.settings, column)
            excluded = graph.apply("GreaterOrEqual", mapped.position(keys), 0)
            warnings.note(excluded, f"{column}: a value that `exclude` leaves out")
