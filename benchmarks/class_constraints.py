"""Each definition with four classes, beside no constraint and beside LinearPost's rule."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from benchmarks import class_rules, systems
from benchmarks.studies import CLASS_STUDIES, SEEDS, Settings
from benchmarks.tables import print_table
from evenhand.evidence.decisions import logits_of
from evenhand.fairness.definitions import DEFINITIONS_FOR_CLASSES

TOLERANCE = 0.05
SYSTEMS = (
    "No constraint",
    "Evenhand",
    'Evenhand, `aim = "training-rows"`',
    "LinearPost on pooled LightGBM",
    "Each site's commonest class",
)


class Decided(NamedTuple):
    """Some rows of one site."""

    label: np.ndarray
    decided: np.ndarray
    group: np.ndarray


def run(seeds: Sequence[int] = SEEDS) -> None:
    header = (
        "Definition",
        "System",
        "Sites within it on training rows",
        "Largest training gap",
        "Held-out gap",
        "Held-out accuracy",
    )
    for study in CLASS_STUDIES:
        by_seed = [trial(CLASS_STUDIES[study](seed), seed) for seed in seeds]
        rows = [
            (f"`{key[0]}`", key[1], *_figures(key[0], [each[key] for each in by_seed]))
            for key in by_seed[0]
        ]
        title = f"Constraints of {TOLERANCE} with classes: {study}, {len(seeds)} seeds"
        print_table(title, header, rows)


def trial(settings: Settings, seed: int) -> dict[tuple[str, str], list[tuple[Decided, Decided]]]:
    """By definition and system, each site's training rows and its held-out rows."""
    scored, results = systems.joint_chances(settings, seed), {}
    for definition in DEFINITIONS_FOR_CLASSES:
        fairness = {definition: TOLERANCE}
        default, at_tolerance = (
            systems.trained(settings, seed, fairness=fairness, aim=aim)
            for aim in ("new-rows", "training-rows")
        )
        by_system = (
            _ours(default, "risk"),
            _ours(default, "model"),
            _ours(at_tolerance, "model"),
            [_split(site, _linear_post(site, definition)) for site in scored],
            [_split(site, _commonest(site)) for site in scored],
        )
        results |= {(definition, name): own for name, own in zip(SYSTEMS, by_system, strict=True)}
    return results


def _ours(trained, which: str) -> list[tuple[Decided, Decided]]:
    def decided(site, rows) -> Decided:
        logits = logits_of(getattr(site, which), trained.design, rows)
        return Decided(rows.label, logits.argmax(axis=1), rows.joint.codes)

    return [(decided(s, s.data.train), decided(s, s.data.test)) for s in trained.sites]


def _linear_post(site: systems.JointChances, definition: str) -> np.ndarray:
    return class_rules.decide(site.chances, site.train, definition, TOLERANCE)


def _commonest(site: systems.JointChances) -> np.ndarray:
    return np.full(len(site.label), np.bincount(site.label[site.train]).argmax())


def _split(site: systems.JointChances, decided: np.ndarray) -> tuple[Decided, Decided]:
    columns = site.label, decided, site.group
    return tuple(Decided(*(each[rows] for each in columns)) for rows in (site.train, ~site.train))


def _figures(definition: str, by_seed: list[list[tuple[Decided, Decided]]]) -> list[str]:
    """A held-out figure is the mean over sites and seeds, weighted by their rows."""
    training, held_out = zip(*(site for sites in by_seed for site in sites), strict=True)
    classes = 1 + max(rows.label.max() for rows in training)
    trained_at, later = (
        np.array([class_rules.gap(definition, classes, *rows) for rows in part])
        for part in (training, held_out)
    )
    sizes = [len(rows.label) for rows in held_out]
    accuracy = [np.mean(rows.label == rows.decided) for rows in held_out]
    return [
        f"{np.count_nonzero(trained_at <= TOLERANCE)} of {len(training)}",
        f"{trained_at.max():.4f}",
        f"{np.average(later, weights=sizes):.3f}",
        f"{np.average(accuracy, weights=sizes):.4f}",
    ]
