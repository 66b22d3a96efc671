"""The tightest tolerance that is foretold, against the verdicts of models that are fair."""

import numpy as np
import polars as pl
import pytest

import evenhand
from evenhand.evidence.build_results import build_results
from evenhand.evidence.outlook import outlook, reaches
from evenhand.fairness.definitions import DEFINITIONS
from tests.evidence.builders import Site, build
from tests.support import cli, people

EVERY_DEFINITION = {"fairness": dict.fromkeys(DEFINITIONS, 0.5), "favourable": "grant"}


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"shares": {"f": 0.85, "m": 0.15}, "favours_positive": False},
        {"unlabelled": 1500},
        {"rows_a_unit": 3},
        {"weigh": lambda codes, _: np.random.default_rng(0).lognormal(0, 0.4, len(codes))},
    ],
)
def test_the_luckiest_of_many_fair_models_shows_about_what_was_foretold(keys):
    built = build({str(at): Site(3000, settings=EVERY_DEFINITION, **keys) for at in range(12)})
    results = build_results(*built).sites
    foretold = [reaches(site) for site in built[1].sites]
    for at, (name, definition) in enumerate(DEFINITIONS.items()):
        shown = np.array([site.fairness[name].ruled_out(definition) for site in results.values()])
        tightest = np.array([found[at].tightest for found in foretold])
        ratios = abs(shown - definition.parity) / abs(tightest - definition.parity)
        # A unit's rows are expected to be decided alike. These are not, which helps precision.
        least = 0.7 if "rows_a_unit" in keys and name == "predictive_parity" else 0.85
        assert least < ratios.min() < 1.3, name


def test_a_table_with_equal_rates_is_met_at_the_foretold_tolerance_and_no_tighter():
    built = build({"a": Site(settings={"decision": {"share": 0.25}})})
    site = built[1].sites[0]
    site.test.joint.codes[:] = np.repeat([0, 1, -1], [400, 92, 8])
    (reach,) = reaches(site)
    log = pl.DataFrame({"sex": ["f"] * 400 + ["m"] * 92 + [None] * 8, "d": [1, 0, 0, 0] * 125})
    for change, verdict in ((1e-6, "met"), (-1e-6, "inconclusive")):
        fairness = {"demographic_parity": reach.tightest + change}
        audit = evenhand.audit(log, prediction="d", sensitive="sex", fairness=fairness)
        assert audit["sites"]["all"]["fairness"]["demographic_parity"]["verdict"] == verdict


def test_many_sites_get_one_line_and_one_warning():
    sites = {f"s{at}": Site(400) for at in range(9)} | {"large": Site(4000)}
    sites["lone"] = Site(shares={"f": 1, "m": 0})
    ahead = outlook(build(sites)[1].sites)
    (_, line), (warning,) = ahead
    assert "over 11 sites: from 0.06" in line and "none at 1 site" in line
    assert "at 10 sites" in warning and "large" not in warning and "`unlabelled`" in warning


def test_init_warns_until_unlabelled_rows_bring_the_tolerance_within_reach(tmp_path):
    files = tmp_path / "north.csv", tmp_path / "north-unlabelled.csv"
    people(500).write_csv(files[0])
    people(6000, seed=9).drop("y").write_csv(files[1])
    out = tmp_path / "federation.toml"
    options = "--label", "y", "--sensitive", "sex", "--out", out, "--force"
    alone, helped = cli("init", files[0], *options), cli("init", *files, *options)
    assert "0.05 is out of reach" in alone.stdout and "Expect no `met`" in alone.stderr
    assert "0.05 is within reach" in helped.stdout and not helped.stderr
    assert 'unlabelled = "north-unlabelled.csv"' in out.read_text()
