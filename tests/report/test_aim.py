"""What the report says of when a site's constraint was applied, and what it aimed at."""

import evenhand
from tests.report.test_html import Page
from tests.support import federation, people

TABLES = {name: people(300, seed) for seed, name in enumerate("abcd")}


def test_each_site_is_told_its_own_aim_and_that_the_rounds_had_no_constraint():
    sites = {"b": {"aim": "training-rows"}, "c": {"mitigation": "none"}, "d": {"fairness": {}}}
    run = evenhand.train(federation(TABLES, sites=sites, method="local"))
    texts = {name: Page(run.report(name)).text for name in TABLES}
    assert "Mitigation: lagrangian. Aim: new-rows, so the model aims inside" in texts["a"]
    assert "Aim: training-rows" in texts["b"] and "no margin for new people" in texts["b"]
    for name, text in texts.items():
        assert ("Aim:" in text) == ("The rounds carry no constraint" in text) == (name in "ab")
        assert "Gap past its tolerance" not in text
    assert "4 sites, trained by local" in Page(run._repr_html_()).text


def test_a_constraint_in_the_rounds_is_drawn_and_follows_no_aim():
    run = evenhand.train(federation(TABLES, method="fair-fedavg", training={"rounds": 2}))
    text = Page(run.report("a")).text
    assert "Gap past its tolerance" in text
    assert "Aim:" not in text and "The rounds carry no constraint" not in text
