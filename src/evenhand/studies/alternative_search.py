"""The search for a less discriminatory model: on validation splits, and on the held-out rows."""

from collections.abc import Iterator, Sequence

import polars as pl

from evenhand.config.plan import Plan
from evenhand.dataset.holdings import Holdings
from evenhand.errors import EvenhandError
from evenhand.federation.trained import TrainedFederation
from evenhand.report.frontier_page import Search
from evenhand.runtime.progress import StepCounter
from evenhand.store.manifest import Manifest
from evenhand.studies import stand_ins
from evenhand.studies.alternative_rows import alternative_rows
from evenhand.studies.alternatives import CHOSEN, Alternative, Trainer, alternatives_to_try
from evenhand.studies.frontier_result import Frontier
from evenhand.studies.frontier_values import FrontierValues
from evenhand.studies.held_out_record import held_out_record, held_out_rows
from evenhand.studies.tolerance_sweep import (
    over_repeats,
    sites_with_a_tolerance,
    with_reserved_rows,
)


def searched_sites(plan: Plan, holdings: Holdings, values: FrontierValues) -> list[str]:
    """Going without a column can make a model fairer even where no tolerance can."""
    with_tolerance = []
    if values.tolerances:
        with_tolerance = sites_with_a_tolerance(plan, holdings, required=values.needs_tolerances)
    constrained = [site.name for site in holdings.sites if site.settings.fairness]
    return constrained if values.drop_each else with_tolerance


class AlternativeSearch:
    def __init__(self, plan: Plan, holdings: Holdings, values: FrontierValues) -> None:
        """Trains the chosen model, whose features decide which columns are dropped."""
        self._sites = searched_sites(plan, holdings, values)
        self._with_tolerance = sites_with_a_tolerance(plan, holdings, required=False)
        self._tolerances = values.tolerances if self._with_tolerance else ()
        self._epsilons = values.epsilons
        self._trainer = Trainer(plan, holdings)
        self._strengths = stand_ins.stand_in_strengths(
            self._trainer.chosen, self._sites if values.drop_each else ()
        )
        self._dropped = stand_ins.columns_to_drop(self._strengths)
        self._alternatives = alternatives_to_try(self._tolerances, self._dropped)
        self._failures: dict[str, str] = {}

    def runs(self, repeats: int) -> int:
        return (repeats + 1) * (len(self._alternatives) + 1)

    def run(self, splits: Sequence[Holdings], manifest: Manifest, counter: StepCounter) -> Frontier:
        plan, holdings = self._trainer.plan, self._trainer.holdings
        guaranteed = tuple(site.name for site in holdings.sites if site.reserved is not None)
        # Where unlabelled rows will check a guarantee, it reserves none.
        reserving = [site.name for site in holdings.sites if site.reserved]
        validated = []
        for repeat, split in enumerate(splits):
            trainer = Trainer(plan, with_reserved_rows(split, reserving, plan.seed, repeat))
            for each in self._trained(trainer, counter):
                validated.append(alternative_rows(trainer, *each).with_columns(repeat=repeat))
        held_out = [
            held_out_rows(self._trainer, *each, tried=len(self._alternatives))
            for each in self._trained(self._trainer, counter)
        ]
        search = Search(
            manifest=manifest,
            plan=plan,
            labels=holdings.labels,
            sites={site.name: site for site in holdings.sites},
            tolerances=self._tolerances,
            epsilons=self._epsilons,
            repeats=len(splits),
            stand_ins={site: stand_ins.leading(each) for site, each in self._strengths.items()},
            dropped=self._dropped,
            failures=self._failures,
        )
        return Frontier(
            points=self._of_use(over_repeats(validated)),
            shown=(),
            left_out=tuple(sorted(search.sites.keys() - {*self._sites})),
            guaranteed=guaranteed,
            held_out=self._of_use(held_out_record(held_out, self._strengths)),
            _search=search,
        )

    def _trained(
        self, trainer: Trainer, counter: StepCounter
    ) -> Iterator[tuple[Alternative, TrainedFederation]]:
        yield CHOSEN, trainer.chosen
        counter.advance()
        for alternative in self._alternatives:
            try:
                if alternative.dropped not in self._failures:
                    yield alternative, trainer.train(alternative)
            except EvenhandError as error:
                if alternative.dropped is None:
                    raise
                # It may be some site's only feature, which must not cost the other results.
                self._failures[alternative.dropped] = str(error)
            counter.advance()

    def _of_use(self, rows: pl.DataFrame) -> pl.DataFrame:
        site = pl.col("site")
        return rows.filter(
            site.is_in(self._sites),
            site.is_in(self._with_tolerance) | (pl.col("point") != "tried"),
            ~pl.col("dropped").is_in(list(self._failures), nulls_equal=True),
        )
