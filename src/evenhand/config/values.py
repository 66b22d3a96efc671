"""The kinds of value that keys of the federation file take."""

from collections.abc import Iterable
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from evenhand.config.names import name_key, quoted, suggestion
from evenhand.fairness.definitions import DEFINITIONS

Value = bool | int | float | str

_Named = TypeVar("_Named", bound=Iterable[str])


def as_list(given: Any) -> Any:
    given = given.tolist() if hasattr(given, "tolist") else given
    return given if isinstance(given, list | tuple | set | dict) else [given]


def as_value(given: Any) -> Any:
    if hasattr(given, "isoformat"):
        return given.isoformat()
    given = given.item() if hasattr(given, "item") else given
    if not isinstance(given, Value):
        raise ValueError("give text, a number, true or false")
    return given


def distinct(names: _Named) -> _Named:
    """Refuses a list that holds a name twice, or a table that has it as two of its keys."""
    seen = set()
    for name in names:
        if name_key(name) in seen:
            raise ValueError(f"{quoted(name)} is listed twice. List it once")
        seen.add(name_key(name))
    return names


def _definition(name: str) -> str:
    if name not in DEFINITIONS:
        raise ValueError(
            f"{quoted(name)} is no definition of fairness. {suggestion(name, DEFINITIONS)}"
        )
    return name


Number = Annotated[float, Field(strict=True)]
DefinitionName = Annotated[str, AfterValidator(_definition)]
Tolerances = dict[DefinitionName, Annotated[Number, Field(ge=0, le=1)]]
OneValue = Annotated[Value, BeforeValidator(as_value)]
Values = Annotated[tuple[OneValue, ...], BeforeValidator(as_list)]
Names = Annotated[tuple[str, ...], BeforeValidator(as_list), AfterValidator(distinct)]


class Table(BaseModel):
    """A table of the federation file."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)
