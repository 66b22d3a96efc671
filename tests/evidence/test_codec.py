"""Typed results and details give, and take, exactly the JSON that has been released."""

import gc
import json
from pathlib import Path

import pytest

import evenhand
from evenhand.evidence.build_details import build_details
from evenhand.evidence.build_results import build_results
from evenhand.evidence.codec import from_json, to_json
from evenhand.evidence.details import Details
from evenhand.evidence.results import Results
from tests.evidence.builders import Site, build, through_json
from tests.support import people

RELEASED_RUNS = Path(__file__).parents[1] / "released" / "0.1.0" / "runs"


@pytest.mark.parametrize("run", ["additive", "guarantee", "joined", "mlp", "thresholds"])
@pytest.mark.parametrize(("name", "kind"), [("results.json", Results), ("details.json", Details)])
def test_a_released_file_is_written_back_with_the_same_keys_in_the_same_order(run, name, kind):
    content = (RELEASED_RUNS / run / name).read_bytes()
    assert json.dumps(to_json(from_json(kind, content))) == json.dumps(json.loads(content))


@pytest.mark.parametrize("make", [build_results, build_details])
def test_nothing_is_lost_on_the_way_through_json(make):
    merged_groups = {"groups": {"sex": {"m": ["m", 1, 2.5]}}, "guarantee": 0.9}
    sites = {"a": Site(400, {"f": 0.5, "m": 0.5, "x": 0}, merged_groups), "b": Site(3)}
    plan, holdings, trained = build(sites)
    holdings.sites[0].test.joint.codes[:5] = -1
    evidence = make(plan, holdings, trained)
    assert through_json(evidence) == evidence


@pytest.mark.parametrize(
    ("edit", "named"),
    [
        (lambda site: site.pop("rows"), "'sites.north.rows'"),
        (lambda site: site.update(accuracy="0.5"), "'sites.north.accuracy'"),
    ],
)
def test_an_absent_or_mistyped_key_is_named_in_one_line(edit, named):
    stored = to_json(build_results(*build({"north": Site(200)})))
    edit(stored["sites"]["north"])
    with pytest.raises(ValueError, match=f"^{named}: [^\n]+$"):
        from_json(Results, json.dumps(stored).encode())
    assert gc.isenabled()


def test_an_audit_keeps_its_released_order_of_keys():
    fairness = {"demographic_parity": 0.9}
    audit = evenhand.audit(people(), prediction="y", sensitive="sex", fairness=fairness)
    site = audit["sites"]["all"]
    assert list(audit) == ["format", "sites", "federation", "warnings"]
    assert list(audit["federation"]) == ["rows", "accuracy", "groups", "fairness"]
    assert list(site)[-4:] == ["fairness", "warnings", "groups", "favourable"]
    parity = site["fairness"]["demographic_parity"]
    assert list(parity) == ["tolerance", "test", "low", "high", "verdict"]
