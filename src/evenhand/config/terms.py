"""The keys that shape a model's terms: `monotone` and `interactions`."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator

from evenhand.config.names import name_key, quoted, suggestion
from evenhand.config.values import distinct

ColumnPairs = tuple[tuple[str, str], ...]

_EXAMPLE = '[["age", "job"]]'


def _interactions(given: Any) -> Any:
    if isinstance(given, list | tuple):
        return _column_pairs(given)
    if isinstance(given, str) and given != "auto":
        raise ValueError(
            f"{quoted(given)} is neither a number nor a list. {suggestion(given, ['auto'])}"
        )
    if given != "auto" and (type(given) is not int or given < 0):
        raise ValueError(
            f'give "auto", the most pairs to find (0 for none), or pairs such as {_EXAMPLE}'
        )
    return given


def _column_pairs(given: list[Any] | tuple[Any, ...]) -> ColumnPairs:
    seen = set()
    for pair in given:
        is_two = isinstance(pair, list | tuple) and len(pair) == 2
        if not (is_two and all(isinstance(name, str) for name in pair)):
            raise ValueError(f"{quoted(pair)} is not a pair of columns. Write {_EXAMPLE}")
        first, second = pair
        keys = frozenset(map(name_key, pair))
        if len(keys) == 1:
            raise ValueError(f"{quoted(first)} is paired with itself. Name two columns")
        if keys in seen:
            raise ValueError(f"{quoted(first)} and {quoted(second)} are paired twice. Keep one")
        seen.add(keys)
    return tuple((first, second) for first, second in given)


Monotone = Annotated[dict[str, Literal["up", "down"]], AfterValidator(distinct)]
# Let the federation choose, the most pairs that it may choose, or the pairs themselves.
Interactions = Annotated[Literal["auto"] | int | ColumnPairs, BeforeValidator(_interactions)]


def named_pairs(interactions: str | int | ColumnPairs) -> ColumnPairs:
    return interactions if isinstance(interactions, tuple) else ()


def check_model_takes_pairs(model: str, interactions: str | int | ColumnPairs) -> None:
    if named_pairs(interactions) and model != "additive":
        raise ValueError(
            f"`interactions` names pairs, which only the model additive has, and not {model}. "
            "Remove one of the two keys"
        )


def named_columns(
    monotone: Mapping[str, str], interactions: str | int | ColumnPairs
) -> Iterator[tuple[str, str]]:
    """Each column that the two keys name, and the key that names it."""
    yield from ((name, "monotone") for name in monotone)
    yield from ((name, "interactions") for pair in named_pairs(interactions) for name in pair)
