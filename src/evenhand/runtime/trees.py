"""The arrays in nested named tuples and dictionaries, each named by its path."""

from collections.abc import Mapping
from typing import Any

import numpy as np


def named_arrays(tree: Any, prefix: str) -> dict[str, np.ndarray]:
    """`prefix` ends with a full stop."""
    if (branches := _branches(tree)) is None:
        return {prefix.removesuffix("."): np.asarray(tree)}
    arrays: dict[str, np.ndarray] = {}
    for name, branch in branches.items():
        arrays |= named_arrays(branch, f"{prefix}{name}.")
    return arrays


def refilled(tree: Any, prefix: str, arrays: Mapping[str, np.ndarray]) -> Any:
    """The same tree, with these arrays in place of its own."""
    if (branches := _branches(tree)) is None:
        return arrays[prefix.removesuffix(".")]
    filled = {name: refilled(each, f"{prefix}{name}.", arrays) for name, each in branches.items()}
    return type(tree)(**filled) if filled else tree


def _branches(tree: Any) -> dict[str, Any] | None:
    """None for an array."""
    if hasattr(tree, "_asdict"):
        return dict(tree._asdict())
    if isinstance(tree, dict):
        return dict(sorted(tree.items()))
    return {} if tree is None or (isinstance(tree, tuple) and not tree) else None
