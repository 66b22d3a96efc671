"""From the sites' tables as they are, to the suggestions that would make them agree."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from evenhand.config import Federation, load_federation
from evenhand.config.names import name_key, quoted
from evenhand.dataset.holdings import Holdings
from evenhand.dataset.prepare import prepare
from evenhand.dataset.sources import Sources
from evenhand.drafting.advice import Note, advise
from evenhand.drafting.guesses import Guesses, guess_keys
from evenhand.drafting.recodes import suggest_recodes
from evenhand.drafting.renames import suggest_renames
from evenhand.drafting.scales import suggest_scales
from evenhand.drafting.suggestions import Suggestion, with_suggestions
from evenhand.errors import EvenhandError


class Reconciled(NamedTuple):
    """The last three are of the tables with every suggestion switched on."""

    suggestions: list[Suggestion]
    guesses: Guesses
    holdings: Holdings
    advice: list[Note]


def reconcile(given: Mapping[str, Any]) -> Reconciled:
    """Names, then codes, then units, since each step compares what the one before has matched."""

    def federation(keys: Mapping[str, Any] | None = None) -> Federation:
        return load_federation(with_suggestions({**given, **(keys or {})}, suggestions))

    suggestions, sources = _renames(load_federation(given))
    sources = sources or Sources(federation(), None)
    if of_values := [*suggest_recodes(federation(), sources), *_untested(federation(), sources)]:
        suggestions = _distinct([*suggestions, *of_values])
        sources = Sources(federation(), None)
    guesses = guess_keys(federation(), sources)
    holdings = prepare(federation(guesses.keys), seed=0)
    advice = advise(holdings)

    if scales := _scales(holdings, sources, guesses, advice):
        suggestions += scales
        guesses = guess_keys(federation(), Sources(federation(), None))
        holdings = prepare(federation(guesses.keys), seed=0)
        scaled = {scale.column for scale in scales}
        advice = advise(holdings, measurements=scaled)
    return Reconciled(_after_their_renames(suggestions), guesses, holdings, advice)


def _renames(federation: Federation) -> tuple[list[Suggestion], Sources | None]:
    """With the tables as they were read, if no column needs another name."""
    try:
        sources = Sources(federation, None)
    except EvenhandError as refusal:
        # A file may have its own name for the label or for a sensitive column.
        try:
            renames = suggest_renames(federation) if len(federation.sites) > 1 else []
        except EvenhandError:
            renames = []
        if not renames:
            raise refusal from None
        return renames, None
    are_alike = len({frozenset(file.columns) for file in sources.files}) == 1
    renames = [] if are_alike else suggest_renames(federation)
    return renames, None if renames else sources


def _untested(federation: Federation, sources: Sources) -> Iterator[Suggestion]:
    """A model could not be judged with a column that its site's `test` lacks."""
    for site in sources.sites:
        if site.test is None:
            continue
        harmless = {*site.test.columns, *site.data.row_names, *map(name_key, federation.drop)}
        for key, name in site.data.columns.items():
            if key not in harmless:
                why = f"its `test` file has no column {quoted(name)}."
                yield Suggestion(site.name, "drop", name, None, why, is_applied=True)


def _scales(
    holdings: Holdings, sources: Sources, guesses: Guesses, advice: list[Note]
) -> list[Suggestion]:
    """For features that are measurements, and for sensitive columns that are cut into bands."""
    if len(holdings.sites) < 2:
        return []
    banded = list(guesses.keys.get("groups", ()))
    codes = [
        name for note in advice if note.key in ("unit", "categorical") for name in note.columns
    ]
    measurements = holdings.features.drop(codes).with_columns(map(sources.column, banded))
    return suggest_scales(replace(holdings, features=measurements), set(map(name_key, banded)))


def _after_their_renames(suggestions: list[Suggestion]) -> list[Suggestion]:
    """Nothing is applied to a column whose `rename` is not."""
    waiting = {
        (each.site, name_key(each.column))
        for each in suggestions
        if each.key == "rename" and not each.is_applied
    }
    return [
        each._replace(is_applied=False) if (each.site, name_key(each.column)) in waiting else each
        for each in suggestions
    ]


def _distinct(suggestions: list[Suggestion]) -> list[Suggestion]:
    return list({(s.site, s.key, name_key(s.column)): s for s in suggestions}.values())
