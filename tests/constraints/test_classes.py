"""A site's own constraints with classes, against gaps that are counted row by row."""

from itertools import product

import numpy as np
import polars as pl
import pytest

import evenhand
from benchmarks import class_rules
from evenhand.config import load_federation
from evenhand.constraints.price_search import PriceProblem
from evenhand.constraints.repair_class_choice import choose_classes
from evenhand.constraints.smoothing import smoothing_of
from evenhand.constraints.strata import constraints_of
from evenhand.dataset.prepare import prepare
from evenhand.experiments.trials import train
from evenhand.fairness.definitions import DEFINITIONS_FOR_CLASSES
from tests.support import GRADES, graded_federation, graded_people

PARITY, OPPORTUNITY, ODDS = DEFINITIONS_FOR_CLASSES


def gap(definition, label, decided, group, weight=None, favourable=None):
    weight = np.ones(len(label)) if weight is None else weight
    spreads = [0.0]
    for true, given in product(range(len(GRADES)), repeat=2):
        if favourable not in (None, GRADES[given]) or (definition != ODDS and true != given):
            continue
        counted = (group >= 0) & ((label == true) | (definition == PARITY))
        cells = [counted & (group == each) for each in np.unique(group[counted])]
        rates = [np.average(decided[cell] == given, weights=weight[cell]) for cell in cells]
        spreads.append(np.ptp(rates or [0]))
    return max(spreads)


def trained(tables, **keys):
    return train(graded_federation(tables, training={"rounds": 3}, **keys), seed=0)[0]


def decisions(federation, site, model="model"):
    """On the site's training rows."""
    fitted = getattr(site, model)
    return fitted.decide(fitted.logits(federation.design.take(site.data.train.source)))


def gaps(federation, site, definition, model="model", favourable=None):
    """One for each grouping."""
    rows, decided = site.data.train, decisions(federation, site, model)
    return [
        gap(definition, rows.label, decided, grouping.codes, rows.weight, favourable)
        for grouping in rows.groupings
    ]


def accuracy(federation, site):
    return np.mean(decisions(federation, site) == site.data.train.label)


def weighted(table, seed):
    return table.with_columns(w=np.random.default_rng(seed).lognormal(0, 0.5, len(table)))


@pytest.mark.parametrize("seed", range(6))
def test_any_constraints_hold_on_the_training_rows_and_beat_a_constant(seed):
    random = np.random.default_rng(seed)
    tables, sites = {}, {}
    for name in ("a", "b"):
        tables[name] = weighted(graded_people(random.integers(400, 900), random.integers(99)), seed)
        names = {DEFINITIONS_FOR_CLASSES[seed % 3], str(random.choice(DEFINITIONS_FOR_CLASSES))}
        sites[name] = {
            "fairness": {each: float(random.choice([0.04, 0.08])) for each in sorted(names)},
            "aim": str(random.choice(["new-rows", "training-rows"])),
            **({"weight": "w"} if random.random() < 0.4 else {}),
            **({"favourable": "merit"} if random.random() < 0.3 else {}),
            **({"sensitive": ["sex", "race"], "intersect": False} if random.random() < 0.3 else {}),
        }
    method = ("fhn", "fedavg-finish", "local")[seed // 2]
    federation = trained(tables, sites=sites, method=method, features=["income", "skill", "colour"])
    for site in federation.sites:
        keys, label = sites[site.data.name], site.data.train.label
        for definition, tolerance in keys["fairness"].items():
            favourable = keys.get("favourable")
            assert max(gaps(federation, site, definition, "risk", favourable)) > tolerance
            assert max(gaps(federation, site, definition, "model", favourable)) <= tolerance
        assert accuracy(federation, site) > np.bincount(label).max() / len(label)


def test_they_hold_with_the_decisions_of_predict_which_is_not_given_the_group(tmp_path):
    table, keys = graded_people(500), {"fairness": {ODDS: 0.05}, "method": "local"}
    sites = {"a": {"test": graded_people(100, seed=1)}}
    evenhand.train(graded_federation({"a": table}, sites=sites, **keys), tmp_path / "run")
    given = evenhand.predict(tmp_path / "run", table.drop("sex", "y"), site="a")["prediction"]
    label, decided = (np.array([GRADES.index(v) for v in each]) for each in (table["y"], given))
    assert 0 < gap(ODDS, label, decided, (table["sex"] == "male").to_numpy().astype(int)) <= 0.05


@pytest.mark.parametrize("definition", DEFINITIONS_FOR_CLASSES)
def test_a_site_or_a_group_may_lack_a_class(definition):
    merit, woman = pl.col("y") == "merit", pl.col("sex") == "female"
    tables = {
        "all": graded_people(400),
        "site": graded_people(400, seed=1).filter(~merit),
        "group": graded_people(400, seed=2).filter(~(merit & woman)),
        "one": graded_people(400, seed=3).filter(merit),
    }
    federation = trained(tables, fairness={definition: 0.05})
    for site in federation.sites:
        assert max(gaps(federation, site, definition)) <= 0.05


def test_with_favourable_the_other_classes_keep_their_gaps():
    tables = {"a": graded_people(2000)}
    one, every = (trained(tables, **keys) for keys in ({"favourable": "merit"}, {}))
    assert gaps(one, one.sites[0], PARITY, favourable="merit")[0] <= 0.05
    assert gaps(one, one.sites[0], PARITY)[0] > 0.05
    assert accuracy(one, one.sites[0]) > accuracy(every, every.sites[0])


def test_the_default_aim_leaves_a_margin():
    tables, fairness = {"a": graded_people(4000)}, {PARITY: 0.1}
    inside, at = (trained(tables, fairness=fairness, aim=a) for a in ("new-rows", "training-rows"))
    assert (
        gaps(inside, inside.sites[0], PARITY)[0] < 0.085 < gaps(at, at.sites[0], PARITY)[0] <= 0.1
    )


def test_a_group_of_one_costs_a_warning_and_not_the_model():
    table = graded_people(600).with_columns(
        sex=pl.when(pl.int_range(pl.len()) == 0).then(pl.lit("other")).otherwise("sex")
    )
    federation = trained({"a": table}, sites={"a": {"test": graded_people(50, seed=1)}})
    (site,) = federation.sites
    rows, decided = site.data.train, decisions(federation, site)
    group = np.where(rows.joint.codes == rows.joint.groups.index("other"), -1, rows.joint.codes)
    assert gap(PARITY, rows.label, decided, group) <= 0.05
    assert len(set(decided)) == 3
    assert any("only among the rates of 10 rows or more" in each for each in site.warnings)


def test_rows_that_are_alike_change_class_together():
    table = graded_people(1000).with_columns(pl.col("income") // 10, pl.col("skill").round())
    keys = {"fairness": {ODDS: 0.03}, "aim": "training-rows", "method": "local"}
    federation = trained({"a": table.drop("race")}, **keys)
    (site,) = federation.sites
    assert gaps(federation, site, ODDS)[0] <= 0.03
    assert accuracy(federation, site) > 0.5


@pytest.mark.parametrize("definition", DEFINITIONS_FOR_CLASSES)
def test_the_cost_is_near_that_of_the_best_rule_on_the_true_chances(definition):
    table, later = graded_people(4000), graded_people(1500, seed=1)
    keys = {"fairness": {definition: 0.05}, "aim": "training-rows", "method": "local"}
    federation = trained({"a": table}, sites={"a": {"test": later}}, **keys)
    (site,) = federation.sites

    income, skill = (later["income"].to_numpy() - 50) / 10, later["skill"].to_numpy()
    lean, is_red = 1.2 * income + skill, (later["colour"] == "red").to_numpy()
    odds = np.exp(np.column_stack([-lean, 0.3 + is_red, lean]))
    of_label = odds / odds.sum(axis=1, keepdims=True)
    woman = 1 / (1 + 0.55 / 0.45 * np.exp(income))
    chances = np.column_stack([woman, 1 - woman])[:, :, None] * of_label[:, None]
    best = class_rules.decide(chances, np.ones(len(later), bool), definition, 0.05)

    ours = site.model.decide(site.model.logits(federation.design.take(site.data.test.source)))
    expected = [of_label[np.arange(len(later)), each].mean() for each in (ours, best)]
    assert expected[0] > expected[1] - 0.025


@pytest.mark.parametrize("seed", range(6))
def test_the_chosen_classes_take_nearly_the_least_effort_of_all(seed):
    definition, table = DEFINITIONS_FOR_CLASSES[seed % 3], graded_people(40, seed)
    settings = graded_federation({"a": table}, fairness={definition: 0.2})
    (site,) = prepare(load_federation(settings), seed).sites
    rows, random = site.train.take(np.arange(7)), np.random.default_rng(seed)
    decided, effort = random.integers(3, size=7), random.uniform(0.1, 1, (7, 3))
    effort[np.arange(7), decided] = 0

    def holds(classes):
        return gap(definition, rows.label, np.array(classes), rows.joint.codes) < 0.2

    def total(classes):
        return effort[np.arange(7), classes].sum()

    least = total(next(filter(holds, sorted(product(range(3), repeat=7), key=total))))
    constraints = constraints_of(site, rows)
    chosen = choose_classes(constraints, decided, effort, np.arange(7), np.zeros((7, 3)), 0)
    assert holds(chosen)
    assert total(chosen) <= least / 0.8


def test_the_derivatives_of_smoothed_classes_match_finite_differences():
    random = np.random.default_rng(0)
    shapes = {"margin": (3, 50), "regret": (3, 50), "directions": (2, 50), "slopes": (4, 50)}
    problem = PriceProblem._make([None] * len(PriceProblem._fields))._replace(
        **{name: random.normal(size=(1, *shape)) for name, shape in shapes.items()},
        bandwidth=np.array([[0.7]]),
        given=np.array([[0, 2, 2, 1]]),
    )
    smooth = smoothing_of(problem)
    at_start = smooth.decisions(problem.margin)
    derivatives = smooth.derivatives(at_start)
    for place, step in enumerate(1e-6 * np.eye(6)):
        change = (smooth.decisions(problem.margin + smooth.moves(step[None])) - at_start) / 1e-6
        assert derivatives.of_rates[..., place] == pytest.approx(smooth.counted(change), abs=1e-4)
        of_regret = (problem.regret * change).sum()
        assert derivatives.of_regret[0, place] == pytest.approx(of_regret, abs=1e-4)
