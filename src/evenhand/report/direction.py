"""Keeps a name in Arabic, Hebrew or a like script from reordering the sentence around it.

Sentences are built as plain text, and stored warnings are too. So names are isolated here, once
the page is whole, where they can still be told by their quotes.
"""

import re

_LETTERS = "\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff"
_RIGHT_TO_LEFT = re.compile(f"[{_LETTERS}]")
# A tag, or an element that is isolated already or may hold no <bdi>. Values hold no < or >.
_MARKUP = re.compile(r"(<(bdi|svg|style|title)\b.*?</\2>|<[^>]*>)", re.DOTALL)
# In the quotes of the report, of a warning or of the settings; or else a run of such letters.
_NAME = re.compile(
    r"(?<=“)[^“”]+(?=”)"
    r"|(?<![\w;])(&#3[49];)(?:(?!\1).)+\1"
    rf"|[{_LETTERS}](?:[{_LETTERS}\d _\-\u200c\u200d]*[{_LETTERS}])?"
)
_SENTENCE = re.compile("[A-Za-z“]")


def isolate_names(page: str) -> str:
    if not _RIGHT_TO_LEFT.search(page):
        return page
    # Each piece of text is followed by the pattern's two groups.
    pieces = _MARKUP.split(page)
    pieces[::3] = map(_isolated, pieces[::3])
    del pieces[2::3]
    return "".join(pieces)


def _isolated(text: str) -> str:
    if not _SENTENCE.search(text.replace("&amp;", "")):
        return _wrapped(text)
    return _NAME.sub(lambda match: _wrapped(match[0]), text)


def _wrapped(name: str) -> str:
    return f"<bdi>{name}</bdi>" if _RIGHT_TO_LEFT.search(name) else name
