"""The kinds of term. To add one, write its class in a new file here and name it in `TERM_KINDS`."""

from collections.abc import Callable
from pkgutil import resolve_name

from evenhand.errors import EvenhandError
from evenhand.models.terms.base import Term

# The keys are stored with every model, so a kind keeps its key.
TERM_KINDS = {
    "category": "evenhand.models.terms.category:Category",
    "curve": "evenhand.models.terms.curve:Curve",
    "linear": "evenhand.models.terms.linear:Linear",
    "pair": "evenhand.models.terms.pair:Pair",
}


def term_class(kind: str) -> Callable[..., Term]:
    if kind not in TERM_KINDS:
        raise EvenhandError(f"The model has a term of the kind {kind!r}. Upgrade Evenhand.")
    found: Callable[..., Term] = resolve_name(TERM_KINDS[kind])
    return found
