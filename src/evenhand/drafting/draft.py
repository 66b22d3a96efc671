"""A first federation file, from a look at the sites' tables."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evenhand.config import load_federation
from evenhand.config.federation import SOURCE_KEYS
from evenhand.config.names import counted, name_key, quoted
from evenhand.dataset.holdings import Holdings, LabelValues
from evenhand.dataset.prepare import prepare
from evenhand.drafting.advice import Note
from evenhand.drafting.dictionary import draft_dictionary
from evenhand.drafting.reconciling import reconcile
from evenhand.drafting.suggestions import Suggestion, site_keys, with_suggestions
from evenhand.drafting.template import federation_text
from evenhand.encoding.agreement import agree_encoding
from evenhand.encoding.summaries import Summariser
from evenhand.errors import EvenhandError
from evenhand.evidence.outlook import outlook
from evenhand.store.files import write_file

# With many sites, more of these would bury the other notes.
_LISTED_SITE_WARNINGS = 10
_LISTED_SUGGESTIONS = 30


@dataclass(frozen=True)
class Draft:
    """What `init` returns.

    Attributes:
        settings: The federation's keys, as `train` takes them.
        notes: What to check before training.
        path: The federation file, if one was written.
        outlook: Lines that give the tightest tolerance that each site's rows could show as met.
        out_of_reach: A warning for each constraint that is tighter than that at some site.
    """

    settings: dict[str, Any]
    notes: tuple[str, ...]
    path: Path | None
    outlook: tuple[str, ...] = ()
    out_of_reach: tuple[str, ...] = ()


def draft_federation(given: dict[str, Any], path: Path | None) -> Draft:
    """Completes the `given` keys, and reads the tables as training would, to see its warnings."""
    suggestions, guesses, holdings, advice = reconcile(given)
    plan = load_federation(given | guesses.keys).plan()
    agreed = agree_encoding(plan, Summariser(holdings))
    entries = draft_dictionary(holdings.features, agreed)
    waiting = [suggestion for suggestion in suggestions if not suggestion.is_applied]
    # A range or values would refuse the cells that a mapping has yet to change.
    unsettled = {name_key(each.column) for each in waiting if each.key != "rename"}
    dictionary = {name: {} if name_key(name) in unsettled else entries[name] for name in entries}
    applied = (suggestion for suggestion in suggestions if suggestion.is_applied)
    settings = with_suggestions(given | guesses.keys | {"dictionary": dictionary}, applied)
    if waiting or any(site.absent for site in holdings.sites):
        holdings = prepare(load_federation(settings), seed=0)
    warnings = [*holdings.warnings, *_site_warnings(holdings), *agreed.warnings]
    notes = [*guesses.notes, *_suggestion_notes(suggestions), *advice, *map(Note, warnings)]
    texts = tuple(note.text for note in notes)
    ahead = outlook(holdings.sites)
    if path is not None:
        suggested = _keys_to_offer(notes, settings, holdings.labels)
        suggested["sites"] = site_keys(waiting)
        suggested["dictionary"] = {n: entries[n] for n in entries if name_key(n) in unsettled}
        written = _with_paths_from(path, settings)
        write_file(path, federation_text(written, (*texts, *ahead.warnings), suggested))
    return Draft(settings, texts, path, ahead.lines, ahead.warnings)


def _keys_to_offer(
    notes: list[Note], settings: Mapping[str, Any], labels: LabelValues
) -> dict[str, Any]:
    """These are written commented out."""
    offered: dict[str, Any] = {}
    for note in (note for note in notes if note.key):
        key, value = str(note.key), note.value
        # The label and the features may each have marks, and a key can be written only once.
        earlier = offered.get(key, settings.get(key))
        if isinstance(earlier, dict) and isinstance(value, dict):
            value = earlier | value
        offered |= {key: value, **(note.also or {})}
    classes = offered.get("classes", labels.classes)
    if classes:
        offered["positive"] = [classes[-1]]
    if "favourable" not in settings:
        offered["favourable"] = classes[-1] if classes else labels.negative
    return offered


def _suggestion_notes(suggestions: list[Suggestion]) -> list[Note]:
    """The guesses that are in force come first."""
    notes = [Note(each.note) for each in sorted(suggestions, key=lambda s: not s.is_applied)]
    if len(notes) <= _LISTED_SUGGESTIONS:
        return notes
    rest = counted(len(notes) - _LISTED_SUGGESTIONS, "more mapping")
    return [*notes[:_LISTED_SUGGESTIONS], Note(f"Check {rest} under the sites.")]


def _site_warnings(holdings: Holdings) -> list[str]:
    """What training will say of each site's rows, such as those that it leaves out."""
    warnings = [
        f"Site {quoted(site.name)}: {warning}"
        for site in holdings.sites
        for warning in site.warnings
    ]
    if len(warnings) <= _LISTED_SITE_WARNINGS:
        return warnings
    rest = counted(len(warnings) - _LISTED_SITE_WARNINGS, "more warning")
    return [*warnings[:_LISTED_SITE_WARNINGS], f"Training will give {rest} about the sites' rows."]


def _with_paths_from(federation_file: Path, keys: Mapping[str, Any]) -> dict[str, Any]:
    written = dict(keys)
    for key in SOURCE_KEYS:
        if key in keys:
            written[key] = _path_from(federation_file, keys[key])
    if "sites" in keys:
        written["sites"] = {
            name: _with_paths_from(federation_file, site) for name, site in keys["sites"].items()
        }
    return written


def _path_from(federation_file: Path, table: object) -> str:
    """Relative to the federation file, unless it was given in full and lies outside its folder."""
    if not isinstance(table, str | os.PathLike):
        raise EvenhandError("A federation file cannot name a frame. Leave out `out`.")
    given = Path(table)
    absolute = given.parent.resolve() / given.name  # A linked file keeps its own name.
    if absolute == federation_file.resolve():
        raise EvenhandError(f"{federation_file} is one of the tables. Choose another --out.")
    folder = federation_file.parent.resolve()
    if given.is_absolute() and not absolute.is_relative_to(folder):
        return absolute.as_posix()
    return Path(os.path.relpath(absolute, folder)).as_posix()
