"""The one place where results and details become JSON, and are read back from it.

A dataclass is an object whose keys are its fields, in their order. A field with a default is left
out while it has that value. So a new figure with a default also opens the files that lack it.
"""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from evenhand.config.names import quoted

if TYPE_CHECKING:
    from evenhand.evidence.results import Results

# The version of the shape of results.json and details.json.
FORMAT = 1

Json = dict[str, Any]

_Evidence = TypeVar("_Evidence")

# Making an adapter compiles its type's schema, so each is made once.
_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


def to_json(evidence: object) -> Json:
    adapter = _adapter(type(evidence))
    with collector_paused():
        stored: Json = adapter.dump_python(evidence, mode="json", exclude_defaults=True)
    return stored


def audit_to_json(results: "Results") -> Json:
    """The released shape of an audit: no training gaps, and its own order of keys."""
    stored = to_json(results)
    for site in stored["sites"].values():
        for constraint in site["fairness"].values():
            del constraint["train"]
        _move_to_end(site, "favourable", "favourable_values")
    _move_to_end(stored["federation"], "fairness")
    return stored


def from_json(kind: type[_Evidence], content: bytes) -> _Evidence:
    """Raises a ValueError that names the first key that is absent, or holds the wrong type."""
    try:
        with collector_paused():
            parsed: _Evidence = _adapter(kind).validate_json(content, strict=True)
    except ValidationError as failure:
        error = failure.errors()[0]
        key = ".".join(map(str, error["loc"]))
        raise ValueError(f"{quoted(key)}: {error['msg']}" if key else error["msg"]) from None
    return parsed


def _move_to_end(stored: Json, *keys: str) -> None:
    for key in keys:
        if key in stored:
            stored[key] = stored.pop(key)


@contextmanager
def collector_paused() -> Iterator[None]:
    """Thousands of sites make millions of lists, which Python would keep searching for cycles."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
