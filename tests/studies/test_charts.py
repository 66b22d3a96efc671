"""The PNG charts: names in any script, the fair side, and constant models."""

import io
import itertools
import warnings

import numpy as np
import polars as pl
import pytest
from matplotlib import font_manager, image
from matplotlib.figure import Figure

from evenhand.report import chart_fonts, comparison_view
from evenhand.report.chart_titles import titles_of
from evenhand.report.frontier_scatter import scatter
from evenhand.report.study_tables import Listing

JAPANESE, ARABIC = "東京中央病院", "مستشفى الملك فهد"


@pytest.fixture
def no_fonts(monkeypatch):
    monkeypatch.setattr(font_manager, "findSystemFonts", list)


@pytest.fixture
def drawn(monkeypatch):
    """Draws `sites.png` for these sites and their constraints. Returns its panels and pixels."""
    figures, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda f, *a, **k: figures.append(f) or save(f, *a, **k))

    def draw(constraints):
        rows = [
            {"site": site, "constraint": name, "tolerance": tolerance, "method": method}
            | {"accuracy": 0.7, "gap": gap, "constant": method == "fhn"}
            for site, (name, tolerance) in constraints.items()
            for method, gap in (("local", 0.5), ("fhn", 0.3))
        ]
        with warnings.catch_warnings():
            warnings.simplefilter("error")  # Matplotlib warns of each box that it draws.
            png = comparison_view.sites_chart(pl.DataFrame(rows), list(constraints))
        return figures[-1].axes, image.imread(io.BytesIO(png))

    return draw


def test_with_no_font_a_site_goes_by_its_place_in_the_csv(no_fonts, drawn):
    panels, _ = drawn(dict.fromkeys(["Oslo", JAPANESE, "大阪 Annex"], (None, None)))
    titles = [panel.get_title() for panel in panels]
    assert titles == ["Oslo", "Site 2 in sites.csv", "Site 3 in sites.csv: … Annex"]
    assert "Noto Sans" in panels[0].figure.get_suptitle()


def test_an_installed_font_draws_what_the_bundled_one_lacks(monkeypatch, drawn):
    # Matplotlib's own STIX stands in for a system's font. It alone has this Hiragana letter.
    fonts = [str(path) for path in chart_fonts._BUNDLED.parent.glob("*.ttf")]
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: [__file__, *fonts])
    panels, _ = drawn(dict.fromkeys(["の", JAPANESE], (None, None)))
    assert [panel.get_title() for panel in panels] == ["の", "Site 2 in sites.csv"]


@pytest.mark.parametrize(("shapes", "title"), [(True, ARABIC), (False, "Site 1 in sites.csv")])
def test_arabic_is_drawn_only_where_its_letters_are_joined(no_fonts, monkeypatch, shapes, title):
    monkeypatch.setattr(chart_fonts, "_SHAPES_TEXT", shapes)
    assert titles_of([ARABIC], Listing("sites.csv", [ARABIC])).by_name == {ARABIC: title}


def test_long_names_keep_the_words_in_which_they_differ():
    rng = np.random.default_rng(0)
    for _ in range(30):
        words = ["".join(rng.choice([*"abcdefgh"], 6)) for _ in range(40)]
        place = rng.integers(40)
        names = {way: " ".join([*words[:place], way, *words[place:]]) for way in ("north", "south")}
        titles = titles_of(names.values(), None).by_name
        for way, name in names.items():
            assert way in titles[name] and titles[name].count("\n") <= 2
    assert len(set(titles_of(["a" * 100, "a" * 101], None).by_name.values())) == 2


def test_the_fair_side_is_shaded_and_constant_models_are_crossed(drawn):
    panels, pixels = drawn({"a": ("demographic_parity", 0.1), "b": ("selection_ratio", 0.8)})

    def is_green(panel, value):
        x, y = panel.transData.transform((value, 0.5)) * pixels.shape[0] / panel.figure.bbox.height
        red, green, _, _ = pixels[-int(y), int(x)]
        return green > red + 0.05

    _, gaps, _, ratios = panels
    assert is_green(gaps, 0.07) and not is_green(gaps, 0.13)
    assert is_green(ratios, 0.85) and not is_green(ratios, 0.75)
    assert "lower is fairer" in gaps.get_xlabel() and "higher is fairer" in ratios.get_xlabel()
    (crosses,) = (line for line in gaps.lines if line.get_marker() == "x")
    assert crosses.get_xydata().tolist() == [[0.3, 1]] and "constant" in crosses.get_label()


@pytest.mark.parametrize("seed", range(20))
def test_every_alternative_is_numbered_and_no_two_labels_touch(seed):
    points = np.random.default_rng(seed).standard_t(2, (15, 2)) / 100 + [0.1, 0.8]
    common = {"judged_by": "accuracy", "tolerance": 0.05, "constraint": "demographic_parity"}
    labels = scatter([common | {"gap": gap, "accuracy": up} for gap, up in points.tolist()]).labels
    spans = [part.split("–") for label in labels for part in label.text.split(", ")]
    numbers = [n for span in spans for n in range(int(span[0]), int(span[-1]) + 1)]
    assert sorted(numbers) == list(range(1, 15))
    for first, second in itertools.combinations(labels, 2):
        half_widths = 3 * (len(first.text) + len(second.text))
        assert abs(first.y - second.y) >= 12 or abs(first.x - second.x) > half_widths
