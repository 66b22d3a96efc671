"""Who paid for fairness: how each group's rates differ from those of an unconstrained model."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from evenhand.evidence.results import SiteResults
from evenhand.fairness.counts import rates, rows_in
from evenhand.fairness.definitions import Rate, accuracy_for
from evenhand.fairness.tally import Tally
from evenhand.report.formatting import in_order, named, series
from evenhand.report.vocabulary import Vocabulary

# One percentage point, which is what the sentences below call "a point".
NOTICEABLE_CHANGE = 0.01


@dataclass(frozen=True)
class Move:
    """The groups for which one rate noticeably fell, and those for which it rose, as text."""

    grouping: str
    rate: Rate
    fell: str
    rose: str

    def sentence(self, words: Vocabulary) -> str:
        name = words.rate(self.rate.name)
        if self.fell and self.rose:
            return f"The {name} rose for {self.rose}, and fell for {self.fell}."
        if self.fell:
            return (
                f"The {name} fell for {self.fell} and rose by a point for no group of "
                f"{words.column(self.grouping)}. That is levelling down, in this rate."
            )
        if self.rose:
            return f"The {name} rose for {self.rose}, and in this rate no group is worse off."
        return f"No group's {name} moved by as much as a point."


@dataclass(frozen=True)
class CostTable:
    grouping: str
    moves: list[Move]  # one for each of the site's `benefits`
    rates: tuple[Rate, ...]
    # For each group, each of `rates` without the constraints and with them.
    changes: list[tuple[str, list[tuple[float, float]]]]

    def is_loss(self, position: int, before: float, after: float) -> bool:
        is_benefit = any(move.rate == self.rates[position] for move in self.moves)
        return is_benefit and before - after >= NOTICEABLE_CHANGE


def benefits(site: SiteResults) -> tuple[Rate, ...]:
    """The rates of which a group is better off with more."""
    selected = _selected(site) if site.favourable is not None else ()
    return (*selected, *site.definitions["equal_opportunity"].rates, accuracy_for(site.classes))


def _selected(site: SiteResults) -> tuple[Rate, ...]:
    return site.definitions["demographic_parity"].rates


def _tabled(site: SiteResults) -> tuple[Rate, ...]:
    """Where no class is favourable, parity moves shares that are neither good nor bad."""
    if site.favourable is None and set(site.fairness) == {"demographic_parity"}:
        return (*_selected(site), accuracy_for(site.classes))
    return benefits(site)


def cost_tables(without: Sequence[Tally], site: SiteResults) -> list[CostTable]:
    """From another model's tallies to those of the site's released one."""
    by_name, tabled = {tally.name: tally for tally in without}, _tabled(site)
    judged = [rate for rate in benefits(site) if rate in tabled]
    return [
        CostTable(
            after.name,
            moves(before, after, judged),
            tabled,
            _changes(tabled, before, after),
        )
        for after in site.tallies()
        if after.groups and (before := by_name.get(after.name))
    ]


def _changes(
    tabled: Sequence[Rate], before: Tally, after: Tally
) -> list[tuple[str, list[tuple[float, float]]]]:
    changes: dict[str, list[tuple[float, float]]] = {group: [] for group in after.groups}
    for rate in tabled:
        without, with_constraints = rates(rate, before.counts), rates(rate, after.counts)
        for position, group in enumerate(after.groups):
            changes[group].append((without[position], with_constraints[position]))
    return in_order(changes)


def moves(before: Tally, after: Tally, judged: Sequence[Rate]) -> list[Move]:
    return [_move(rate, before, after) for rate in judged]


def _move(rate: Rate, before: Tally, after: Tally) -> Move:
    change = rates(rate, after.counts) - rates(rate, before.counts)
    # A sum of weights is no number of people.
    if after.is_weighted:
        gained, amount = 100 * change, "{:+.1f} points"
    else:
        gained, amount = rows_in(rate.numerator, after.counts - before.counts), "{:+,.0f}"
    largest_first = (-np.abs(gained)).argsort(kind="stable")

    def groups_where(moved: np.ndarray) -> str:
        return series(
            f"{named(after.groups[group])} ({amount.format(gained[group])})"
            for group in largest_first
            if moved[group]
        )

    fell, rose = change <= -NOTICEABLE_CHANGE, change >= NOTICEABLE_CHANGE
    return Move(after.name, rate, groups_where(fell), groups_where(rose))


def at_stake(site: SiteResults) -> set[Rate]:
    """The share selected, and the rates that the constraints compare."""
    constrained = {rate for name in site.fairness for rate in site.definitions[name].rates}
    return {*_selected(site), *constrained}


def levelling_down(all_moves: Sequence[Move], watched: Collection[Rate], words: Vocabulary) -> str:
    """A sentence for the site's card, if a rate fell for some group and rose for none."""
    lowered = [move for move in all_moves if move.rate in watched and move.fell and not move.rose]
    if not lowered:
        return ""
    if not any(move.rose for move in all_moves):
        return "On these rows, the constraints left a group worse off, and none better off."
    where = series(
        f"the {words.rate(move.rate.name)} by {words.column(move.grouping)}" for move in lowered
    )
    return (
        f"On these rows, the constraints levelled down {where}: it fell for a group, and rose by "
        "a point for none. A group did gain in another rate or column."
    )
