"""`federation_fairness` under `[privacy] epsilon`. The noise takes no seed."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from benchmarks.federation_fairness import FEDERATION_TOLERANCE, PARITY, SITE_TOLERANCE, STUDIES
from benchmarks.studies import Settings
from benchmarks.tables import print_table
from evenhand.config import load_federation
from evenhand.dataset.prepare import prepare
from evenhand.evidence.decisions import logits_of
from evenhand.federation.local import refinish, simulate
from evenhand.federation.trained import TrainedFederation

EPSILONS = (4.0, 1.0, 0.25)
AIMS = ("training-rows", "new-rows")
_HEADER = (
    "ε",
    "`aim`",
    "Accuracy",
    "With sites' constraints alone",
    "Gap, training",
    "Widest",
    "Allowance",
    "Past the tolerance",
    "Past the allowance too",
    "The same, where all quotas were kept",
    "Gap, held out",
)


def run(names: Sequence[str] = ("Adult by sex", "ACS by race")) -> None:
    for name in names:
        study, seeds, _ = STUDIES[name]
        print_table(f"{name}, {len(seeds)} seeds", _HEADER, _rows(study, seeds))


def _rows(study: Callable[[int], Settings], seeds: Sequence[int]) -> Iterator[tuple]:
    for epsilon in EPSILONS:
        trials = [_trial(study(seed), seed, epsilon) for seed in seeds]
        for aim, figures in zip(AIMS, np.transpose(trials, (1, 2, 0)), strict=True):
            accuracy, own_only, gap, allowance, missed, held_out = figures
            means = (accuracy.mean(), own_only.mean(), gap.mean(), gap.max(), allowance.mean())
            is_beyond = gap > FEDERATION_TOLERANCE + allowance
            past = gap > FEDERATION_TOLERANCE, is_beyond, is_beyond[missed == 0]
            yield (
                f"{epsilon:g}",
                f"`{aim}`",
                *(f"{figure:.4f}" for figure in means),
                *(f"{each.sum()} of {len(each)}" for each in past),
                f"{held_out.mean():.4f}",
            )


def _trial(settings: Settings, seed: int, epsilon: float) -> list[list[float]]:
    """By aim. Both finish from the same noisy sums."""
    settings = settings | {
        "fairness": {PARITY: SITE_TOLERANCE},
        "federation_fairness": {PARITY: FEDERATION_TOLERANCE},
        "privacy": {"epsilon": epsilon},
    }
    first, second = (load_federation(settings | {"aim": aim}) for aim in AIMS)
    trained, checkpoint = simulate(first.plan(seed=seed), prepare(first, seed), baselines=False)
    again = refinish(second.plan(seed=seed), checkpoint, prepare(second, seed))
    return [_figures(trained), _figures(again)]


def _figures(trained: TrainedFederation) -> list[float]:
    accuracy, held_out = _accuracy_and_gap(trained, "model", "test")
    own_only, _ = _accuracy_and_gap(trained, "own_only", "test")
    _, gap = _accuracy_and_gap(trained, "model", "train")
    missed = sum("not keep to its quota" in text for s in trained.sites for text in s.warnings)
    return [accuracy, own_only, gap, trained.shared_bounds[0].allowance, missed, held_out]


def _accuracy_and_gap(trained: TrainedFederation, which: str, part: str) -> tuple[float, float]:
    columns = []
    for site in trained.sites:
        model, rows = getattr(site, which), getattr(site.data, part)
        decided = model.decide(logits_of(model, trained.design_of(site), rows))
        columns.append((decided, rows.label, np.array(rows.joint.groups)[rows.joint.codes]))
    decided, label, group = map(np.concatenate, zip(*columns, strict=True))
    rates = [decided[group == each].mean() for each in np.unique(group)]
    return float(np.mean(decided == label)), float(np.ptp(rates))
