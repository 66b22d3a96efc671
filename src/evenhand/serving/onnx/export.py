"""A site's model as one ONNX graph, from raw columns to decisions."""

from importlib.metadata import version

import numpy as np
import polars as pl
from onnx import TensorProto, helper

from evenhand.config import SiteSettings
from evenhand.config.names import entry_for, name_key
from evenhand.dataset.groups import GroupFinder
from evenhand.encoding.features import LINEAR_LIMIT, CategoryFeature, CurveFeature, LinearFeature
from evenhand.serving.onnx.cells import NUMBER, TEXT, as_number, holds, position
from evenhand.serving.onnx.graph import Graph
from evenhand.serving.onnx.row_warnings import RowWarnings
from evenhand.serving.site_model import SiteModel, scores
from evenhand.tables import cells

_INDEX = TensorProto.INT64


def onnx_bytes(model: SiteModel, *, with_warning: bool = False) -> bytes:
    """Follows `FittedModel.logits`, in double precision."""
    fitted, graph = model.fitted, Graph(_input_types(model))
    warnings = RowWarnings(graph, model.profile) if with_warning else None
    terms = [_term(graph, model, at, warnings) for at in range(len(model.encoding.features))]
    if fitted.groups:
        group = _group(graph, model)
        offsets = np.vstack([np.zeros(len(fitted.bias)), fitted.group_offsets])
        terms.append(_rows_of(graph, offsets, group))
        if warnings:
            warnings.note(graph.apply("Equal", group, 0), "in no group that the model knows")
    first = graph.apply("Sum", *terms, fitted.bias.astype(np.float64))
    logit = graph.apply("Gather", first, [0], axis=1)
    if fitted.output.size:
        hidden = graph.apply("Gather", first, np.arange(1, len(fitted.bias)), axis=1)
        output = fitted.output.astype(np.float64)[:, None]
        logit = graph.apply(
            "Add", logit, graph.apply("MatMul", graph.apply("Relu", hidden), output)
        )

    outcomes = model.outcomes.to_numpy()
    positive = graph.apply("Cast", graph.apply("Greater", logit, fitted.threshold), to=_INDEX)
    label_type = helper.np_dtype_to_tensor_dtype(outcomes.dtype)
    graph.output("prediction", graph.apply("Gather", outcomes, positive), label_type)
    graph.output("score", graph.apply("Sigmoid", logit), NUMBER)
    if warnings:
        _note_excluded(graph, model.settings, warnings)
        graph.output("warning", warnings.text(), TEXT)
    metadata = {
        "site": model.name,
        "positive": str(model.labels.positive),
        "threshold": repr(float(scores(np.array(fitted.threshold)))),
    }
    return graph.to_bytes(version("evenhand"), metadata)


def _input_types(model: SiteModel) -> dict[str, int]:
    numeric = {name for name in model.columns if isinstance(model.settings.group_rule(name), tuple)}
    numeric -= set(model.encoding.names)
    numeric |= {f.name for f in model.encoding.features if not isinstance(f, CategoryFeature)}
    return {name: NUMBER if name in numeric else TEXT for name in model.columns}


def _marks(settings: SiteSettings, column: str) -> list[str]:
    return list(dict.fromkeys([*cells.MISSING, *cells.value_keys(settings.missing_in(column))]))


def _rows_of(graph: Graph, table: np.ndarray, index: str) -> str:
    return graph.apply("Gather", table, graph.apply("Reshape", index, [-1]))


def _term(graph: Graph, model: SiteModel, at: int, warnings: RowWarnings | None) -> str:
    """One feature's part of the first layer."""
    feature = model.encoding.features[at]
    name, marks = feature.name, _marks(model.settings, feature.name)
    weights = model.fitted.table[feature.start : feature.start + feature.slots].astype(np.float64)
    if isinstance(feature, CategoryFeature):
        found, missing = position(graph, name, feature.categories), holds(graph, name, marks)
        unknown, other = graph.apply("Less", found, 0), len(feature.categories)
        if warnings:
            warnings.category(at, name, unknown, missing)
        slot = graph.apply("Where", unknown, other, found)
        return _rows_of(graph, weights, graph.apply("Where", missing, other + 1, slot))
    number = as_number(graph, name, marks)
    if warnings:
        warnings.number(at, name, number)
    if isinstance(feature, CurveFeature):
        return _curve(graph, feature, weights, number)
    return _linear(graph, feature, weights, number)


def _note_excluded(graph: Graph, settings: SiteSettings, warnings: RowWarnings) -> None:
    for column in graph.inputs:
        if keys := cells.value_keys(entry_for(column, settings.exclude) or ()):
            excluded = graph.apply("GreaterOrEqual", position(graph, column, keys), 0)
            warnings.note(excluded, f"{column}: a value that `exclude` leaves out")


def _curve(graph: Graph, feature: CurveFeature, weights: np.ndarray, number: str) -> str:
    """Each segment adds the part of its rise that lies below the number."""
    knots = np.array(feature.knots)
    along = graph.apply("Div", graph.apply("Sub", number, knots[:-1]), np.diff(knots))
    rise = graph.apply(
        "MatMul", graph.apply("Clip", along, 0.0, 1.0), np.diff(weights[:-1], axis=0)
    )
    known = graph.apply("Add", rise, weights[0])
    return graph.apply("Where", graph.apply("IsNaN", number), weights[-1], known)


def _linear(graph: Graph, feature: LinearFeature, weights: np.ndarray, number: str) -> str:
    centred = graph.apply("Sub", number, float(feature.centre))
    standard = graph.apply("Div", centred, float(feature.scale))
    known = graph.apply(
        "Mul", graph.apply("Clip", standard, -LINEAR_LIMIT, LINEAR_LIMIT), weights[0]
    )
    return graph.apply("Where", graph.apply("IsNaN", number), weights[1], known)


def _group(graph: Graph, model: SiteModel) -> str:
    """One more than the position of each row's group, so 0 where it has none."""
    inputs = {name_key(name): name for name in graph.inputs}
    members = []
    for name, parts in model.group_values.items():
        levels, found = _levels(graph, model.settings, inputs[name_key(name)], parts)
        member = [[False, *(level == part for part in parts)] for level in (*levels, None)]
        members.append(_rows_of(graph, np.array(member, np.float64), found))
    return graph.apply("ArgMax", graph.apply("Min", *members), axis=1)


def _levels(
    graph: Graph, settings: SiteSettings, column: str, parts: tuple[str, ...]
) -> tuple[list[str | None], str]:
    """The names of a sensitive column's bands or values, and each row's position in them or -1."""
    rule, marks = settings.group_rule(column), _marks(settings, column)
    probes: list[float] | list[str]
    if isinstance(rule, tuple):
        probes = [float(np.nextafter(rule[0], -np.inf)), *map(float, rule)]
        number = as_number(graph, column, marks)
        reached = graph.apply("Cast", graph.apply("GreaterOrEqual", number, probes[1:]), to=_INDEX)
        found, missing = graph.apply("ReduceSum", reached, [1]), graph.apply("IsNaN", number)
    else:
        probes = sorted({*parts, *cells.value_keys(v for values in rule.values() for v in values)})
        found, missing = position(graph, column, probes), holds(graph, column, marks)
    alone = settings.model_copy(update={"sensitive": (column,)})
    named, _ = GroupFinder(pl.DataFrame({column: probes})).groupings(alone)
    levels = [(*named.groups, None)[code] for code in named.codes]
    return levels, graph.apply("Where", missing, -1, found)
