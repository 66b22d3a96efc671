"""frontier.html: the record of a search for a less discriminatory model."""

import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import polars as pl

from evenhand.config.plan import Plan
from evenhand.dataset.holdings import LabelValues, SiteData
from evenhand.report.frontier_scatter import scatter
from evenhand.report.pages import render_page
from evenhand.report.study_tables import fairer_way, measure_of
from evenhand.store.manifest import Manifest

Row = dict[str, Any]

_OBJECTIVES = {"accuracy": "accuracy", "bad_rate": "bad rate", "error_cost": "cost of errors"}
_MODEL = ("site", "constraint", "point", "tolerance", "dropped")


@dataclass(frozen=True)
class Search:
    """What was tried, and on which data."""

    manifest: Manifest  # of the chosen model's run
    plan: Plan
    labels: LabelValues
    sites: Mapping[str, SiteData]
    tolerances: Sequence[float]
    epsilons: Sequence[float]  # swept in the same command, but not on the page
    repeats: int
    stand_ins: Mapping[str, Sequence[str]]  # each site's strongest; empty without `--drop-each`
    dropped: Sequence[str]
    failures: Mapping[str, str]  # by column, why no model could be trained without it


@dataclass(frozen=True)
class SiteRecord:
    data: SiteData
    # For each constraint, a row for each model. The chosen one is first.
    tables: list[list[Row]]

    @property
    def chosen(self) -> Row:
        return self.tables[0][0]

    @property
    def alternatives(self) -> list[Row]:
        return self.tables[0][1:]

    @property
    def winners(self) -> list[Row]:
        """Those that win beyond chance first, and then the fairest."""
        beating = (row for row in self.alternatives if row["beats_chosen"])
        return sorted(beating, key=lambda row: (not row["beyond_chance"], -row["fairer_by"]))

    @property
    def sure_winners(self) -> list[Row]:
        return [row for row in self.winners if row["beyond_chance"]]

    @property
    def cheapest_met(self) -> Row | None:
        """Where the chosen model is not shown to be fair, the best of those that are."""
        met = [
            rows[0]
            for rows in zip(*self.tables, strict=True)
            if all(row["verdict"] == "met" and not row["constant"] for row in rows)
            and rows[0]["better_by"] is not None
        ]
        return None if self.chosen in met else max(met, key=itemgetter("better_by"), default=None)

    @property
    def is_judged(self) -> bool:
        """Whether the chosen model has the figures that another would have to beat."""
        firsts = (table[0] for table in self.tables)
        return all(row["gap"] is not None and row["better_by"] is not None for row in firsts)


def frontier_page(search: Search, held_out: pl.DataFrame, points: pl.DataFrame) -> str:
    validated = points.select(*_MODEL, beats_in_validation="beats_chosen")
    rows = held_out.join(validated, on=_MODEL, nulls_equal=True, maintain_order="left")
    sites = [
        SiteRecord(
            search.sites[of_site["site"][0]],
            [table.to_dicts() for table in of_site.partition_by("constraint", maintain_order=True)],
        )
        for of_site in rows.partition_by("site", maintain_order=True)
    ]
    sites.sort(key=lambda site: (not site.sure_winners, not site.winners))
    return render_page(
        "frontier.html",
        search=search,
        sites=sites,
        left_out=sorted(search.sites.keys() - {site.data.name for site in sites}),
        command=_command(search),
        files=_files(search),
        settings=_as_lines(search.manifest["settings"]),
        objectives=_OBJECTIVES,
        scatter=scatter,
        measure_of=measure_of,
        fairer_way=fairer_way,
    )


def _command(search: Search) -> str:
    """The one that gives this page again."""
    program, _, file, *_ = shlex.split(search.manifest["command"])
    options = ["--out", "DIR", "--method", search.plan.method, "--seed", str(search.plan.seed)]
    options += ["--repeats", str(search.repeats)]
    for flag, values in {"--tolerance": search.tolerances, "--epsilon": search.epsilons}.items():
        options += [word for value in values for word in (flag, str(value))]
    options += ["--drop-each"] if search.stand_ins else []
    return shlex.join([program, "frontier", file, *options])


def _files(search: Search) -> dict[tuple[str, str], list[str]]:
    """By each file's name and SHA-256, the sites that read it."""
    files: dict[tuple[str, str], list[str]] = {}
    for site, hashes in search.manifest["hashes"].items():
        for file in hashes.items():
            files.setdefault(file, []).append(site)
    return files


def _as_lines(settings: Mapping[str, Any]) -> list[str]:
    shared = {key: value for key, value in settings.items() if key != "sites"}
    own = {f"sites.{name}": keys for name, keys in settings.get("sites", {}).items()}
    return [f"{key}: {json.dumps(it, ensure_ascii=False)}" for key, it in (shared | own).items()]
