"""A deployed run with both `federation_fairness` and `[privacy] epsilon`."""

import numpy as np
import polars as pl

import evenhand
from evenhand.deploy import wire
from evenhand.encoding.fingerprints import Role
from evenhand.private_fit.messages import Schema
from evenhand.protocol.messages import Done
from evenhand.runs.stored import StoredRun
from tests.deploy.harness import SITES
from tests.deploy.private_harness import KEYS, Watched
from tests.deploy.test_private import assert_charged_once, results

PARITY = "demographic_parity"


def test_sites_keep_their_quotas_and_send_nothing_about_it(tmp_path, monkeypatch):
    keys = KEYS | {"fairness": {}, "federation_fairness": {PARITY: 0.05}}
    wired = Watched(tmp_path, names=SITES[:3], **keys).watch(monkeypatch)
    report = wired.train()
    wired.check_noise(report)
    assert wired.opened.keys() >= {"groups", "levels"}
    assert_charged_once(wired)
    quiet = {wire.Introduction, wire.OpenedRun, Schema, Done, wire.SharedResults}
    of_sums = {wire.DealtShares, wire.MaskedTerm, wire.RevealedShares}
    counts = {"female": 0, "male": 0}
    for site in report["cohort"]:
        assert {*map(type, wired.replies(site))} == quiet | of_sums
        bound = results(wired, site)["federation"]["fairness"][PARITY]
        assert bound["train"] is None and "kept to its quota" in bound["why_unmeasured"]
        kit = wired.site_kits[site]
        rows = pl.read_csv(tmp_path / "data" / f"{site}.csv")
        trained_on = StoredRun(kit.runs / "run-1").seen_rows[site].roles == Role.TRAINED
        decided = evenhand.load(kit.runs / "run-1").model(site).predict(rows)
        for sex in counts:
            counts[sex] += np.bincount(
                decided[trained_on & (rows["sex"] == sex).to_numpy()], minlength=2
            )
    rates = [selected / (selected + others) for others, selected in counts.values()]
    assert abs(rates[0] - rates[1]) <= 0.05 + bound["allowance"] < 0.1
