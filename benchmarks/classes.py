"""Accuracy with four classes and no constraint, beside pooled LightGBM and multinomial ridge."""

from collections.abc import Sequence

import numpy as np
from scipy.special import log_softmax

from benchmarks import systems
from benchmarks.studies import CLASS_STUDIES, SEEDS
from benchmarks.systems import Scored
from benchmarks.tables import print_table
from evenhand.config.classes import METHODS_FOR_CLASSES

PEERS = (systems.LIGHTGBM_POOLED, systems.RIDGE_POOLED)


def run(seeds: Sequence[int] = SEEDS) -> None:
    accuracy, loss = [], []
    for study in CLASS_STUDIES:
        by_seed = [[_figures(scored) for scored in trial(study, seed)] for seed in seeds]
        accuracies, losses = np.mean(by_seed, axis=0).T
        lead = accuracies[0] - accuracies[-len(PEERS) :].max()
        accuracy.append((study, *(f"{each:.4f}" for each in accuracies), f"{lead:+.4f}"))
        loss.append((study, *(f"{each:.4f}" for each in losses)))
    header = ("Study", *(f"`{method}`" for method in METHODS_FOR_CLASSES), *PEERS)
    over = f"{len(seeds)} seeds"
    print_table(f"Accuracy with classes, {over}", (*header, "`fhn` less the better peer"), accuracy)
    print_table(f"Log loss with classes, {over}", header, loss)


def trial(study: str, seed: int) -> list[Scored]:
    settings = CLASS_STUDIES[study](seed)
    ours = [Scored.of(systems.trained(settings, seed, method=name)) for name in METHODS_FOR_CLASSES]
    return ours + [systems.risk_peer(name, settings, seed) for name in PEERS]


def _figures(scored: Scored) -> tuple[float, float]:
    """Over all the sites' held-out rows together."""
    label, logits = np.concatenate(scored.labels), np.vstack(scored.logits)
    of_label = log_softmax(logits, axis=1)[np.arange(len(label)), label]
    return np.mean(logits.argmax(axis=1) == label), -of_label.mean()
