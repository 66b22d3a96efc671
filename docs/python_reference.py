"""Writes python.md from the public docstrings, which are in Google style. `make docs` runs it."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import evenhand
from evenhand.experiments import datasets, federations, partitions

PAGE = Path(__file__).with_name("python.md")

# In the order in which a user meets them.
NAMES = (
    "train", "load", "Run", "SiteClassifier", "FairClassifier", "predict", "export", "join",
    "audit", "monitor", "init", "Draft", "compare", "Comparison", "frontier", "Frontier",
    "validate", "Validation", "demo", "EvenhandError",
)  # fmt: skip
EXPERIMENTS = (datasets, partitions, federations)

_OPENING = """\
<!-- Written from the docstrings by `make docs`. Edit those. -->
# Python reference

A table is a file's path, or a pandas or Polars frame. Arguments that are keys of the
[federation file](federation-file.md) are explained there. A section describes an argument once."""
_WIDTH = 100


class Docstring(NamedTuple):
    summary: str  # the first paragraph, and what is returned
    entries: dict[str, str]  # the arguments or attributes


def parse(member: Any) -> Docstring:
    summary, *paragraphs = inspect.cleandoc(member.__doc__ or "").split("\n\n")
    entries = {}
    for paragraph in paragraphs:
        heading, _, body = paragraph.partition("\n")
        if heading == "Returns:":
            summary += f" Returns: {body}"
        elif heading in ("Args:", "Attributes:"):
            # An entry goes on over the lines that are indented further.
            for entry in re.split(r"\n(?=\S)", textwrap.dedent(body)):
                name, _, text = entry.partition(": ")
                entries[name] = text
    return Docstring(summary, entries)


def parameters(function: Any) -> list[inspect.Parameter]:
    """Without `self` and without annotations."""
    declared = inspect.signature(function).parameters.values()
    return [each.replace(annotation=each.empty) for each in declared if each.name != "self"]


def public_members(owner: type | ModuleType) -> dict[str, Any]:
    """The functions, classes and properties that Evenhand itself defines in a class or module."""
    module = owner.__module__ if isinstance(owner, type) else owner.__name__
    members = {}
    for name, member in vars(owner).items():
        defined = member.fget if isinstance(member, property) else member
        if not name.startswith("_") and getattr(defined, "__module__", None) == module:
            members[name] = member
    return members


def page() -> str:
    blocks = [_OPENING]
    for name in NAMES:
        blocks += [f"## {name}", *_described(name, getattr(evenhand, name), set())]
    for module in EXPERIMENTS:
        blocks += [f"## {module.__name__}", _filled(parse(module).summary)]
        listed: set[str] = set()
        for name, member in public_members(module).items():
            blocks += _described(name, member, listed)
    return "\n\n".join(blocks) + "\n"


def _described(name: str, member: Any, listed: set[str]) -> Iterator[str]:
    """`listed` holds the section's lines on arguments so far, which are not repeated."""
    docstring = parse(member)
    call = _call(name, member) if inspect.isfunction(member) else name
    yield _filled(f"**`{call}`** {docstring.summary}")
    items = [f"- `{entry}`: {text}" for entry, text in docstring.entries.items()]
    if new_items := [item for item in items if item not in listed]:
        yield "\n".join(_filled(item, indent="  ") for item in new_items)
    listed.update(items)
    if isinstance(member, type):
        for inner_name, inner in public_members(member).items():
            yield from _described(f".{inner_name}", inner, listed)


def _call(name: str, function: Any) -> str:
    call = f"{name}{inspect.Signature(parameters(function))}"
    return re.sub(r"<(?:built-in )?function (\w+)[^>]*>", r"\1", call)  # a default's plain name


def _filled(text: str, indent: str = "") -> str:
    words = " ".join(text.split())
    return textwrap.fill(
        words, _WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
