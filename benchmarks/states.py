"""The ACS states as the benchmarks use them."""

from typing import Any

from evenhand.experiments import federations


def every_other() -> list[str]:
    return federations.acs_states()[1::2]


def federation(rows: int, seed: int) -> dict[str, Any]:
    """All 46 states. Odd seeds swap the two constraints, so that each state gets both."""
    settings = federations.acs(rows, seed=seed)
    names, entries = zip(*settings["sites"].items(), strict=True)
    return settings | {"sites": {name: entries[(i + seed) % 2] for i, name in enumerate(names)}}
