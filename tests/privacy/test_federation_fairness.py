"""`federation_fairness` under `[privacy] epsilon`."""

from itertools import permutations

import numpy as np
import polars as pl
import pytest
from fairlearn import metrics
from scipy.optimize import linprog

import evenhand
from evenhand.config import load_federation
from evenhand.dataset.prepare import prepare
from evenhand.errors import EvenhandError
from evenhand.evidence.decisions import logits_of
from evenhand.federation.local import join_sites, refinish, simulate
from evenhand.federation.local_sites import LocalSites
from evenhand.federation.private_coordinator import shared_model
from evenhand.federation.private_host import PrivateHost
from evenhand.privacy.accountant import Accountant
from evenhand.private_fit.columns import SharedColumns
from evenhand.private_fit.group_counts import count_groups
from evenhand.private_fit.own_encoding import alone_in
from evenhand.private_fit.own_quota import OwnQuotas
from evenhand.private_fit.quotas import quotas_of
from evenhand.protocol.messages import encode
from tests.privacy.test_private_runs import seed_noise
from tests.support import federation, people

PARITY = "demographic_parity"
KEYS = {"privacy": {"epsilon": 4.0}, "training": {"rounds": 5}, "model": "logistic"}
ORACLES = {
    PARITY: metrics.demographic_parity_difference,
    "equalized_odds": metrics.equalized_odds_difference,
    "selection_ratio": metrics.demographic_parity_ratio,
}


@pytest.fixture(autouse=True)
def seeded_noise(monkeypatch):
    seed_noise(monkeypatch, 0)


def apart(rows=1200):
    """Most women are where the label is rare, so fair sites make an unfair federation."""
    mixes = {"east": (0.85, -1), "north": (0.5, 0), "south": (0.15, 1)}
    return {
        name: people(rows, seed, women=women, shift=shift).drop("colour")
        for seed, (name, (women, shift)) in enumerate(mixes.items())
    }


def prepared(tables=None, **keys):
    keys = KEYS | {"federation_fairness": {PARITY: 0.04}} | keys
    loaded = load_federation(federation(tables or apart(), **keys))
    return loaded.plan(), prepare(loaded, 0)


def train(tables=None, **keys):
    return simulate(*prepared(tables, **keys), baselines=False)[0]


def gap(trained, definition=PARITY, *, sites=slice(None), model="model"):
    """Fairlearn's, on the training rows."""
    columns = []
    for site in trained.sites[sites]:
        rows, fitted = site.data.train, getattr(site, model)
        decided = fitted.decide(logits_of(fitted, trained.design_of(site), rows))
        columns.append((rows.label, decided, np.array(rows.joint.groups)[rows.joint.codes]))
    label, decided, group = map(np.concatenate, zip(*columns, strict=True))
    return ORACLES[definition](label, decided, sensitive_features=group)


def warnings(trained):
    return " ".join(text for site in trained.sites for text in site.warnings)


@pytest.fixture(scope="module")
def run():
    with pytest.MonkeyPatch.context() as patch:
        seed_noise(patch, 1)
        plan, holdings = prepared(aim="training-rows")
        return plan, holdings, *simulate(plan, holdings, baselines=False)


def test_both_levels_hold_and_the_whole_budget_is_not_passed(run):
    *_, trained, _ = run
    (bound,) = trained.shared_bounds
    assert gap(trained, model="own_only") > 0.15
    assert bound.gap == pytest.approx(gap(trained)) and bound.holds
    assert 0 < bound.allowance < 0.05
    assert all(gap(trained, sites=slice(at, at + 1)) <= 0.05 for at in range(3))
    assert 3.999 < trained.sites[0].spent.epsilon <= 4
    assert "quota" not in warnings(trained)


def test_aiming_at_new_rows_goes_further_inside():
    keys = {"federation_fairness": {PARITY: 0.1}, "fairness": {}}
    inside, at_edge = (gap(train(aim=aim, **keys)) for aim in ("new-rows", "training-rows"))
    assert inside + 0.01 < at_edge <= 0.1


@pytest.mark.parametrize(
    ("definition", "tolerance", "keys"),
    [
        ("equalized_odds", 0.05, {"sensitive": ["sex", "race"], "fairness": {}}),
        ("selection_ratio", 0.9, {"favourable": 1, "fairness": {"equal_opportunity": 0.3}}),
        (PARITY, 0.04, {"mitigation": "none", "monotone": {"skill": "up"}, "favourable": 0}),
    ],
)
def test_other_definitions_and_settings(definition, tolerance, keys):
    keys = keys | {"federation_fairness": {definition: tolerance}, "privacy": {"epsilon": 20.0}}
    trained = train(model="additive", **keys)
    (bound,) = trained.shared_bounds
    sign = -1 if definition == "selection_ratio" else 1
    assert bound.gap == pytest.approx(gap(trained, definition))
    assert sign * (gap(trained, definition, model="own_only") - tolerance) > bound.allowance
    assert sign * (bound.gap - tolerance) <= bound.allowance and "quota" not in warnings(trained)


def test_a_site_with_one_group_does_its_part():
    tables = apart() | {"east": people(1200, women=1, shift=-1).drop("colour")}
    trained = train(tables)
    assert gap(trained) <= 0.04 < gap(trained, model="own_only")


def test_a_bound_that_is_met_anyway_changes_no_model():
    for site in train(federation_fairness={PARITY: 0.9}).sites:
        assert site.model is site.own_only


def test_where_they_conflict_the_sites_own_constraints_win():
    """Each site must flag a fixed share, equally in both groups, and those shares are far apart."""
    shares = {"east": 0.15, "north": 0.4, "south": 0.6}
    sites = {name: {"decision": {"share": share}} for name, share in shares.items()}
    trained = train(sites=sites, federation_fairness={PARITY: 0.17})
    (bound,) = trained.shared_bounds
    assert all(gap(trained, sites=slice(at, at + 1)) <= 0.05 for at in range(3))
    assert bound.is_blocked and not bound.holds
    assert "Its own constraints stand in the way, and they win" in warnings(trained)


def test_nothing_is_promised_for_a_group_that_the_noise_hid():
    is_rare = pl.int_range(pl.len()) < 4
    rare = pl.when(is_rare).then(pl.lit("unstated")).otherwise("sex")
    trained = train(apart() | {"north": apart()["north"].with_columns(sex=rare)}, fairness={})
    assert trained.shared_bounds[0].allowance == 1
    assert "noise hid 'unstated'" in " ".join(trained.sites[1].warnings)
    assert "noise hid" not in " ".join(trained.sites[0].warnings)


def test_nothing_is_promised_where_the_noise_hid_everything():
    trained = train(apart(200), privacy={"epsilon": 0.01})
    (bound,) = trained.shared_bounds
    assert bound.allowance == 1 and not bound.holds and bound.gap == pytest.approx(gap(trained))


def test_a_person_counts_once_whatever_their_rows_and_weight():
    def with_repeats(table):
        table = table.with_row_index("person").with_columns(w=1 + pl.col("skill").abs())
        return pl.concat([table, *[table.filter(pl.col("y") == 1, pl.col("sex") == "male")] * 2])

    tables = {name: with_repeats(table) for name, table in apart().items()}
    trained = train(tables, unit="person", weight="w", fairness={})
    assert trained.shared_bounds[0].holds and gap(trained) > 0.04  # in rows
    assert "each person counts once" in warnings(trained)


def test_a_newcomer_keeps_a_quota_and_is_told_why_its_effect_is_unknown(run):
    plan, *_, checkpoint = run
    _, newcomer = prepared({"west": people(800, 9, women=0.1, shift=1)})
    joined = join_sites(plan, checkpoint, newcomer, baselines=False)
    (bound,), (site,) = joined.shared_bounds, joined.sites
    assert bound.is_after_join and bound.gap is None and not bound.holds
    assert "a newcomer sends nothing" in bound.why_unmeasured and site.spent.epsilon == 0
    assert site.model is not site.own_only


def test_the_stored_counts_give_the_same_models_again(run):
    plan, holdings, trained, checkpoint = run
    assert refinish(plan, checkpoint, holdings).shared_bounds == trained.shared_bounds


def test_no_sum_shows_a_sites_constraint(monkeypatch):
    sent, answer = [], Accountant.answer

    def kept(*given):
        sent[-1].append(encode(reply := answer(*given)))
        return reply

    monkeypatch.setattr(Accountant, "answer", kept)
    monkeypatch.setattr(PrivateHost, "trained", lambda *_, **__: None)
    for fairness in ({}, {"equalized_odds": 0.01}):
        sent.append([])
        seed_noise(monkeypatch, 2)
        train(fairness=fairness)
    assert sent[0] == sent[1] and len(sent[0]) == 3 + 5 + 2 + 2


def test_local_is_refused_since_it_sends_nothing():
    with pytest.raises(EvenhandError, match="sends nothing"):
        evenhand.train(federation(method="local", federation_fairness={PARITY: 0.1}, **KEYS))


def worst_gap_within_quotas(holdings, request, quotas):
    """By linear programming: each site gives each group any rate that its quota allows."""
    groups = [site.train.joint.codes for site in holdings.sites]
    in_all = np.bincount(np.concatenate(groups))
    worst = dict.fromkeys(permutations(range(2)), 0.0)
    for site, group in zip(holdings.sites, groups, strict=True):
        (pair,) = OwnQuotas(alone_in(holdings, site), request, quotas, "new-rows").pairs(site.train)
        by_rate = pair.slopes @ (group[:, None] == np.arange(2))
        apart, start = by_rate[0] - by_rate[1], pair.intercept[0] - pair.intercept[1]
        room = pair.limit + pair.leeway + np.array([-start, start])
        for order in worst:
            gain = np.bincount(group) / in_all * np.array([1, -1])[list(order)]
            worst[order] -= linprog(-gain, [apart, -apart], room, bounds=(0, 1)).fun
    return max(worst.values())


def test_the_allowance_covers_the_worst_that_sites_could_do_within_their_quotas(run):
    plan, holdings, _, checkpoint = run
    plan = plan.model_copy(update={"privacy": plan.privacy.model_copy(update={"epsilon": 2.0})})
    shared, past = shared_model(checkpoint), []
    columns, weights = SharedColumns.from_json(shared.columns), shared.weights[0]
    for tolerance in [0.02, 0.1, 0.5] * 10:
        sites = LocalSites(PrivateHost(plan, holdings, {}), holdings)
        counts = count_groups(plan, sites, columns, weights, spread=1)
        quotas = quotas_of(counts, {PARITY: tolerance})
        worst = worst_gap_within_quotas(holdings, counts.request(shared.columns, weights), quotas)
        past.append((worst - tolerance) / quotas[0].allowance)
    assert np.mean(np.array(past) > 1) <= 0.05
    assert max(past) > 0.2  # So the allowance is needed, and is not idly wide.
