"""Names collected through a sum: the union comes out, and not who holds what."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import ks_2samp

from evenhand.encoding import name_table
from evenhand.encoding.name_table import PRIME, as_pieces, as_table, names_in
from evenhand.encoding.union import union
from tests.tables.helpers import refused


def summed(by_site, cells, seed=0):
    random = np.random.default_rng(seed)
    return sum(as_table(as_pieces(names), cells, random.bytes) for names in by_site)


def collected(by_site, first=3):
    """The union, and the size of each table that it took."""
    sizes = []

    def summed_table(cells):
        sizes.append(cells)
        return summed(by_site, cells)

    return union(summed_table, first, "names"), sizes


@settings(max_examples=40)
@given(st.lists(st.sets(st.text(max_size=40), max_size=6), min_size=1, max_size=4))
def test_the_sum_decodes_to_the_union(by_site):
    assert collected([*by_site, by_site[0]])[0] == set().union(*by_site)


def test_long_names_and_those_that_look_like_padding_come_through():
    names = {
        "",
        "\0",
        "a\0\0",
        "a\x01",
        "é" * 9,
        "心不全" * 500,
        "🏥",
        "x" * 17,
        "x" * 18,
        "x" * 90,
    }
    assert collected([names, {"x" * 18}])[0] == names


def test_a_table_that_is_too_small_gives_nothing_and_a_few_retries_size_it():
    by_site = [{f"code {n}" for n in range(start, start + 6_000)} for start in (0, 1_000)]
    assert names_in(summed(by_site, 7_500)) is None
    names, sizes = collected(by_site, first=768)
    assert names == set().union(*by_site)
    assert len(sizes) == 3 and sizes[-1] < 2 * len(names)


def test_names_past_the_largest_table_are_refused(monkeypatch):
    monkeypatch.setattr(name_table, "MOST_CELLS", 30)
    with refused("too many or too long", "`drop`"):
        collected([set(map(str, range(100)))])
    with pytest.raises(ValueError, match="cannot have 33 cells"):
        summed([{"a"}], 33)


def test_the_sum_is_alike_whether_one_site_holds_a_name_or_all_do():
    """The one cell of each third holds the name. Its remainder and its quotient are both tried."""
    by_holders = {
        holders: np.array(
            [summed([{"a"}] * holders + [()] * (6 - holders), 3, seed)[0, 0] for seed in range(300)]
        )
        for holders in (1, 6)
    }
    for part in (np.remainder, np.floor_divide):
        assert ks_2samp(*(part(cell, PRIME) for cell in by_holders.values())).pvalue > 0.01
    assert len(set(by_holders[1] % PRIME)) == 300 and np.std(by_holders[1] // PRIME) > 10_000
