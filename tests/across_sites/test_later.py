"""What becomes of `federation_fairness` in a join, a resume, a retraining and the studies."""

import shutil

import polars as pl
import pytest

import evenhand
from evenhand.errors import EvenhandError
from tests.across_sites.skewed import PARITY, bound_of, decided, gap, settings, tables, worst_site
from tests.support import people

TRAINING = tables()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return evenhand.train(settings(TRAINING), tmp_path_factory.mktemp("bounded") / "run")


def joined(run, name, table, **keys):
    return evenhand.join(run, name, table, table.head(100), **keys)


def test_each_join_reports_its_effect_and_changes_no_earlier_model(run, tmp_path):
    folder = shutil.copytree(run.path, tmp_path / "run")
    everyone, before = dict(TRAINING), gap(decided(run, TRAINING))
    with_a_new_group = people(400, 12).with_columns(pl.col("sex").replace("male", "other"))
    for name, table in {
        "west": people(900, 11, women=0.1, shift=2),
        "far": with_a_new_group,
    }.items():
        everyone[name] = table
        later = joined(folder, name, table)
        rows, bound = decided(later, everyone), bound_of(later)
        assert bound["is_after_join"] and bound["train_before_join"] == pytest.approx(before)
        assert bound["train"] == pytest.approx(before := gap(rows))
        assert bound["holds_in_training"] == (before <= 0.02) and worst_site(rows) <= 0.05
        assert decided(later, TRAINING).equals(decided(run, TRAINING))

    everyone["west"] = people(300, 13)
    replaced = joined(folder, "west", everyone["west"], force=True)
    assert bound_of(replaced)["train"] == pytest.approx(gap(decided(replaced, everyone)))


def test_a_newcomer_pays_the_shared_prices(run, tmp_path):
    newcomer = {"west": people(2000, 11, women=0.3, shift=0.5)}
    folder = shutil.copytree(run.path, tmp_path / "run")
    runs = folder, evenhand.train(settings(TRAINING, {}))
    priced, unpriced = (decided(joined(each, "west", newcomer["west"]), newcomer) for each in runs)
    assert priced["decided"].mean() < unpriced["decided"].mean() - 0.03


def test_a_newcomer_with_other_groups_is_refused(run):
    with pytest.raises(EvenhandError, match="compares the same groups at every site"):
        joined(run, "west", people(300, 11), favourable=0)


def test_a_resumed_run_ends_as_it_would_have(run, tmp_path):
    def stop(done, total):
        if done == total:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        evenhand.train(settings(TRAINING), tmp_path / "run", progress=stop)
    resumed = evenhand.train(settings(TRAINING), tmp_path / "run", resume=True)
    assert decided(resumed, TRAINING).equals(decided(run, TRAINING))
    with pytest.raises(EvenhandError, match=f"federation_fairness.{PARITY}` was 0.02"):
        evenhand.train(settings(TRAINING, {PARITY: 0.03}), tmp_path / "run", resume=True)


def test_a_retraining_keeps_both_levels_and_most_decisions(run):
    new = tables(50, seed=1)
    grown = {name: pl.concat([table, new[name]]) for name, table in TRAINING.items()}
    given = settings(grown)
    later, afresh = evenhand.train(given, from_run=run), evenhand.train(given)
    rows = decided(later, grown)
    assert bound_of(later)["holds_in_training"] and gap(rows) <= 0.02 and worst_site(rows) <= 0.05
    unseen = tables(2000, seed=2)
    before = decided(run, unseen)["decided"]
    changed = [(decided(each, unseen)["decided"] != before).mean() for each in (later, afresh)]
    assert changed[0] < changed[1]


def test_compare_skips_the_methods_that_cannot_honour_it():
    methods = evenhand.compare(
        settings(TRAINING, fairness={}), methods=["fairfed"], seeds=1
    ).methods
    assert "cannot honour `federation_fairness`" in str(methods.filter(method="fairfed").row(0))
    assert methods.filter(method="local")[f"pooled_{PARITY}"].item() < 0.2


def test_frontier_keeps_it_at_every_point_but_the_unconstrained():
    points = evenhand.frontier(settings(TRAINING), tolerances=[0.9], repeats=1).points
    loose, free = (
        points.filter(point=name)["train_gap"].mean() for name in ("tried", "unconstrained")
    )
    assert loose < free - 0.15


def test_validate_says_that_its_model_does_not_bear_it(tmp_path):
    evenhand.validate(settings(tables(150)), tmp_path)
    assert "does not bear it" in (tmp_path / "validation.html").read_text()
