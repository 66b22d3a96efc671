"""Deployed runs with `[privacy] epsilon`: what leaves a site, its limits, and faults."""

import json
import shutil
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import evenhand
from evenhand.dataset.prepare import prepare
from evenhand.deploy import wire
from evenhand.deploy.coordinator.sum_history import SumHistory
from evenhand.deploy.kits.provisioning import add_site
from evenhand.deploy.site.privacy_budget import SPENT_FILE, spent_in_all
from evenhand.deploy.study_terms import terms_of
from evenhand.encoding.fingerprints import Role
from evenhand.federation.messages import Finish
from evenhand.methods.averaging import Shared
from evenhand.privacy import noise
from evenhand.private_fit.messages import AskNoisyCounts, AskSchema, Schema, budget_of
from evenhand.protocol.messages import Done, decode, encode
from evenhand.runs.stored import StoredRun
from evenhand.store.checkpoints import read_checkpoint
from evenhand.store.folder import CHECKPOINT, MODELS, REPORT, RunFolder
from tests.deploy import markers
from tests.deploy.harness import SITES, Crash, edit, ledger
from tests.deploy.private_harness import EPSILON, KEYS, ROUNDS, Watched, release_of
from tests.support import cli, people, refusal

COUNTS = AskNoisyCounts(0, ["skill"], np.arange(4.0), [4], {}, {}, False, np.ones(1))


@pytest.fixture
def federate(tmp_path, monkeypatch):
    def federation(file=None, **keys):
        # With no constraint, a site finishes sooner.
        return Watched(tmp_path, file, **KEYS | {"fairness": {}} | keys).watch(monkeypatch)

    return federation


@pytest.fixture
def wired(federate):
    return federate()


def consent(kit, text):
    (kit.folder / "consent.toml").write_text(f"{text}\n")


def without_own_epsilon(kit):
    lines = kit.federation_file.read_text().splitlines(keepends=True)
    kit.federation_file.write_text("".join(line for line in lines if "epsilon" not in line))


def with_privacy(wired, **keys):
    """The operator's next runs have these keys in `[privacy]`."""
    privacy = wired.federation.privacy.model_copy(update=keys)
    wired.federation = wired.federation.model_copy(update={"privacy": privacy})


def ask(wired, request, site="east"):
    return decode(wired.send(site, encode(replace(request, session="s")), 5))


def opening(wired, method=None, **fields):
    """East's reason for refusing to open such a run, or None."""
    plan = wired.federation.plan(method).model_dump(mode="json")
    asked = wire.OpenRun("run-1", "id", wire.own_version(), "y", plan, [*wired.federation.sites])
    return getattr(ask(wired, replace(asked, **fields)), "reason", None)


def results(wired, site, run="run-1"):
    return evenhand.load(wired.site_kits[site].runs / run).results


def roles(wired, site, run):
    return StoredRun(wired.site_kits[site].runs / run).seen_rows[site].roles


def assert_all_have_models(wired, report):
    assert report["shared"] == {site: {} for site in report["cohort"]}, report
    own = [results(wired, site, report["name"])["sites"][site] for site in report["cohort"]]
    assert np.mean([each["auc"] for each in own]) > 0.6  # Loosely, since the split is random.


def assert_charged_once(wired):
    assert {spent_in_all(kit.folder) for kit in wired.site_kits.values()} == {(EPSILON, 1e-6)}


def lost_from(wired, site, step):
    """The site acts on that step, and is never heard from again."""

    def fault(call):
        reply = call.deliver()
        if (call.site, wired.step_of(call)) != (site, step):
            return reply
        del wired.sites[site]
        return None

    return fault


def heal(wired):
    wired.fault = lambda call: call.deliver()
    for site in wired.site_kits.keys() - wired.sites.keys():
        wired.start(wired.site_kits[site])


@pytest.mark.parametrize("has_dictionary", [False, True])
def test_only_the_schema_masked_sums_keys_and_acknowledgements_leave(
    has_dictionary, federate, tmp_path
):
    agreed = {"skill": {"range": [-9, 9]}, "race": {"values": ["a", "b", "c"]}}
    keys = {"dictionary": agreed} if has_dictionary else {}
    wired = federate(markers.federation_file(tmp_path, **KEYS, **keys))
    for kit in wired.site_kits.values():
        consent(kit, 'share = ["accuracy", "verdict", "totals"]')
    report = wired.train(terms=terms_of(wired.federation))

    wired.check_noise(report)
    assert_all_have_models(wired, report)
    assert not wired.topped_up()
    replies = [reply for site in SITES for reply in wired.replies(site)]
    keys_and_sums = {wire.OpenedRun, wire.DealtShares, wire.MaskedTerm, wire.RevealedShares}
    others = {wire.Introduction, Schema, Done, wire.SharedResults}
    assert {*map(type, replies)} == keys_and_sums | others
    assert {reply.of for reply in replies if isinstance(reply, wire.MaskedTerm)} == {"NoisySum"}
    schema = next(reply for reply in replies if isinstance(reply, Schema))
    assert schema.values == ({"race": ["a", "b", "c"]} if has_dictionary else {})

    sent = b"".join(b"".join([encode(call.request), *call.sent]) for call in wired.calls)
    assert markers.found_in(sent) == [] and b"green" not in sent
    assert markers.found_under(wired.coordinator_kit.folder) == {}
    checkpoint, _ = read_checkpoint(RunFolder(wired.coordinator_kit.runs / "run-1"), CHECKPOINT)
    assert {"colour", "income", "race", "skill"} <= {*checkpoint.encoding.names}
    assert "No result was shared" in str(results(wired, "east")["sites"]["east"]["warnings"])


def test_the_schema_is_the_same_whatever_the_rows(wired):
    own = people(400).select(pl.int_range(pl.len()).alias("X"), pl.all())
    other = people(30, seed=1).select(
        pl.lit(1).alias("X"), pl.exclude("skill", "y"), skill=pl.lit("text"), y=0
    )
    schemas = []
    for identity, table in {"own": own, "other": other}.items():
        table.write_csv(wired.federation.sites["east"].data)
        assert opening(wired, identity=identity) is None
        schemas.append(ask(wired, wire.Relay(wire.packed(AskSchema()))))
    assert isinstance(schemas[0], Schema) and schemas[0] == schemas[1]


def test_an_operator_cannot_find_a_rare_label_by_trying_one_positive_after_another(federate):
    row = pl.int_range(pl.len())
    label = pl.when(row == 0).then(pl.lit("rare")).otherwise(pl.format("grade {}", "y"))
    tables = {site: people(400).with_columns(y=label) for site in SITES}
    wired = federate(tables=tables, positive="grade 1")
    tried = ("rare", "absent", "Grade 1")
    answers = [opening(wired, terms={"positive": [value]}) for value in tried]
    assert answers == ["positive", "positive", None]


def test_a_site_refuses_what_is_unmasked_exact_or_outside_the_budget(wired):
    def masked(request):
        no_keys = np.zeros((0, 0), np.uint8)
        return wire.MaskTerm(wire.packed(request), None, [*SITES], no_keys, no_keys)

    def reason(request):
        return ask(wired, request).reason

    consent(wired.site_kits["east"], 'share = ["totals"]')
    exact, unlisted = Shared(0, np.zeros(3)), replace(COUNTS, step=99)
    assert opening(wired) is None
    assert reason(wire.Relay(wire.packed(COUNTS))) == "unsafe"
    assert reason(wire.Relay(wire.packed(exact))) == "unsafe"
    assert reason(wire.Relay(wire.packed(Finish(np.zeros(3))))) == "unaccounted"
    assert reason(masked(exact)) == reason(masked(unlisted)) == "unaccounted"
    assert ask(wired, wire.Relay(wire.packed(COUNTS), silent=True)) == Done()

    # With two sites a sum needs no masks, but the budget holds all the same.
    assert opening(wired, identity="two", cohort=["east", "west"]) is None
    assert reason(wire.Relay(wire.packed(exact))) == "unsafe"
    assert reason(wire.Relay(wire.packed(unlisted))) == "unaccounted"
    assert opening(wired, identity="new", cohort=["east"], joining=True) is None
    assert reason(wire.Relay(wire.packed(COUNTS))) == reason(masked(COUNTS)) == "unsafe"
    assert not wired.draws and not (wired.site_kits["east"].folder / SPENT_FILE).exists()


def test_a_release_gets_one_answer_across_restarts_and_lost_state_is_charged_again(wired):
    east = wired.site_kits["east"]
    consent(east, f'share = ["totals"]\ntotal_epsilon = {2 * EPSILON}')

    def answer(request=COUNTS):
        wired.start(east)
        return opening(wired, cohort=["east"]) or ask(wired, wire.Relay(wire.packed(request)))

    first = answer()
    assert np.array_equal(answer().steps, first.steps)
    assert answer(replace(COUNTS, numbers=["income"])).reason == "unaccounted"
    with_privacy(wired, epsilon=EPSILON / 2)
    assert answer() == "changed"
    with_privacy(wired, epsilon=EPSILON)
    (east.folder / SPENT_FILE).unlink()
    answer(replace(COUNTS, step=1))
    assert spent_in_all(east.folder) == (EPSILON, 1e-6)

    shutil.rmtree(east.folder / "state")
    again = answer()
    assert not np.array_equal(again.steps, first.steps)
    assert spent_in_all(east.folder) == (2 * EPSILON, 2e-6)
    assert np.array_equal(answer().steps, again.steps)  # A run that is paid for can go on.
    shutil.rmtree(east.folder / "state")
    assert answer() == "budget"


def test_a_site_holds_a_run_to_the_limits_in_its_consent(wired):
    without_own_epsilon(east := wired.site_kits["east"])
    for limits, run, reason in [
        ("max_epsilon = 8", {}, None),
        ("max_epsilon = 7.9", {}, "epsilon"),
        ("max_epsilon = 8", {"epsilon": None}, "epsilon"),
        ("max_epsilon = 8", {"delta": 1e-5}, "epsilon"),
        ("total_epsilon = 8", {}, None),
        ("total_epsilon = 7.9", {}, "budget"),
        ("total_epsilon = 8", {"epsilon": None}, "epsilon"),
    ]:
        consent(east, limits)
        with_privacy(wired, **{"epsilon": EPSILON, "delta": 1e-6} | run)
        assert opening(wired) == reason, (limits, run)
    consent(east, "")
    assert opening(wired, identity="exact") is None


def test_a_site_s_own_privacy_table_is_a_limit_too(federate):
    own = {"epsilon": EPSILON, "delta": 1e-7, "colluding": 2}
    wired = federate(privacy=own)
    for weaker in ({"epsilon": 9.0}, {"epsilon": None}, {"delta": 1e-6}, {"colluding": 1}):
        with_privacy(wired, **own | weaker)
        assert opening(wired) == "epsilon"
    with_privacy(wired, **own | {"epsilon": 9.0})
    assert opening(wired, joining=True) is opening(wired, "local") is None  # Neither sends a sum.
    with_privacy(wired, **own)
    wired.check_noise(wired.train())


def test_a_site_with_limits_is_told_beforehand_what_a_private_run_would_refuse(wired, monkeypatch):
    without_own_epsilon(east := wired.site_kits["east"])
    edit(east.federation_file, 'label = "y"', 'label = "y"\nholdout = { last = 0.2 }')
    assert cli("deploy", "check", east.folder).returncode == 0
    consent(east, "max_epsilon = 8")
    assert "`holdout.last` cannot go with" in refusal("deploy", "check", east.folder)
    assert opening(wired) == "settings"

    monkeypatch.setitem(sys.modules, "opendp.prelude", None)
    noise.opendp.cache_clear()
    assert "`privacy` extra" in refusal("deploy", "check", east.folder)
    assert opening(wired) == "noise"


def test_runs_add_up_in_the_accounts_the_ledger_and_the_reports(wired):
    east = wired.site_kits["east"]
    consent(east, "total_epsilon = 13")
    wired.train()
    first = [entry["epsilon_spent"] for entry in ledger(east) if "run" in entry]
    assert first == sorted(first) and first[0] == 0 and len({*first}) == 1 + len(wired.draws)
    deviations = map(budget_of(wired.federation.plan()).deviation, wired.draws)
    assert first[-1] == noise.epsilon_of(tuple(sorted(deviations)), 1e-6) <= EPSILON
    assert results(wired, "east")["privacy"] == {"epsilon": first[-1], "delta": 1e-6}
    assert "private at ε = 8" in (wired.coordinator_kit.runs / "run-1" / REPORT).read_text()

    assert wired.train()["error"].endswith(f"site 'east' {wire.REFUSALS['budget']}.")
    assert_charged_once(wired)

    data = wired.federation.sites["east"].data
    pl.concat([people(100, seed=9), pl.read_csv(data)]).write_csv(data)
    with_privacy(wired, epsilon=5.0)
    assert_all_have_models(wired, wired.train(from_run="run-1"))
    assert np.array_equal(roles(wired, "east", "run-2")[100:], roles(wired, "east", "run-1"))
    page = (east.runs / "run-2" / REPORT).read_text()
    assert "This site spent ε = " in page and "add up to ε = 13, with δ = 2e-06" in page
    told = cli("deploy", "check", east.folder).stdout
    assert "Private runs have spent epsilon 13, of the 13 that the site allows." in told

    with_privacy(wired, epsilon=None)
    with pytest.raises(AssertionError, match="had `epsilon`, so its sites share no encoding"):
        wired.begin(from_run="run-1")


def test_a_site_that_is_killed_after_every_kind_of_answer_draws_nothing_twice(wired):
    seen = set()

    def fault(call):
        reply, step = call.deliver(), wired.step_of(call)
        # A site that died twice in one step would be left out of it.
        victim = {"MaskTerm": "east", "DealShares": "south", "OpenRun": "west"}.get(
            step[0], "north"
        )
        if call.site != victim or step in seen or getattr(call.request, "silent", False):
            return reply
        seen.add(step)
        wired.start(wired.site_kits[victim])
        return None

    wired.fault = fault
    report = wired.train(quorum=4)

    wired.check_noise(report)
    assert_all_have_models(wired, report)
    assert_charged_once(wired)
    assert {release for kind, release in seen if kind == "MaskTerm"} == wired.draws.keys()
    assert report["missed"] == {} and not wired.topped_up()


def test_a_coordinator_that_crashes_at_every_step_has_nothing_drawn_twice(wired):
    seen = set()

    def fault(call):
        reply, step = call.deliver(), wired.step_of(call)
        if call.site == "north" and step not in seen and step[0] != "Hello":
            seen.add(step)
            raise Crash
        return reply

    wired.fault = fault
    report, crashes = wired.train(), 0
    while report["state"] == "stopped" and crashes < len(seen):
        crashes += 1
        wired.restart_after_crash()
        report = wired.resume("run-1")

    wired.check_noise(report)
    assert_all_have_models(wired, report)
    assert_charged_once(wired)
    steps = {(kind, release) for kind in ("MaskTerm", "RevealShares") for release in wired.draws}
    assert seen >= steps | {("Relay", "Begin"), ("Relay", "SharedModel"), ("CloseRun", False)}
    assert crashes == len(seen) and "scatter" in wired.draws


def test_when_a_site_stalls_the_others_top_their_noise_up(wired):
    def fault(call):
        reply = call.deliver()
        is_late = call.site == "west" and wired.step_of(call) == ("MaskTerm", "gradient 2")
        return None if is_late else reply

    wired.fault = fault
    report = wired.train()

    wired.check_noise(report)
    assert_all_have_models(wired, report)
    assert wired.topped_up() == {"gradient 2"} and wired.counted()["gradient 2"] == SITES[:3]
    assert report["missed"]["west"][0] == 2 and [*wired.absences("run-1")] == ["west"]


@pytest.mark.parametrize("step", [("RevealShares", "gradient 1"), ("MaskTerm", "scatter")])
def test_a_site_that_is_lost_for_good_fetches_its_model_later_and_spends_no_more(step, wired):
    wired.fault = lost_from(wired, "west", step)
    report = wired.train(timeout=0.2)
    assert report["shared"].keys() == set(SITES[:3])
    models = wired.site_kits["east"].runs / "run-1" / MODELS
    written, spent = models.stat().st_mtime_ns, ledger(wired.site_kits["west"])[-1]["epsilon_spent"]

    heal(wired)
    report = wired.resume("run-1")
    wired.check_noise(report)
    assert_all_have_models(wired, report)
    assert models.stat().st_mtime_ns == written
    assert results(wired, "west")["privacy"]["epsilon"] == spent


@pytest.mark.parametrize(("sites", "release"), [(4, "counts 2"), (3, f"gradient {ROUNDS}")])
def test_with_too_few_sites_a_run_stops_and_resumes_on_the_same_data(sites, release, federate):
    wired = federate(names=SITES[:sites])
    wired.fault = lost_from(wired, "east", ("MaskTerm", release))
    error = wired.train(wait=1)["error"]
    assert error == f"The run needs {sites} sites to go on, but site 'east' did not answer."

    heal(wired)
    data = wired.federation.sites["east"].data
    rows = data.read_text()
    data.write_text("".join(rows.splitlines(keepends=True)[:-1]))
    assert wire.REFUSALS["changed"] in wired.resume("run-1", timeout=0.2)["error"]
    data.write_text(rows)
    report = wired.resume("run-1")

    wired.check_noise(report)
    assert_all_have_models(wired, report)
    assert_charged_once(wired)
    assert not wired.topped_up()


def test_a_site_does_not_open_a_sum_that_lacks_some_of_the_noise_it_was_sized_for(wired):
    answers = []

    def fault(call):
        if call.site == "east" and wired.step_of(call) == ("RevealShares", "gradient 1"):
            fewer = replace(call.request, counted=[*SITES[:3]])
            answers.append(decode(wired.sites["east"].answer(encode(fewer))))
            raise Crash
        return call.deliver()

    wired.fault = fault
    wired.train()
    assert answers == [wire.Refusal("unsafe")]


def test_two_sites_need_to_show_their_totals_and_each_adds_all_the_noise(federate):
    wired = federate(names=SITES[:2])
    consent(wired.site_kits["east"], 'share = ["totals"]')
    assert "histograms of 'north'" in wired.train()["error"] and not wired.draws

    def crash(call):
        reply = call.deliver()
        if release_of(call.request) == "gradient 2":
            raise Crash
        return reply

    consent(wired.site_kits["north"], 'share = ["totals"]')
    wired.fault = crash
    assert wired.train()["rounds_done"] == 1
    heal(wired)
    wired.restart_after_crash()
    report = wired.resume("run-1")

    wired.check_noise(report)
    assert_all_have_models(wired, report)
    assert_charged_once(wired)


def test_a_newcomer_sends_nothing_from_its_rows_and_spends_nothing(federate):
    wired = federate(names=SITES[:3])
    wired.train()
    wired.start(new := add_site(wired.kits, "new"))
    people(1500, seed=7).write_csv(new.folder / "data.csv")
    consent(new, 'share = ["accuracy", "totals"]\ntotal_epsilon = 0.1')
    wired.order("join", run="run-1", site="new", timeout=5, wait=5)
    report = wired.report("run-1")

    assert report["joined"] == ["new"] and report["shared"]["new"] == {}
    sent = {*map(type, wired.replies("new"))}
    assert sent == {wire.Introduction, wire.OpenedRun, Done, wire.SharedResults}
    assert results(wired, "new")["privacy"]["epsilon"] == 0 == spent_in_all(new.folder)[0]
    assert results(wired, "new")["sites"]["new"]["auc"] > 0.7
    assert "spent no privacy budget" in (new.runs / "run-1" / REPORT).read_text()


def test_a_row_s_side_of_the_split_is_a_toss_that_no_other_row_moves(wired):
    def training_rows(table):
        table.write_csv(wired.federation.sites["east"].data)
        (site,) = prepare(wired.federation, 12345, ["east"], by_tosses=True).sites
        return {*site.train.source.tolist()}

    table = people(400)
    trained = training_rows(table)
    assert 280 < len(trained) < 360
    assert training_rows(pl.concat([table, people(1, seed=1)])) - {400} == trained
    assert training_rows(people(400, seed=2, shift=2)) == trained


def test_the_split_does_not_follow_from_the_public_seed_even_where_nothing_is_sent(federate):
    wired = federate(names=SITES[:1])
    runs = [wired.train("local")["name"] for _ in range(2)]
    first, second = (roles(wired, "east", run) == Role.HELD_OUT for run in runs)
    assert first.any() and not np.array_equal(first, second)
    assert not wired.draws and spent_in_all(wired.site_kits["east"].folder) == (0, 0)


def test_after_a_withdrawal_the_others_go_on_from_an_exact_run_under_noise(wired):
    for kit in wired.site_kits.values():
        without_own_epsilon(kit)
    SumHistory(wired.coordinator_kit.folder).enter(dict.fromkeys(SITES, False))
    history = (wired.coordinator_kit.folder / "cohorts.json").read_bytes()
    assert cli("deploy", "withdraw", wired.site_kits.pop("west").folder).returncode == 0
    with_privacy(wired, epsilon=None)
    assert wired.train("local", sites=SITES[:3])["alone"]

    with_privacy(wired, epsilon=EPSILON)
    report = wired.train(sites=SITES[:3], from_run="run-1")

    wired.check_noise(report)
    assert_all_have_models(wired, report)
    assert "summed over 'west' too" in report["warnings"][0]
    warnings = json.dumps(results(wired, "east", "run-2")["sites"]["east"]["warnings"])
    assert "takes that run's choice of held-out rows as given" in warnings
    assert (wired.coordinator_kit.folder / "cohorts.json").read_bytes() == history
    assert not any(call.site == "west" for call in wired.calls)
