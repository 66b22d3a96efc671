"""A site's model as one ONNX graph, from raw columns to decisions, in double precision."""

from importlib.metadata import version

import numpy as np
from onnx import helper

from evenhand.config.names import entry_for
from evenhand.encoding.features import CategoryFeature
from evenhand.serving.onnx.cells import INDEX, NUMBER, TEXT
from evenhand.serving.onnx.columns import InputColumn, has_text_codes
from evenhand.serving.onnx.features import FeatureGraph
from evenhand.serving.onnx.graph import Graph
from evenhand.serving.onnx.groups import group_number
from evenhand.serving.onnx.reasons import add_reasons
from evenhand.serving.onnx.row_warnings import RowWarnings
from evenhand.serving.site_model import SiteModel, scores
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
    logit = fitted.model.export(fitted.parameters, features, offsets)

    labels = site.outcomes.to_numpy()
    is_positive = graph.apply("Cast", graph.apply("Greater", logit, fitted.threshold), to=INDEX)
    label_type = helper.np_dtype_to_tensor_dtype(labels.dtype)
    graph.output("prediction", graph.apply("Gather", labels, is_positive), label_type)
    graph.output("score", graph.apply("Sigmoid", logit), NUMBER)

    if warnings:
        if group is not None:
            warnings.note(graph.apply("Equal", group, 0), "in no group that the model knows")
        _note_excluded(graph, site, warnings)
        graph.output("warning", warnings.text(), TEXT)

    if reasons:
        add_reasons(graph, features, site, reasons, is_positive=is_positive, group_offset=offsets)

    if with_risk:
        risk = site.risk_model()
        risk_logit = risk.model.export(risk.parameters, features, None)
        graph.output("risk", graph.apply("Sigmoid", risk_logit), NUMBER)

    metadata = {
        "site": site.name,
        "positive": str(site.labels.positive),
        "threshold": repr(float(scores(np.array(fitted.threshold)))),
    }
    return graph.to_bytes(version("evenhand"), metadata)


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
