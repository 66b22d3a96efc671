"""`federation_fairness` and the sites' own constraints hold together on the training rows."""

import numpy as np
import polars as pl
import pytest
from scipy.optimize import linprog
from scipy.special import expit

import evenhand
from evenhand.across_sites.messages import AcrossSites
from evenhand.config import load_federation
from evenhand.constraints.bounds import tolerances
from evenhand.dataset.prepare import prepare
from evenhand.errors import EvenhandError
from evenhand.federation.local import simulate
from evenhand.federation.local_sites import LocalSites
from evenhand.protocol.messages import Done, decode, encode
from tests.across_sites.skewed import PARITY, bound_of, decided, gap, settings, tables, worst_site
from tests.support import people

ROUNDING = 1e-9


def simulated(given):
    federation = load_federation(given)
    return simulate(federation.plan(), prepare(federation, 0), baselines=False)[0]


def on_training_rows(trained, training, model="model"):
    """As `decided` gives them, with no run to write."""
    parts = []
    for site in trained.sites:
        fitted, rows = getattr(site, model), site.data.train
        decisions = fitted.decide(fitted.logits(trained.design.take(rows.source)))
        table = training[site.data.name]
        parts.append(table.with_columns(site=pl.lit(site.data.name), decided=decisions * 1))
    return pl.concat(parts)


def test_fair_sites_make_an_unfair_federation_until_it_is_bounded():
    training = tables()
    alone = on_training_rows(simulated(settings(training, {})), training)
    assert worst_site(alone) <= 0.05 and gap(alone) > 0.08

    run = evenhand.train(settings(training))
    rows = decided(run, training)
    assert worst_site(rows) <= 0.05 and gap(rows) <= 0.02
    assert bound_of(run)["train"] == pytest.approx(gap(rows)) and bound_of(run)["holds_in_training"]


@pytest.mark.parametrize(
    ("bounds", "aim"),
    [
        ({"equal_opportunity": 0.01}, "training-rows"),
        ({"predictive_equality": 0.01}, "new-rows"),
        ({"equalized_odds": 0.02}, "training-rows"),
        ({"accuracy_parity": 0.002}, "training-rows"),
        ({"selection_ratio": 0.95}, "new-rows"),
        ({PARITY: 0.05, "equal_opportunity": 0.1}, "new-rows"),
    ],
    ids=str,
)
def test_every_linear_definition_holds_beside_the_sites_own(bounds, aim):
    training = tables()
    trained = simulated(settings(training, bounds, aim=aim, favourable=1, fairness={PARITY: 0.15}))
    rows = on_training_rows(trained, training)
    assert worst_site(rows) <= 0.15
    assert [bound.definition for bound in trained.shared_bounds] == list(bounds)
    for bound in trained.shared_bounds:
        found = gap(rows, bound.definition)
        assert bound.holds and bound.gap == pytest.approx(found)
        is_ratio = bound.definition == "selection_ratio"
        assert (found - bound.tolerance) * (-1 if is_ratio else 1) <= ROUNDING


@pytest.mark.parametrize(
    "keys",
    [
        {"method": "local"},
        {"method": "fedavg-finish"},
        {"model": "logistic"},
        {"favourable": 0},
        {"sites": {"east": {"fairness": {}}, "north": {"mitigation": "none"}}},
        {"sites": {"south": {"decision": {"cost_ratio": 2}}}},
        {"sites": {"south": {"decision": {"share": 0.45}}}},
    ],
    ids=str,
)
def test_it_holds_under_other_settings(keys):
    training = tables()
    trained = simulated(settings(training, **keys))
    rows = on_training_rows(trained, training)
    south = rows.filter(site="south")
    assert gap(rows) <= 0.02 and gap(south) <= 0.05
    if "share" in str(keys):
        assert south["decided"].mean() == pytest.approx(0.45, abs=0.025)


def test_a_monotone_model_stays_so_although_the_price_would_turn_it_round():
    training = tables()
    run = evenhand.train(settings(training, monotone={"income": "up"}))
    rows = decided(run, training)
    assert gap(rows) <= 0.02 and worst_site(rows) <= 0.05
    rising = pl.concat([training["east"].head(1)] * 30).with_columns(income=np.linspace(20, 80, 30))
    for name in training:
        assert (np.diff(run.model(name).decision_function(rising)) >= -1e-6).all()


@pytest.mark.parametrize("intersect", [True, False])
def test_it_bounds_many_groups(intersect):
    training = tables(800)
    keys = {"sensitive": ["sex", "race"], "intersect": intersect, "fairness": {PARITY: 0.2}}
    rows = on_training_rows(simulated(settings(training, {PARITY: 0.03}, **keys)), training)
    for by in [["sex", "race"]] if intersect else ["sex", "race"]:
        assert gap(rows, by=by) <= 0.03 and worst_site(rows, by=by) <= 0.2


def test_a_site_may_lack_a_group_and_a_row_its_group():
    training = tables() | {"west": people(300, 7, women=0)}
    blank = pl.when(pl.int_range(pl.len()) % 10 > 0).then("sex")
    training["east"] = training["east"].with_columns(sex=blank)
    trained = simulated(settings(training))
    rows = on_training_rows(trained, training)
    assert gap(rows) <= 0.02 and trained.shared_bounds[0].gap == pytest.approx(gap(rows))
    # Its people are all of the favoured group, so all that it can do is to select fewer.
    before = on_training_rows(trained, training, "own_only")
    assert rows.filter(site="west")["decided"].sum() < before.filter(site="west")["decided"].sum()


def test_a_group_too_small_for_a_price_is_met_by_single_decisions():
    training = tables()
    is_rare = pl.int_range(pl.len()) < 3
    for name in ("east", "south"):
        rare = pl.when(is_rare).then(pl.lit("other")).otherwise("sex")
        training[name] = training[name].with_columns(sex=rare)
    trained = simulated(settings(training, {PARITY: 0.05}, fairness={}))
    assert gap(on_training_rows(trained, training)) <= 0.05


def test_one_person_who_cannot_be_brought_in_leaves_the_others_bounded():
    """Her rate is 0 or 1, and the sites' shares keep everyone else's between."""
    training = tables()
    alone = pl.when(pl.int_range(pl.len()) == 0).then(pl.lit("other")).otherwise("sex")
    training["east"] = training["east"].with_columns(sex=alone)
    given = settings(training, {PARITY: 0.05}, fairness={}, decision={"share": 0.5})
    trained = simulated(given)
    assert not trained.shared_bounds[0].holds
    assert gap(on_training_rows(trained, training).filter(pl.col("sex") != "other")) <= 0.05


def test_a_site_that_one_person_rules_keeps_its_model_and_the_others_do_more():
    men = people(500, 7, women=0)
    refused = men.head(1).with_columns(sex=pl.lit("female"), income=20.0, skill=-3.0, y=0)
    training = tables() | {"west": pl.concat([men, refused], how="vertical_relaxed")}
    trained = simulated(settings(training))
    rows, before = (on_training_rows(trained, training, each) for each in ("model", "own_only"))
    assert gap(rows) <= 0.02 < gap(before)
    assert (rows["decided"] != before["decided"]).filter(rows["site"] == "west").mean() < 0.02


def test_a_guarantee_keeps_its_margin():
    training = tables(3000)
    given = settings(training, fairness={PARITY: 0.15}, sites={"north": {"guarantee": 0.8}})
    trained = simulated(given)
    north = trained.sites[1]
    rows = north.data.train
    decisions = north.model.decide(north.model.logits(trained.design.take(rows.source)))
    own_gap = np.ptp([decisions[rows.joint.codes == group].mean() for group in (0, 1)])
    assert own_gap <= tolerances(north.data, "sex")[PARITY] < 0.15
    assert north.data.reserved is not None and trained.shared_bounds[0].holds


def test_weights_count_within_a_site_and_a_site_counts_for_its_rows():
    training, random = tables(), np.random.default_rng(0)
    for scale, name in enumerate(training, 1):
        weight = 10**scale * random.lognormal(0, 0.5, 500)
        training[name] = training[name].with_columns(w=weight)
    trained = simulated(settings(training, weight="w", aim="training-rows"))
    rows = on_training_rows(trained, training)
    rows = rows.with_columns(pl.col("w") / pl.col("w").mean().over("site"))
    assert trained.shared_bounds[0].gap == pytest.approx(gap(rows, weight="w"))
    assert gap(rows, weight="w") <= 0.02 and worst_site(rows, weight="w") <= 0.05


def test_unlabelled_rows_that_steer_are_counted():
    applicants = people(2000, 9, women=0.9).drop("y")
    trained = simulated(settings(tables(), sites={"east": {"unlabelled": applicants}}))
    selected = {"female": [], "male": []}
    for site in trained.sites:
        unlabelled = site.data.unlabelled
        for rows in (site.data.train, *([unlabelled.steering] if unlabelled else [])):
            decisions = site.model.decide(site.model.logits(trained.design.take(rows.source)))
            for code, group in enumerate(rows.joint.groups):
                selected[group] += decisions[rows.joint.codes == code].tolist()
    assert len(selected["female"]) > 1200
    found = abs(np.mean(selected["female"]) - np.mean(selected["male"]))
    assert found <= 0.02 and trained.shared_bounds[0].gap == pytest.approx(found)


def test_a_bound_that_already_holds_changes_nothing():
    training = tables()
    loose, without = (simulated(settings(training, bounds)) for bounds in ({PARITY: 0.5}, {}))
    for ours, theirs in zip(loose.sites, without.sites, strict=True):
        assert ours.model is ours.own_only and theirs.own_only is None
        np.testing.assert_array_equal(ours.model.parameters.table, theirs.model.parameters.table)


def test_the_aim_leaves_a_margin_for_new_people():
    training, gaps = tables(2000), {}
    for aim in ("new-rows", "training-rows"):
        given = settings(training, {PARITY: 0.06}, aim=aim, fairness={})
        gaps[aim] = simulated(given).shared_bounds[0].gap
    error = np.sqrt(2 * 0.25 / 3000)
    assert gaps["training-rows"] == pytest.approx(0.06, abs=0.6 * error)
    assert gaps["new-rows"] == pytest.approx(0.06 - 1.75 * error, abs=0.6 * error)


def test_it_is_nearly_as_accurate_as_a_linear_programme_on_the_true_chances():
    training = tables(2000)
    rows = on_training_rows(simulated(settings(training, aim="training-rows")), training)
    income, site = (rows["income"].to_numpy() - 50) / 10, rows["site"].to_numpy()
    shift, women = (
        rows["site"].replace_strict(dict(zip(training, values, strict=True))).to_numpy()
        for values in ((-0.5, 0.0, 0.5), (0.7, 0.5, 0.3))
    )
    other_terms = 1.5 * rows["skill"] + 0.8 * (rows["colour"] == "red") - 0.5
    gain = 2 * expit(1.5 * income + other_terms.to_numpy() + shift) - 1
    female = expit(np.log(women / (1 - women)) - income)
    levels = [*(site == name for name in training), np.ones(len(site), bool)]
    gaps = np.array(
        [at * (female / (female @ at) - (1 - female) / ((1 - female) @ at)) for at in levels]
    )
    best = linprog(-gain, np.vstack([gaps, -gaps]), [0.05, 0.05, 0.05, 0.02] * 2, bounds=(0, 1))
    assert (gain @ best.x - gain @ rows["decided"].to_numpy()) / len(gain) < 0.01


def test_in_a_conflict_the_sites_win_and_the_run_says_so():
    training = tables()
    shares = {"east": 0.15, "north": 0.4, "south": 0.75}
    sites = {name: {"decision": {"share": share}} for name, share in shares.items()}
    run = evenhand.train(settings(training, sites=sites))
    rows = decided(run, training)
    assert worst_site(rows) <= 0.05 and gap(rows) > 0.1
    for name, share in shares.items():
        assert rows.filter(site=name)["decided"].mean() == pytest.approx(share, abs=0.025)
    assert bound_of(run)["is_blocked"] and not bound_of(run)["holds_in_training"]
    assert any("own constraints stand in its way" in text for text in run.results["warnings"])

    without = on_training_rows(simulated(settings(training, {}, sites=sites)), training)
    assert (rows["decided"] == rows["y"]).mean() > (
        without["decided"] == without["y"]
    ).mean() - 0.01


def test_a_bound_that_only_a_useless_model_meets_is_given_up_and_no_site_is_blamed():
    """The label is nearly the group, which a feature gives away."""
    training = {
        name: table.with_columns(
            y=((pl.col("sex") == "male") ^ (pl.int_range(pl.len()) % 25 == 0)).cast(int),
            height=pl.col("skill") / 10 + (pl.col("sex") == "male"),
        )
        for name, table in tables(200).items()
    }
    trained = simulated(settings(training, fairness={}))
    (bound,), rows = trained.shared_bounds, on_training_rows(trained, training)
    assert not bound.holds and not bound.is_blocked
    assert (rows["decided"] == rows["y"]).mean() > 0.9


def test_one_group_leaves_the_gap_undefined():
    training = {name: people(200, at, women=0) for at, name in enumerate("abc")}
    (bound,) = simulated(settings(training, fairness={})).shared_bounds
    assert bound.gap is None and not bound.holds and not bound.is_blocked


def test_the_coordinator_reads_only_sums_that_name_no_group_or_constraint(monkeypatch):
    seen = []

    def spy(name):
        ask = getattr(LocalSites, name)

        def asked(sites, request, *others):
            reply = ask(sites, decode(encode(request)), *others)
            if isinstance(request, AcrossSites):
                seen.append((name, request, reply))
            return reply

        monkeypatch.setattr(LocalSites, name, asked)

    for name in ("total", "broadcast", "exchange"):
        spy(name)
    simulated(settings(tables(), fairness={"equal_opportunity": 0.07}, aim="training-rows"))
    *sums, (last_way, _, last_reply) = seen
    assert (last_way, last_reply) == ("broadcast", [Done()]) and 5 < len(sums) < 25
    assert len({encode(request) for _, request, _ in sums}) == len(sums)
    for way, request, reply in sums:
        assert way == "total" and not reply.plain()
        assert {array.dtype.name for array in reply.arrays().values()} <= {"int64", "float64"}
        assert not any(word in encode(request) for word in (b"male", b"sex", b"opportunity"))


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"method": "fairfed"}, "fairfed cannot honour `federation_fairness`"),
        ({"method": "fedavg"}, "fedavg cannot honour `federation_fairness`"),
        ({"sites": {"east": {"mitigation": "reweighing"}}}, "reweighing cannot go with"),
        ({"sensitive": [], "fairness": {}}, "needs groups to compare"),
        ({"bounds": {"selection_ratio": 0.8}}, "needs `favourable`"),
        ({"sites": {"south": {"sensitive": ["race"]}}}, "differ between 'east' and 'south'"),
        ({"sites": {"north": {"favourable": 0}}}, "differ between 'east' and 'north'"),
    ],
)
def test_what_cannot_honour_it_is_refused(keys, words):
    with pytest.raises(EvenhandError, match=words):
        simulated(settings(tables(100), **keys))
