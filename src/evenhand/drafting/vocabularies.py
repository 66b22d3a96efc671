"""Which of one site's values mean the same as other sites' values. Values go by their keys."""

from collections.abc import Collection, Mapping

import numpy as np

from evenhand.config.names import name_words
from evenhand.tables import cells

# Rows by value.
Counts = Mapping[str, int]

# A column with more values is no list of codes.
MOST_VALUES = 30
# Each line holds the ways of writing a column's two values.
_PAIRS = (
    (
        {"0", "n", "no", "f", "false", "neg", "negative"},
        {"1", "y", "yes", "t", "true", "pos", "positive"},
    ),
    ({"f", "w", "female", "woman", "women"}, {"m", "male", "man", "men"}),
)
# Codes are matched by their shares only if no share is further off than this.
_SHARE_TOLERANCE = 0.15
# A value with less than this share is as likely to be a mark for unknown as a third meaning.
_STRAY_SHARE, _MOST_STRAYS = 0.2, 2


def by_meaning(own: Counts, others: Counts) -> dict[str, str]:
    """For each value of `own` that `others` lack, the one of theirs that it seems to spell."""
    foreign = [key for key in own if key not in others]
    unused = [key for key in others if key not in own]
    for pair in _PAIRS:
        if _is_written_as(own, pair) and _is_written_as(others, pair):
            commonest_last = sorted(unused, key=others.__getitem__)
            return {
                key: other
                for ways in pair
                for key in foreign
                for other in commonest_last
                if key in ways and other in ways
            }

    own_shares, other_shares = _shares(own), _shares(others)
    candidates = sorted(
        (distance, abs(own_shares[key] - other_shares[other]), key, other)
        for key in foreign
        for other in unused
        if (distance := _spelling_distance(key, other)) is not None
    )
    matches: dict[str, str] = {}
    for _, _, key, other in candidates:
        if key not in matches and other not in matches.values():
            matches[key] = other
    return matches


def by_shares(own: Counts, others: Counts) -> dict[str, str] | None:
    """For as many values on each side: the commonest with the commonest, and so on."""
    if len(own) != len(others):
        return None
    own_shares, other_shares = _shares(own), _shares(others)
    own_order = sorted(own, key=lambda key: (own[key], key))
    other_order = sorted(others, key=lambda key: (others[key], key))
    matches = dict(zip(own_order, other_order, strict=True))
    worst = max(abs(own_shares[key] - other_shares[other]) for key, other in matches.items())
    return matches if worst <= _SHARE_TOLERANCE else None


def are_numbers(keys: Collection[str]) -> bool:
    return all(key.removeprefix("-").replace(".", "", 1).isdecimal() for key in keys)


def are_truth_values(keys: Collection[str]) -> bool:
    return set(keys) <= set.union(*_PAIRS[0])


def is_respelling(key: str, other: str) -> bool:
    """Whether two words differ only in spaces and punctuation."""
    return _spelling_distance(key, other) == 0


def without_marks(counts: Counts) -> dict[str, int]:
    """Among numbers, `NA` is no value."""
    rest = {key: rows for key, rows in counts.items() if key not in cells.MISSING_NUMBER}
    return rest if are_numbers(rest) or are_truth_values(rest) else dict(counts)


def _is_written_as(counts: Counts, pair: tuple[set[str], set[str]]) -> bool:
    """Beside both values of the pair, there may be some of another, such as "unknown"."""
    strays = [share for key, share in _shares(counts).items() if key not in pair[0] | pair[1]]
    has_both = all(ways & counts.keys() for ways in pair)
    return not strays or (has_both and len(strays) <= _MOST_STRAYS and sum(strays) < _STRAY_SHARE)


def _shares(counts: Counts) -> dict[str, float]:
    return dict(zip(counts, np.array([*counts.values()]) / sum(counts.values()), strict=True))


def _spelling_distance(key: str, other: str) -> int | None:
    """0 for the same letters, 1 for a start or the initials, 2 for another abbreviation."""
    (short, short_words), (long, long_words) = sorted(
        (("".join(words), words) for words in map(name_words, (key, other))),
        key=lambda each: len(each[0]),
    )
    # In "<5", "5+" and "a-", a sign is part of the meaning.
    signs = [[c for c in each.rstrip(".") if c in "<>=+" or c.isdecimal()] for each in (key, other)]
    if (
        not short
        or short.isdecimal()
        or signs[0] != signs[1]
        or key.endswith("-") != other.endswith("-")
    ):
        return None
    if short == long:
        return 0
    # A further word makes another value, as "north west" is not "north".
    if len(short) > 1 and set(short_words) < set(long_words):
        return None
    if long.startswith(short) or short == "".join(word[0] for word in long_words):
        return 1
    letters = iter(long)
    return 2 if short[0] == long[0] and all(letter in letters for letter in short) else None
