"""AUC, calibration and net benefit in the report, and figures on weighted or unlabelled rows."""

import re
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import brier_score_loss, roc_auc_score

from evenhand.dataset.holdings import Unlabelled
from evenhand.evidence.build_details import build_details
from evenhand.evidence.build_results import build_results
from evenhand.report import charts
from evenhand.report.html import render
from evenhand.report.prediction_view import decision_curves
from tests.evidence.builders import Site, build, merit_model, through_json
from tests.report.test_html import Page
from tests.report.test_signing import cards

EIGHT = dict(zip("abcdefgh", [0.2, 0.2, 0.15, 0.15, 0.1, 0.1, 0.09, 0.01], strict=True))


def with_risk(sites, changed=lambda data: data):
    """The arguments of `build_results`, for sites whose risk is the true one."""
    plan, holdings, trained = build(sites)
    ready = [replace(one, data=changed(one.data), risk=merit_model()) for one in trained.sites]
    holdings = replace(holdings, sites=tuple(one.data for one in ready))
    return plan, holdings, replace(trained, sites=tuple(ready))


def evidence(built):
    return through_json(build_results(*built)), through_json(build_details(*built))


def test_each_groups_auc_brier_score_and_net_benefit_are_those_of_its_rows():
    built = with_risk({"north": Site(settings={"decision": {"cost_ratio": 3}})})
    html, test = render(*evidence(built)), built[1].sites[0].test
    text, risk = Page(html).text, expit(built[1].features["merit"].to_numpy()[test.source])
    assert "Net benefit at 0.25" in text and "Calibration of the risk per group" in text
    for name, rows in {"All rows": slice(None), "sex = “m”": test.groupings[0].codes == 1}.items():
        label, chance = test.label[rows], risk[rows]
        benefit = ((chance >= 0.25) * np.where(label, 1, -1 / 3)).mean()
        assert re.search(
            rf"{name} {roc_auc_score(label, chance):.3f}[\d.]+ to [\d.]+ "
            rf"{brier_score_loss(label, chance):.3f} \S+ \S+ {benefit:.3f}treat all",
            text,
        )
    assert re.search(r"AUC 0\.\d+ \(0\.\d+ to 0\.\d+\)", cards(html)[0])


def test_decision_curves_stay_inside_their_chart_and_treating_all_ends_at_its_edge():
    curves = decision_curves(evidence(with_risk({"north": Site()}))[0].sites["north"])
    for chart in (curves.overall, *dict(curves.by_grouping[0].charts).values()):
        model, treat_all = chart.lines
        assert all(charts.TOP <= y <= charts.BOTTOM for _, y in model + treat_all)
        assert treat_all[-1][1] == charts.BOTTOM and chart.y_ticks == curves.overall.y_ticks


@pytest.mark.parametrize(
    ("shares", "left_out"),
    [(EIGHT, "“g” and “h”"), ({"a": 0.99, "b": 0.01, "c": 0}, "“b” and “c”")],
)
def test_the_groups_that_a_chart_leaves_out_are_named(shares, left_out):
    text = Page(render(*evidence(with_risk({"north": Site(6000, shares)})))).text
    assert f"too small to draw: {left_out}." in text
    assert f"smallest groups of “sex”: {left_out}." in text


def test_weighted_figures_are_marked_and_weights_are_never_counted_as_people():
    def weighted(data):
        train, test = (
            replace(rows, weight=np.where(rows.label, 1.75, 0.25))
            for rows in (data.train, data.test)
        )
        return replace(data, train=train, test=test)

    built = with_risk({"north": Site(settings={"weight": "w"})}, weighted)
    test = built[1].sites[0].test
    women = test.groupings[0].codes == 0
    flagged = built[1].features["merit"].to_numpy()[test.source] > 0
    share = np.average(flagged[women], weights=test.weight[women])
    html = render(*evidence(built))
    text = Page(html).text
    assert "weighted" in cards(html)[0] and "is weighted by “w”" in text
    assert f"{share:.1%} for “f” ({women.sum()} rows)" in text
    assert f"{share:.1%}on {women.sum()} rows" in text
    assert not re.search(r"\d of \d|\([+-]\d+\)", text) and re.search(r"\(-\d+\.\d points\)", text)


def test_a_verdict_on_unlabelled_rows_says_so_and_shows_their_rates():
    def with_unlabelled(data):
        steering, judging = (data.train.take(np.arange(start, 1500, 3)) for start in (0, 1))
        return replace(data, unlabelled=Unlabelled(steering, judging))

    fairness = {"demographic_parity": 0.1, "equal_opportunity": 0.1}
    site = Site(shares={"f": 0.4, "m": 0.4, "x": 0.2}, settings={"fairness": fairness})
    results, details = evidence(with_risk({"north": site}, with_unlabelled))
    html, parity = render(results, details), results.sites["north"].fairness["demographic_parity"]
    assert cards(html)[0].count("Judged on 500 unlabelled rows and 500 held-out ones") == 1
    text = Page(html).text
    groups = results.sites["north"].with_unlabelled["sex"].groups
    name, highest = max(groups.items(), key=lambda item: item[1].share_selected)
    assert f"to {highest.share_selected:.1%} for “{name}” ({highest.rows} rows)" in text
    assert re.search(f"“.” and “.” {parity.test:.3f} ", text)
