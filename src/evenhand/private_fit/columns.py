"""The columns of the shared model. Its categories are buckets of hashes, so no name is sent."""

from dataclasses import dataclass
from typing import Any, Self

import polars as pl

from evenhand.config.names import name_key
from evenhand.encoding.features import Encoding
from evenhand.runtime.randomness import key
from evenhand.tables import cells

_TRUTH = {word: str(truth) for pair in cells.TRUTH_PAIRS for truth, word in enumerate(pair)}


GROUPS_IN_A_GROUPING = 128
GROUP_BUCKETS = 16 * GROUPS_IN_A_GROUPING


def group_bucket(grouping: str, group: str) -> int:
    """The groups of one grouping lie in one run of buckets."""
    run = key(0, name_key(grouping)) % (GROUP_BUCKETS // GROUPS_IN_A_GROUPING)
    return run * GROUPS_IN_A_GROUPING + key(0, name_key(grouping), group) % GROUPS_IN_A_GROUPING


# `federation_fairness` tells groups apart by a longer hash, since two that collide count as one.
TAGS_IN_A_GROUPING, TAGGED_GROUPINGS = 1024, 32


def group_tag(grouping: str, group: str) -> int:
    """Like `group_bucket`."""
    run = key(0, "tag", name_key(grouping)) % TAGGED_GROUPINGS
    return run * TAGS_IN_A_GROUPING + key(0, "tag", name_key(grouping), group) % TAGS_IN_A_GROUPING


def bucket_name(bucket: int) -> str:
    return f"bucket {bucket}"


def in_buckets(column: pl.Series, buckets: int) -> pl.Series:
    """Each cell as the name of its bucket. With no buckets, the column as it is."""
    if not buckets:
        return column
    values, salt = cells.categories(column), name_key(column.name)
    # Sites may write truth in different words.
    names = [bucket_name(key(0, salt, _TRUTH.get(each, each)) % buckets) for each in values.keys]
    codes = pl.Series(values.codes).replace(-1, None)
    return pl.Series(column.name, names, pl.String).gather(codes)


@dataclass(frozen=True)
class SharedColumns:
    encoding: Encoding
    # By key, for each column whose values are hashed. The dictionary's values need no hiding.
    buckets: dict[str, int]

    def readable(self, column: pl.Series) -> pl.Series:
        """As the encoding reads it."""
        return in_buckets(column, self.buckets.get(name_key(column.name), 0))

    def to_json(self) -> dict[str, Any]:
        return {"encoding": self.encoding.to_json(), "buckets": self.buckets}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(Encoding.from_json(stored["encoding"]), stored["buckets"])
