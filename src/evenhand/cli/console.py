"""The terminal. Whatever is printed here stays text: no markup, no escape sequences."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

# Control characters, line separators, and the marks that reorder the text around them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def visible(text: object) -> str:
    """A user's text on one line, with its control characters spelled out."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0]).strip("'"), str(text))


class _PlainConsole(Console):
    def render_str(self, text: str, **options: Any) -> Text:
        return super().render_str("\n".join(map(visible, text.split("\n"))), **options)


out = _PlainConsole(markup=False, emoji=False, highlight=False)
err = _PlainConsole(markup=False, emoji=False, highlight=False, stderr=True)


def say(message: str) -> None:
    """A line on standard output. It is not wrapped, so that a path in it can be copied."""
    out.print(message, soft_wrap=True)


def note(message: str) -> None:
    """A line on standard error."""
    err.print(message, soft_wrap=True)


def wrote(what: str, path: Path) -> None:
    """Names the file that was written, unless that is standard output and would be spoiled."""
    from evenhand.store.files import is_standard_output

    if not is_standard_output(path):
        say(f"{what}: {path}")


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        note(f"Warning: {visible(warning)}")
