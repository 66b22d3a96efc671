"""The types of the public functions' arguments. Nothing here imports a numerical library."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, TypeAlias, TypedDict

from evenhand.config import Federation, Value
from evenhand.runtime.progress import Progress

__all__ = [
    "FederationSource",
    "FilePath",
    "Frame",
    "JoinKeys",
    "Progress",
    "ReadingKeys",
    "TableSource",
    "Values",
]


class Frame(Protocol):
    """A pandas or Polars frame, known by its shape so that neither has to be imported."""

    @property
    def columns(self) -> object: ...


FilePath: TypeAlias = str | os.PathLike[str]
TableSource: TypeAlias = FilePath | Frame
# A federation file, or its keys in a mapping.
FederationSource: TypeAlias = FilePath | Mapping[str, Any] | Federation
# One cell's value, or a list of them.
Values: TypeAlias = Value | Sequence[Value]


class ReadingKeys(TypedDict, total=False):
    """The keys of a federation file that say how to read a table: `config.Reading`."""

    columns: Sequence[str] | None
    missing: Values | Mapping[str, Values] | None
    encoding: str | None
    sheet: str | int | None
    decimal: str | None
    rename: Mapping[str, str]
    scale: Mapping[str, float]
    recode: Mapping[str, Mapping[Any, Value]]


class JoinKeys(ReadingKeys, total=False):
    """The keys of a `[sites.NAME]` table that are not among `join`'s own arguments."""

    unlabelled: TableSource | None
    sensitive: str | Sequence[str]
    intersect: bool
    groups: Mapping[str, Any]
    decision: Mapping[str, float]
    favourable: Value | None
    unit: str | None
    weight: str | None
    holdout: float | Mapping[str, Any]
    mitigation: str | None
    guarantee: float | None
    aim: str
    exclude: Mapping[str, Values]
    drop: str | Sequence[str]
