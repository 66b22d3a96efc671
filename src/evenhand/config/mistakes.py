"""Turns a failed validation into one message that names the key and the fix."""

from collections.abc import Mapping
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from evenhand.config.names import quoted, suggestion
from evenhand.errors import EvenhandError

Model = TypeVar("Model", bound=BaseModel)

_EXAMPLES = {
    "label": 'label = "income"',
    "sensitive": 'sensitive = ["sex"]',
    "fairness": "fairness = { demographic_parity = 0.02 }",
    "decision": "decision = { share = 0.15 }",
    "holdout": 'holdout = 0.2, or holdout = { last = 0.2, by = "date" }',
    "groups": 'groups = { age = [25, 60], race = { other = ["Asian", "Other"] } }',
    "exclude": "exclude = { discharge = [11, 19] }",
    "missing": 'missing = ["-9"], or missing = { chol = [0] }',
    "guarantee": "guarantee = 0.95",
    "monotone": 'monotone = { months_overdue = "up", income = "down" }',
    "rename": 'rename = { los_hours = "stay" }',
    "scale": "scale = { stay = 0.0416667 }",
    "recode": 'recode = { smoker = { Y = "yes", N = "no" } }',
    "dictionary": "[dictionary.stay], and below it range = [0, 120]",
    "sites": '[sites.north], and below it data = "north.csv"',
}
# Keys that all sites share, and how a site whose table differs meets them.
_AT_A_SITE = {
    "label": 'If its label has another name here, use rename = { OWN_NAME = "LABEL" }.',
    "positive": "If its label has other values here, use recode = { LABEL = { 0 = 1, 1 = 0 } }, "
    "with this site's values on the left and the federation's on the right.",
    "features": "To go without a column here, list it under this site's `drop`.",
}
_WRONG_SHAPE = {
    "model_type": "a table of keys",
    "dict_type": "a table of keys",
    "tuple_type": "a list",
    "string_type": "text in quotes",
    "float_type": "a number, without quotes",
}


def validated(model: type[Model], given: Mapping[str, Any], where: str = "settings") -> Model:
    try:
        return model.model_validate(given)
    except ValidationError as failure:
        # A misspelt key comes first, since it also causes a missing one. Where a key has several
        # forms, the error that got furthest is about the form that was meant.
        error = min(
            failure.errors(),
            key=lambda e: (e["type"] != "extra_forbidden", e["type"] in _WRONG_SHAPE),
        )
        raise EvenhandError(f"{where}: {_explain(model, given, error)}") from None


def _explain(model: type[BaseModel], given: Mapping[str, Any], error: Mapping[str, Any]) -> str:
    path = _keys_along(given, error["loc"])
    kind = error["type"]
    if kind == "extra_forbidden":
        return _unknown_key(model, path)
    if kind == "missing":
        path.append(error["loc"][-1])
    key = quoted(".".join(path))
    example = _EXAMPLES.get(path[2] if path[2:] and path[0] == "sites" else "".join(path[:1]))
    hint = f" For example: {example}" if example else ""
    if kind == "missing":
        return f"the key {key} is missing.{hint}"
    if kind == "value_error":
        reason = str(error["ctx"]["error"])
        reason += "" if reason.endswith(("?", ".")) else "."
        return f"in {key}, {reason}" if path else reason
    value = quoted(error["input"])
    if kind == "literal_error":
        choices = error["ctx"]["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        return f"{key} cannot be {value}. {suggestion(str(error['input']), choices)}"
    wanted = _WRONG_SHAPE.get(kind) or error["msg"].removeprefix("Input should be ")
    return f"{key} must be {wanted}, but is {value}.{hint}"


def _keys_along(given: Any, location: tuple[str | int, ...]) -> list[str]:
    """The user's own keys on the way to an error, without Pydantic's names for a key's forms."""
    path = []
    for part in location:
        if isinstance(given, Mapping) and part in given:
            path.append(str(part))
            given = given[part]
    return path


def _unknown_key(model: type[BaseModel], path: list[str]) -> str:
    *parents, key = path
    table = model
    for parent in parents:
        if parent in table.model_fields:
            table = _table_in(table.model_fields[parent].annotation) or table
    unknown = f"unknown key {quoted('.'.join(path))}."
    if parents[:1] == ["dictionary"] and key in ("rename", "scale", "recode", "missing"):
        return f"{unknown} It belongs under the [sites.NAME] whose table needs it."
    if parents and key in model.model_fields:
        at_the_top = f"{unknown} It belongs at the top of the file, above the first [table]."
        if parents[0] == "sites" and key in _AT_A_SITE:
            return f"{at_the_top} All sites share it. {_AT_A_SITE[key]}"
        return at_the_top
    if key in _AT_A_SITE and "recode" in table.model_fields:
        return f"{unknown} All sites share it. {_AT_A_SITE[key]}"
    for name, field in table.model_fields.items():
        inner = _table_in(field.annotation)
        if inner and key in inner.model_fields:
            return f"{unknown} It belongs under `{name}`."
    return f"{unknown} {suggestion(key, table.model_fields)}"


def _table_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_table_in, get_args(annotation))), None)
