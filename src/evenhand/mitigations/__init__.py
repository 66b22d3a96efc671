"""The ways in which a site can pursue its constraints.

To add one, write `NAME.py` here with a `MITIGATION`, and add its name to `MitigationName`.
"""

from importlib import import_module
from typing import Any

from evenhand.mitigations.base import Mitigation


def mitigation_class(name: str) -> type[Mitigation[Any]]:
    module = import_module(f"{__name__}.{name.replace('-', '_')}")
    found: type[Mitigation[Any]] = module.MITIGATION
    return found
