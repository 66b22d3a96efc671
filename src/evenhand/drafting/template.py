"""The federation file that `init` writes, with a comment above each key."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from evenhand.fairness.definitions import DEFINITIONS_FOR_CLASSES
from evenhand.store.toml import dictionary_text, dotted_text, settings_text, site_text

_COMMENT_COLUMNS = 100


class _Help(NamedTuple):
    comment: str
    example: object = None  # written commented out, where the key is not set


_HELP_BY_KEY = {
    "label": _Help("The column to predict."),
    "classes": _Help("The label's values. Each row is given the one with the highest score."),
    "positive": _Help("The label values that count as positive."),
    "sensitive": _Help("The columns that define groups. Several mean their intersections."),
    "groups": _Help("Cuts a sensitive column into bands, or merges its groups.", {"age": [25, 60]}),
    "fairness": _Help(
        "The largest gap between groups to tolerate. Other definitions: equal_opportunity, "
        "predictive_equality, equalized_odds, accuracy_parity, selection_ratio."
    ),
    "federation_fairness": _Help(
        "The same, among all sites' people together.", {"demographic_parity": 0.02}
    ),
    "aim": _Help(
        'Aims inside the tolerance, so that it likely holds for new people. Or "training-rows".',
        "new-rows",
    ),
    "favourable": _Help("The label value that is good for the person, if not the positive one."),
    "decision": _Help(
        "The share of rows to flag. Constraints hold at this point.", {"share": 0.15}
    ),
    "unit": _Help("The column that names a person, where one has several rows.", "patient"),
    "weight": _Help("The column that says how much each row counts.", "survey_weight"),
    "holdout": _Help('The share held out, or the latest rows: { last = 0.2, by = "date" }.', 0.2),
    "drop": _Help("Columns that are not features.", []),
    "categorical": _Help("Columns whose numbers are codes.", []),
    "monotone": _Help(
        'Numbers that may only move the score one way, as in { overdue = "up", income = "down" }.',
        {},
    ),
    "interactions": _Help(
        'Terms over two columns: "auto" finds them, 0 is none, or name them: [["age", "job"]].',
        "auto",
    ),
    "missing": _Help("More marks for a missing value, as a list or by column.", []),
    "columns": _Help("The names of the columns, since the files have no header."),
    "encoding": _Help("The files' text encoding."),
    "sheet": _Help("The sheet that holds the table."),
    "decimal": _Help("The decimal mark."),
    "data": _Help("One table for all sites. Paths are relative to this file."),
    "test": _Help("The held-out rows."),
    "unlabelled": _Help("Rows with no outcome, which steer and judge selection rates."),
    "site_column": _Help("The column that names each row's site."),
}
# With `classes`, these replace the entries above. None is for a key that cannot go with it.
_HELP_WITH_CLASSES = {
    "positive": _Help("To predict yes or no, remove `classes` and list the values that are yes."),
    "fairness": _Help(
        "The largest gap between groups to tolerate, in any class. The definitions: "
        f"{', '.join(DEFINITIONS_FOR_CLASSES)}."
    ),
    "favourable": _Help("Compares the groups only in who is given this class."),
    "federation_fairness": None,
    "decision": None,
    "monotone": None,
}
_SITES_HELP = "Paths are relative to this file. A site may set its own fairness"
_UNLABELLED_HELP = (
    ", and name rows with no outcome, which steer and judge selection rates: "
    'unlabelled = "applicants.csv"'
)
_DICTIONARY_HELP = (
    "What each column means. Every site's table is held to these ranges and values, so correct or "
    "remove any that are wrong. An entry may also have a `title`, and `measured_in` for its unit."
)


def federation_text(
    settings: Mapping[str, Any], notes: Sequence[str], suggested: Mapping[str, Any]
) -> str:
    """`suggested` values are written commented out, for the user to switch on."""
    blocks = [_comment("An Evenhand federation. Train it with: evenhand train FILE --out RUN")]
    blocks += [_comment(f"Note: {note}") for note in notes]
    has_classes = bool(settings.get("classes"))
    for key, entry in (_HELP_BY_KEY | (_HELP_WITH_CLASSES if has_classes else {})).items():
        if entry is None:
            continue
        comment, example = entry
        value = settings.get(key)
        alternative = suggested.get(key, example if value is None else None)
        if lines := _key_lines(key, value, alternative):
            blocks.append(_comment(comment) + lines)
    if dictionary := settings.get("dictionary"):
        blocks.append(_comment(_DICTIONARY_HELP))
        waiting = suggested.get("dictionary", {})
        blocks += [
            dictionary_text(column, entry) + _commented_out(settings_text(waiting.get(column, {})))
            for column, entry in dictionary.items()
        ]
    sites, waiting = settings.get("sites", {}), suggested.get("sites", {})
    if sites or waiting:
        blocks.append(_comment(f"{_SITES_HELP}{'' if has_classes else _UNLABELLED_HELP}."))
        blocks += [
            _site_lines(s, sites.get(s, {}), waiting.get(s, {})) for s in {**sites, **waiting}
        ]
    return "\n".join(blocks)


def _site_lines(site: str, keys: Mapping[str, Any], waiting: Mapping[str, Any]) -> str:
    """The `waiting` keys are commented out."""
    if keys.keys().isdisjoint(waiting):
        return site_text(site, keys) + _commented_out(settings_text(waiting))
    # A key may appear once, so each entry of these tables gets a line that can be switched on.
    tables = [key for key in keys if isinstance(keys[key], Mapping)]
    text = site_text(site, {key: keys[key] for key in keys if key not in tables})
    text += "".join(dotted_text(key, keys[key]) for key in tables)
    for key, value in waiting.items():
        if isinstance(value, Mapping):
            text += _commented_out(dotted_text(key, value))
        elif key not in keys:
            text += _commented_out(settings_text({key: value}))
    return text


def _commented_out(lines: str) -> str:
    return "".join(f"# {line}\n" for line in lines.split("\n") if line)


def _key_lines(key: str, value: object, alternative: object) -> str:
    """The key's value and, commented out, an alternative. Either may be None."""
    lines = settings_text({key: value})
    if alternative is not None:
        lines += f"# {settings_text({key: alternative})}"
    return lines


def _comment(text: str) -> str:
    """Notes quote the user's data, and a TOML comment cannot hold a control character."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    wrapped = textwrap.fill(
        printable, _COMMENT_COLUMNS, initial_indent="# ", subsequent_indent="# "
    )
    return wrapped + "\n"
