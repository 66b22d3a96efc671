"""Fair, personalised federated learning on tabular data."""

from importlib import import_module
from typing import Any

from evenhand.errors import EvenhandError

# Loaded on first use, so that `--help` and `audit` never wait for JAX.
_HOMES = {
    "audit": "evenhand.api.audit",
    "compare": "evenhand.api.compare",
    "demo": "evenhand.api.demo",
    "export": "evenhand.api.export",
    "frontier": "evenhand.api.frontier",
    "init": "evenhand.api.init",
    "join": "evenhand.api.join",
    "load": "evenhand.api.run",
    "predict": "evenhand.api.predict",
    "train": "evenhand.api.train",
}

__all__ = ["EvenhandError", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'evenhand' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
