"""The ACS states as the benchmarks use them.

Evenhand's defaults were chosen on the even states, in alphabetical order. The odd ones are unseen.
"""

from typing import Any

from evenhand.experiments import federations


def unseen() -> list[str]:
    return federations.acs_states()[1::2]


def federation(rows: int, seed: int) -> dict[str, Any]:
    """All 46 states. Odd seeds swap the two constraints, so that the unseen states get both."""
    settings = federations.acs(rows, seed=seed)
    names, entries = zip(*settings["sites"].items(), strict=True)
    return settings | {"sites": {name: entries[(i + seed) % 2] for i, name in enumerate(names)}}
