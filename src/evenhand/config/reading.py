"""How a site reads its tables, and maps them to the names, units and codes that were agreed."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from evenhand.config.mistakes import validated
from evenhand.config.names import entry_for, name_key, quoted
from evenhand.config.values import (
    Number,
    OneValue,
    Table,
    Value,
    Values,
    as_list,
    as_value,
    distinct,
)


def _keys_as_text(given: Any) -> Any:
    """In Python a code may be a number, but the keys of TOML and JSON are text."""
    if not isinstance(given, Mapping):
        return given
    codes = distinct([str(as_value(code)) for code in given])
    return dict(zip(codes, given.values(), strict=True))


Codes = Annotated[dict[str, OneValue], BeforeValidator(_keys_as_text)]


class Reading(Table):
    """How to read a table. A column has its own name in the table, and an agreed one."""

    columns: Annotated[tuple[str, ...], BeforeValidator(as_list)] | None = None
    missing: Values | dict[str, Values] = ()
    encoding: str = "utf-8"
    sheet: str | Annotated[int, Field(ge=1, strict=True)] | None = None
    decimal: Literal[".", ","] | None = None
    rename: Annotated[dict[str, str], AfterValidator(distinct)] = Field(default_factory=dict)
    scale: Annotated[dict[str, Number], AfterValidator(distinct)] = Field(default_factory=dict)
    recode: Annotated[dict[str, Codes], AfterValidator(distinct)] = Field(default_factory=dict)

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except (LookupError, ValueError):
            raise ValueError(
                f"{quoted(encoding)} is no text encoding. Try 'utf-8', 'cp1252' or 'utf-16'"
            ) from None
        return encoding

    @field_validator("rename")
    @classmethod
    def _usable_names(cls, rename: dict[str, str]) -> dict[str, str]:
        first_given: dict[str, str] = {}
        for own, agreed in rename.items():
            if not (name_key(own) and name_key(agreed)):
                raise ValueError(
                    f"{quoted(own)} becomes {quoted(agreed)}, but neither name may be empty. To "
                    "leave a column out, list it under `drop`"
                )
            if (first := first_given.setdefault(name_key(agreed), own)) != own:
                raise ValueError(
                    f"{quoted(first)} and {quoted(own)} both become {quoted(agreed)}. Keep one"
                )
        return rename

    @field_validator("scale")
    @classmethod
    def _usable_factors(cls, scale: dict[str, float]) -> dict[str, float]:
        for column, factor in scale.items():
            if factor == 0:
                raise ValueError(
                    f"the factor 0 would erase {quoted(column)}. Give the number that its values "
                    "are multiplied by, or list the column under `drop`"
                )
        return scale

    def with_options(self, options: Mapping[str, object]) -> "Reading":
        """`options` replace these keys, except where they are None."""
        given = {key: value for key, value in options.items() if value is not None}
        own = self.model_dump(include=set(Reading.model_fields))
        return validated(Reading, own | given, "options")

    def agreed_name(self, own: str) -> str | None:
        """None for a column whose name `rename` gives to another, and which gets no new one."""
        if (agreed := entry_for(own, self.rename)) is not None:
            return agreed
        return None if name_key(own) in map(name_key, self.rename.values()) else own

    def own_name(self, agreed: str) -> str:
        """What the site's own tables call a column."""
        key = name_key(agreed)
        return next((own for own, name in self.rename.items() if name_key(name) == key), agreed)

    def missing_in(self, own: str) -> tuple[Value, ...]:
        """The user's marks for a missing value in a column, which has this name in the table."""
        if not isinstance(self.missing, dict):
            return self.missing
        marks = entry_for(self.agreed_name(own) or own, self.missing) or ()
        # Where names are swapped, one of them is meant as the agreed name.
        if self.rename and name_key(own) not in map(name_key, self.rename.values()):
            marks = (*marks, *(entry_for(own, self.missing) or ()))
        return marks
