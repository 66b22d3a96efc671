"""Writes a federation file with comments."""

import json
import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

# Each key's comment, and the example that stands commented out when the key is not set.
_KEYS: dict[str, tuple[str, Any]] = {
    "label": ("The column to predict.", None),
    "positive": ("The label values that count as positive.", None),
    "sensitive": ("The columns that define groups. Several mean their intersections.", None),
    "groups": ("Cuts a sensitive column into bands, or merges its groups.", {"age": [25, 60]}),
    "fairness": (
        "The largest gap between groups to tolerate. Other definitions: equal_opportunity, "
        "predictive_equality, equalized_odds, accuracy_parity, selection_ratio.",
        None,
    ),
    "favourable": ("The label value that is good for the person, if not the positive one.", None),
    "decision": ("The share of rows to flag. Constraints hold at this point.", {"share": 0.15}),
    "unit": ("The column that names a person, where one has several rows.", "patient"),
    "holdout": ('The share held out, or the latest rows: { last = 0.2, by = "date" }.', 0.2),
    "drop": ("Columns that are not features.", []),
    "categorical": ("Columns whose numbers are codes.", []),
    "missing": ("More marks for a missing value, as a list or by column.", []),
    "columns": ("The names of the columns, since the files have no header.", None),
    "encoding": ("The files' text encoding.", None),
    "sheet": ("The sheet that holds the table.", None),
    "decimal": ("The decimal mark.", None),
    "data": ("One table for all sites. Paths are relative to this file.", None),
    "test": ("The held-out rows.", None),
    "site_column": ("The column that names each row's site.", None),
}


def federation_text(
    settings: Mapping[str, Any], notes: Sequence[str], suggested: Mapping[str, Any]
) -> str:
    """`suggested` values are written commented out, for the user to switch on."""
    blocks = [_comment("An Evenhand federation. Train it with: evenhand train FILE --out RUN")]
    blocks += [_comment(f"Note: {note}") for note in notes]
    for key, (comment, example) in _KEYS.items():
        lines = [_pair(key, settings[key])] if key in settings else []
        if key in suggested or (not lines and example is not None):
            lines.append(f"# {_pair(key, suggested.get(key, example))}")
        if lines:
            blocks.append("\n".join([_comment(comment), *lines]))
    if sites := settings.get("sites"):
        blocks.append(_comment("Paths are relative to this file. A site may set its own fairness."))
        for name, entry in sites.items():
            pairs = (_pair(*item) for item in entry.items())
            blocks.append("\n".join([f"[sites.{_key(name)}]", *pairs]))
    return "\n\n".join(blocks) + "\n"


def _comment(text: str) -> str:
    printable = "".join(c if c.isprintable() else " " for c in text)
    return textwrap.fill(printable, 100, initial_indent="# ", subsequent_indent="# ")


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _value(name)


def _pair(key: str, value: Any) -> str:
    return f"{_key(key)} = {_value(value)}"


def _value(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"{{ {', '.join(_pair(*item) for item in value.items())} }}" if value else "{}"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
