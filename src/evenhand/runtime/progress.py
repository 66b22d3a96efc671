"""How a long job tells its caller how far it has come."""

from collections.abc import Callable
from typing import TypeAlias

# Called with the steps done and the steps in all. What it returns is ignored.
Progress: TypeAlias = Callable[[int, int], object]
