"""Sites that share their files and their settings, so that one check does for them all."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from evenhand.config import Federation, SiteSettings
from evenhand.config.names import name_key
from evenhand.dataset.files import File, at_site
from evenhand.dataset.sources import SiteSource, Sources


class Caution(NamedTuple):
    """A warning about one site, or with None about the whole federation."""

    site: str | None
    text: str


class Culprit(NamedTuple):
    """A site with cells that break a rule, and those of its rows."""

    where: str  # for the start of a message
    site: str
    rows: np.ndarray


@dataclass(frozen=True, eq=False)
class SiteSet:
    settings: SiteSettings
    sites: list[SiteSource]

    @property
    def data(self) -> File:
        return self.sites[0].data

    @property
    def where(self) -> str:
        """For the start of a message. The first site stands for them all."""
        return at_site(self.data.where, self.sites[0].name)

    @property
    def files(self) -> list[File]:
        return list(self.sites[0].files.values())

    @cached_property
    def dropped(self) -> frozenset[str]:
        return frozenset(map(name_key, self.settings.drop))

    @cached_property
    def rows(self) -> np.ndarray:
        return np.concatenate([site.rows for site in self.sites])

    def reads(self, key: str) -> bool:
        """Whether these sites have a column, and use it as a feature or for their groups."""
        is_used = key not in self.dropped or key in map(name_key, self.settings.sensitive)
        return is_used and key in self.data.columns

    def culprits(self, is_faulty: np.ndarray) -> Iterator[Culprit]:
        """`is_faulty` has an entry for each row of the stacked table."""
        if not is_faulty[self.rows].any():
            return
        for site in self.sites:
            if len(rows := site.rows[is_faulty[site.rows]]):
                yield Culprit(at_site(site.file_of(int(rows[0])).where, site.name), site.name, rows)


def find_site_sets(federation: Federation, sources: Sources) -> list[SiteSet]:
    alike: dict[tuple[File, int], list[SiteSource]] = defaultdict(list)
    for site in sources.sites:
        # Sites with no table of their own have the very same settings.
        alike[site.data, id(federation.site(site.name))].append(site)
    return [SiteSet(federation.site(sites[0].name), sites) for sites in alike.values()]
