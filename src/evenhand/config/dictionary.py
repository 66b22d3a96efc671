"""`[dictionary]`: what the sites agree that each column means."""

import math
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, field_validator

from evenhand.config.values import Table, Value, Values, as_list, as_value, distinct


def _ends(given: Any) -> Any:
    ends = [as_value(end) for end in as_list(given)]
    is_number = [type(end) in (int, float) and abs(end) < math.inf for end in ends]
    if is_number != [True, True]:
        raise ValueError("give the least and the greatest number allowed, as in [0, 120]")
    if ends[0] > ends[1]:
        raise ValueError(f"put the least number first: [{ends[1]}, {ends[0]}]")
    return tuple(ends)


class ColumnEntry(Table):
    """A `[dictionary.COLUMN]` table."""

    title: str | None = None
    measured_in: str | None = None
    range: Annotated[tuple[int | float, int | float], BeforeValidator(_ends)] | None = None
    values: Values | None = None
    reason: str | None = None

    @field_validator("values")
    @classmethod
    def _some_values(cls, values: tuple[Value, ...] | None) -> tuple[Value, ...] | None:
        if values == ():
            raise ValueError("list at least one value, or leave the key out")
        return values


Dictionary = Annotated[dict[str, ColumnEntry], AfterValidator(distinct)]
