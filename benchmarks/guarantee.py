"""How often `guarantee = 0.95` is given, and how often wrongly, through real training."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit

from benchmarks.tables import print_table
from evenhand.config import load_federation
from evenhand.dataset.prepare import prepare
from evenhand.evidence.build_results import build_results
from evenhand.evidence.codec import to_json
from evenhand.experiments import datasets, federations
from evenhand.fairness.counts import confusion, gap
from evenhand.fairness.definitions import DEFINITIONS
from evenhand.federation.local import simulate
from evenhand.federation.trained import TrainedFederation

CONFIDENCE = 0.95
TRIALS = 400
_POPULATION = 200_000
_ACS_ROWS = 8_000
_ACS_TEST_ROWS = 3_000


def population() -> pl.DataFrame:
    """Sites draw from these rows with replacement, so a model's true gap is its gap on them all."""
    rng = np.random.default_rng(0)
    female = rng.random(_POPULATION) < 0.4
    income, skill = rng.normal(np.where(female, -0.5, 0.5)), rng.normal(size=_POPULATION)
    label = rng.random(_POPULATION) < expit(1.5 * income + 1.5 * skill - 0.5)
    return pl.DataFrame({"income": income, "skill": skill, "female": female, "y": label})


def true_gap(people: pl.DataFrame, name: str, decided: np.ndarray) -> float:
    counts = confusion(people["female"].to_numpy(), 2, people["y"].to_numpy(), decided)
    return float(gap(DEFINITIONS[name], counts))


def _train(settings: dict[str, Any]) -> tuple[list[dict[str, Any]], TrainedFederation]:
    federation = load_federation(settings | {"guarantee": CONFIDENCE})
    plan, holdings = federation.plan(), prepare(federation, 0)
    trained, _ = simulate(plan, holdings, baselines=False)
    return list(to_json(build_results(plan, holdings, trained))["sites"].values()), trained


def trials(
    people: pl.DataFrame, name: str, tolerance: float, rows: int, count: int, **keys: Any
) -> tuple[np.ndarray, np.ndarray]:
    """One site a trial. Says which got the guarantee, and which truly break the tolerance."""
    per_site = rows * 5 // 4  # a fifth is held out
    drawn = people[np.random.default_rng(1).integers(people.height, size=count * per_site)]
    sites, trained = _train(
        {
            "data": drawn.with_columns(site=np.arange(drawn.height) // per_site),
            "site_column": "site",
            "label": "y",
            "favourable": True,
            "sensitive": ["female"],
            "fairness": {name: tolerance},
            **keys,
        }
    )
    design = trained.encoding.transform(people)
    decisions = (site.model.logits(design) > site.model.threshold for site in trained.sites)
    excess = [DEFINITIONS[name].excess(true_gap(people, name, d), tolerance) for d in decisions]
    return np.array([site["guaranteed"] for site in sites]), np.array(excess) > 0


def _simulated() -> Iterator[list[object]]:
    people = population()
    best = (1.5 * people["income"] + 1.5 * people["skill"] > 0.5).to_numpy()
    # The hardest case for the check: models that nothing restrains, just past the tolerance.
    edge = round(true_gap(people, "demographic_parity", best) - 0.005, 3)
    for name, tolerance, rows, mitigation in (
        ("demographic_parity", 0.05, 1_000, "lagrangian"),
        ("demographic_parity", 0.1, 2_000, "lagrangian"),
        ("demographic_parity", 0.05, 8_000, "lagrangian"),
        ("equalized_odds", 0.1, 4_000, "lagrangian"),
        ("selection_ratio", 0.8, 2_000, "lagrangian"),
        ("demographic_parity", edge, 4_000, "none"),
    ):
        given, broken = trials(people, name, tolerance, rows, TRIALS, mitigation=mitigation)
        counts = [int(flags.sum()) for flags in (given, broken, given & broken)]
        yield [f"{name} = {tolerance}", mitigation, f"{rows:,}", *counts]


def _acs(seeds: Iterable[int]) -> Iterator[list[object]]:
    sizes = datasets.acs()["STATE"].value_counts()
    large = sizes.filter(pl.col("count") >= _ACS_ROWS + _ACS_TEST_ROWS)["STATE"].to_list()
    for seed in seeds:
        settings = federations.acs(_ACS_ROWS, seed=seed, states=large)
        sites, _ = _train(settings | {"sites": {}, "fairness": {"demographic_parity": 0.05}})
        given = [site for site in sites if site["guaranteed"]]
        yield [
            seed,
            len(sites),
            len(given),
            float(np.mean([site["accuracy"] for site in given])),
            float(np.mean([site["fairness"]["demographic_parity"]["test"] for site in given])),
            sum(site["fairness"]["demographic_parity"]["verdict"] == "violated" for site in given),
        ]


def run() -> None:
    print_table(
        f"Guarantees on a known population, {TRIALS} trials each",
        ["Constraint", "Mitigation", "Rows", "Guaranteed", "Truly broken", "Both"],
        _simulated(),
    )
    print_table(
        f"Guarantees on ACS states of {_ACS_ROWS:,} rows, demographic parity at 0.05",
        ["Seed", "States", "Guaranteed", "Their accuracy", "Their held-out gap", "Violated"],
        _acs(range(3)),
    )
