"""Counts what the rows that a model decides are like, to compare them with its training rows."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.config import Value
from evenhand.config.names import name_key
from evenhand.dataset.exclusions import excluded_rows
from evenhand.encoding.design import Design
from evenhand.encoding.features import Encoding
from evenhand.encoding.profile import Profile, read_feature
from evenhand.serving.site_model import SiteModel
from evenhand.serving.unusual_rows import Fences, NumberCounts, least_blanks_of_an_empty_row


class SiteRows(NamedTuple):
    """The rows of a batch that one site's model decides."""

    site: int  # the model's position among those in use
    model: SiteModel
    rows: np.ndarray
    groups: np.ndarray | None  # as from `SiteModel.groups`


def sites_by_encoding(models: Sequence[SiteModel]) -> list[list[int]]:
    """The positions of the models, in a list for each set of columns. Such models share one."""
    sites = defaultdict(list)
    for site, model in enumerate(models):
        sites[id(model.encoding)].append(site)
    return list(sites.values())


class InputCounts:
    """Adds up batch by batch, so that no warning depends on how a file is cut up.

    Every array is [site, feature], like those of `training`, the profile of the training rows.
    The features are those that any of the models reads, and a site has no rows in the others.
    """

    def __init__(self, models: Sequence[SiteModel]) -> None:
        self.sites = [model.name for model in models]
        encodings = {id(model.encoding): model.encoding for model in models}
        by_name = {f.name: f for encoding in encodings.values() for f in encoding.features}
        self.features = list(by_name.values())
        place = {name: at for at, name in enumerate(by_name)}
        # By the identity of an encoding, which is slow to hash, the places of its features.
        self._places = {key: [place[n] for n in each.names] for key, each in encodings.items()}

        profiles = np.full((len(models), len(Profile._fields), len(place)), np.nan)
        self._blanks_of_an_empty_row = np.zeros(len(models))
        for sites in sites_by_encoding(models):
            own = np.stack([models[site].profile for site in sites])
            places = self._places[id(models[sites[0]].encoding)]
            profiles[np.ix_(sites, range(len(Profile._fields)), places)] = own
            self._blanks_of_an_empty_row[sites] = least_blanks_of_an_empty_row(
                Profile.of_sites(list(own))
            )
        self.training = Profile.of_sites(list(profiles))
        self._fences = Fences.of(self.training)

        shape = self.training.rows.shape
        self.rows = np.zeros(shape)
        self.blanks = np.zeros(shape)
        # Cells that the encoding cannot place: text among numbers, or an unknown category.
        self.unknown = np.zeros(shape)
        self.first_unknown: dict[int, str] = {}  # by feature, as an example
        self.numbers = NumberCounts.zeros(shape)
        self.lowest = np.full(shape, np.nan)
        self.highest = np.full(shape, np.nan)

        self.rows_read = 0  # with those that no site decides
        self.rows_without_group = 0
        self.excluded_rows: Counter[str] = Counter()  # by the column that `exclude` names
        self.empty_rows = 0
        self.first_empty_row = 0  # counted from 1

    def add(
        self,
        frame: pl.DataFrame,
        design: Design,
        parts: Sequence[SiteRows],
        table_rows: np.ndarray | None = None,
    ) -> None:
        """The `parts` share one encoding.

        `table_rows` are the frame's positions in the whole table, if it is not just the next rows.
        """
        if table_rows is None:
            table_rows = self.rows_read + np.arange(frame.height)
        self.rows_read += frame.height
        if not parts:
            return
        site_of_row = np.full(frame.height, -1)
        for part in parts:
            site_of_row[part.rows] = part.site
            if part.groups is not None:
                self.rows_without_group += int((part.groups < 0).sum())
        self._count_excluded(frame, parts)
        decided = np.flatnonzero(site_of_row >= 0)
        site = site_of_row[decided]
        blanks_in_row = self._count_cells(parts[0].model.encoding, frame, design, decided, site)
        self._count_empty(table_rows[decided[blanks_in_row >= self._blanks_of_an_empty_row[site]]])

    def _count_excluded(self, frame: pl.DataFrame, parts: Sequence[SiteRows]) -> None:
        columns = {name_key(name): name for name in frame.columns}

        @cache  # Sites mostly share their rule, and there may be thousands.
        def is_excluded(name: str, values: tuple[Value, ...]) -> np.ndarray:
            return excluded_rows(frame[columns[name_key(name)]], values)

        for part in parts:
            for name, values in part.model.settings.exclude.items():
                if name_key(name) not in columns:
                    continue
                if count := int(is_excluded(name, values)[part.rows].sum()):
                    self.excluded_rows[name] += count

    def _count_cells(
        self,
        encoding: Encoding,
        frame: pl.DataFrame,
        design: Design,
        rows: np.ndarray,
        site: np.ndarray,
    ) -> np.ndarray:
        """`site` is that of each of the `rows`. Returns the number of blanks in each."""
        places = self._places[id(encoding)]
        self.rows[:, places] += self._per_site(site)[:, None]
        blanks_in_row = np.zeros(len(rows), np.int32)
        for own, (feature, column) in enumerate(zip(places, encoding.columns(frame), strict=True)):
            if len(rows) < frame.height:
                column = column.gather(rows)
            slots = design.index[rows, encoding.spans[own].start]
            read = read_feature(encoding.features[own], column, slots)
            blanks_in_row += read.blank
            self.blanks[:, feature] += self._per_site(site[read.blank])
            self.unknown[:, feature] += self._per_site(site[read.stranger])
            if read.stranger.any():
                self.first_unknown.setdefault(feature, column[int(read.stranger.argmax())])
            if read.numbers is not None:
                is_number = ~np.isnan(read.numbers)
                self._count_numbers(feature, read.numbers[is_number], site[is_number])
        return blanks_in_row

    def _count_numbers(self, feature: int, numbers: np.ndarray, site: np.ndarray) -> None:
        fences, at_site = self._fences, (site, feature)
        size, nonzero = np.abs(numbers), numbers != 0
        is_far = (numbers < fences.far_below[at_site]) | (numbers > fences.far_above[at_site])
        is_counted = NumberCounts(
            numbers=np.ones(len(numbers), bool),
            far=nonzero & is_far,
            below=numbers < self.training.low[at_site],
            above=numbers > self.training.high[at_site],
            nonzero=nonzero,
            too_small=nonzero & (size < fences.too_small[at_site]),
            too_large=size > fences.too_large[at_site],
        )
        for counts, mask in zip(self.numbers, is_counted, strict=True):
            counts[:, feature] += self._per_site(site[mask])
        np.fmin.at(self.lowest[:, feature], site, numbers)
        np.fmax.at(self.highest[:, feature], site, numbers)

    def _count_empty(self, rows: np.ndarray) -> None:
        if len(rows):
            first = int(rows[0]) + 1
            self.first_empty_row = min(first, self.first_empty_row or first)
        self.empty_rows += len(rows)

    def _per_site(self, site: np.ndarray) -> np.ndarray:
        return np.bincount(site, minlength=len(self.sites))
