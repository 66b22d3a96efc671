"""Federation settings as TOML text. The standard library only reads TOML."""

from collections.abc import Mapping

import tomlkit
from tomlkit.items import InlineTable

from evenhand.config.names import is_utf8, quoted
from evenhand.errors import EvenhandError


def settings_text(settings: Mapping[str, object]) -> str:
    """One `key = value` line for each setting. TOML has no null, so None is left out."""
    lines = dict(settings)
    entries = lines.pop("dictionary", None)
    text = _text(_as_lines(lines))
    return text + dotted_text("dictionary", entries) if isinstance(entries, Mapping) else text


def dotted_text(table: str, entries: Mapping[str, object]) -> str:
    """One `table.key = value` line for each entry. Unlike a heading, it takes in nothing below."""
    return "".join(f"{table}.{_text(_as_lines({key: entries[key]}))}" for key in entries)


def site_text(site: str, settings: Mapping[str, object]) -> str:
    """A `[sites.NAME]` heading, and the site's settings below it."""
    return _text({"sites": {site: _as_lines(settings)}})


def dictionary_text(column: str, entry: Mapping[str, object]) -> str:
    """A `[dictionary.COLUMN]` heading, and the column's keys below it."""
    return _text({"dictionary": {column: _as_lines(entry)}})


def _text(tables: Mapping[str, object]) -> str:
    text = tomlkit.dumps(tables)
    for line in text.splitlines():
        if not is_utf8(line):
            raise EvenhandError(f"{quoted(line)} is not UTF-8 text, which TOML needs. Rename it.")
    return text


def _as_lines(settings: Mapping[str, object]) -> dict[str, object]:
    """Makes nested tables inline: a heading would take in every line that is added below it."""
    return {
        key: _inline_table(value) if isinstance(value, Mapping) else value
        for key, value in settings.items()
        if value is not None
    }


def _inline_table(settings: Mapping[str, object]) -> InlineTable:
    table = tomlkit.inline_table()
    if entries := _as_lines(settings):
        # Spaces inside the braces, as in the manual's examples.
        table.add(tomlkit.ws(" "))
        table.update(entries)
        table.add(tomlkit.ws(" "))
    return table
