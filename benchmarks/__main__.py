"""Runs the benchmarks, or the named parts, and prints Markdown tables.

The real data sets come from EVENHAND_DATA.
"""

import argparse
import sys
from importlib import import_module

from evenhand.errors import EvenhandError

# Each is a module of this package with a `run()`.
PARTS = [
    "prediction",
    "classes",
    "class_constraints",
    "federation_fairness",
    "new_people",
    "signable",
    "stability",
    "quality",
    "joining",
    "differing",
    "retraining",
    "monitoring",
    "ablation",
    "averaging",
    "baselines",
    "speed",
    "scale",
    "latency",
    "estimator",
    "coverage",
    "class_coverage",
    "federation_coverage",
    "guarantee",
    "private",
    "private_bound",
    "planted",
    "deployed",
    "deployed_network",
]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of: {', '.join(PARTS)}")
    parts = parser.parse_args().parts or PARTS
    if unknown := [part for part in parts if part not in PARTS]:
        parser.error(f"there is no part {unknown[0]!r}; choose from {', '.join(PARTS)}")
    try:
        for part in parts:
            import_module(f"benchmarks.{part}").run()
    except EvenhandError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
