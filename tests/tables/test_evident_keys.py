"""The shortcut to a cell's key agrees with the rules for whole columns."""

import numpy as np

from evenhand.tables.cells import evident_key, value_keys


def test_an_evident_key_is_the_key():
    random = np.random.default_rng(0)
    texts = ["NaN", "inf", "Infinity", "n/a", "E906", "250.5", "-0", "1e5", "999999999.999999"]
    for alphabet in ("0123456789.-", "aEn01.-() _/&%$,\u212a"):
        letters = random.choice(list(alphabet), (5000, 16))
        texts += ["".join(row[: random.integers(1, 17)]) for row in letters]
    evident = {text: key for text in texts if (key := evident_key(text))}
    assert len(evident) > 1000 and {"E906", "250.5"} <= evident.keys()
    assert list(evident.values()) == value_keys(evident)
