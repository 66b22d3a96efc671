"""The reasons that a site's model can give, and what each adds to a row's logit."""

from collections import defaultdict
from collections.abc import Sequence
from numbers import Integral
from typing import NamedTuple

import numpy as np

from evenhand.config.names import name_key, quoted
from evenhand.encoding.design import Design
from evenhand.errors import EvenhandError
from evenhand.serving.contributions import Contributions
from evenhand.serving.site_model import SiteModel

# Effects are in log-odds. One that rounds to 0 is not given as a reason.
DECIMALS = 3
# Enough to tell a person why, and few enough to read.
_USUAL_COUNT = 3
_MOST = 1000
# With classes, the output that names the class which the reasons speak against.
RIVAL = "instead_of"


class Reason(NamedTuple):
    words: str
    columns: tuple[str, ...]  # by their agreed names
    is_sensitive: bool


# A model's adjustment by group.
GROUP = Reason("(group)", (), is_sensitive=True)


def reason_count(explain: bool, reasons: object) -> int:
    """How many reasons the user asked for, which may be none."""
    if reasons is None:
        return _USUAL_COUNT if explain else 0
    if isinstance(reasons, bool) or not isinstance(reasons, Integral):
        shown = quoted(reasons) if isinstance(reasons, str) else repr(reasons)
        raise EvenhandError(f"--reasons takes a whole number, such as 4, and not {shown}.")
    if not 1 <= int(reasons) <= _MOST:
        raise EvenhandError(f"--reasons is {reasons}, but must be from 1 to {_MOST:,}.")
    return int(reasons)


def column_title(site: SiteModel, column: str) -> str:
    return _first_given(site.entry(column).title, column)


def column_reasons(site: SiteModel) -> list[Reason]:
    """Columns with the same words give one reason, but none can hide a sensitive one."""
    sensitive = set(map(name_key, site.settings.sensitive))
    words = {
        name: _first_given(site.entry(name).reason, column_title(site, name))
        for name in site.encoding.names
    }
    of_others = {name_key(words[name]) for name in words if name_key(name) not in sensitive}
    alike = defaultdict(list)
    for name in words:
        if is_sensitive := name_key(name) in sensitive:
            choices = words[name], column_title(site, name)
            words[name] = next((one for one in choices if name_key(one) not in of_others), name)
        alike[name_key(words[name]), is_sensitive].append(name)
    return [
        Reason(words[names[0]], tuple(names), is_sensitive)
        for (_, is_sensitive), names in alike.items()
    ]


class SiteReasons:
    """`reasons` are in the order of the model's columns, and then `GROUP`. That breaks ties."""

    def __init__(self, site: SiteModel) -> None:
        self.site = site
        self.contributions = Contributions(site)
        self.reasons: Sequence[Reason] = [*column_reasons(site), GROUP]
        place = {name: at for at, reason in enumerate(self.reasons) for name in reason.columns}
        self.reason_of_part = np.array([place[name] for name in self.contributions.columns])

    def effects(self, design: Design, groups: np.ndarray | None) -> np.ndarray:
        """(rows, reasons). A row's sum is its logit less the mean logit before any group's."""
        order = np.argsort(self.reason_of_part, kind="stable")
        _, starts = np.unique(self.reason_of_part[order], return_index=True)
        by_part = self.contributions.of_rows(design).take(order, axis=1)
        fitted = self.site.fitted
        by_group = np.zeros(len(by_part)) if groups is None else fitted.group_effects(groups)
        return np.column_stack([np.add.reduceat(by_part, starts, axis=1), by_group])


class ClassReasons:
    """Why a row was given its class instead of one other, its rival."""

    def __init__(self, site: SiteModel) -> None:
        self._favourable = site.favourable_class
        self.by_class = [SiteReasons(site.of_class(at)) for at in range(len(site.labels.classes))]
        self.reasons = self.by_class[0].reasons

    def rivals(self, logits: np.ndarray, decided: np.ndarray) -> np.ndarray:
        """The favourable class where there is one and the row missed it, or else the runner-up."""
        is_given = decided[:, None] == np.arange(len(self.by_class))
        runner_up: np.ndarray = np.where(is_given, -np.inf, logits).argmax(axis=1)
        if self._favourable is None:
            return runner_up
        return np.where(decided == self._favourable, runner_up, self._favourable)

    def effects(self, design: Design, decided: np.ndarray, rivals: np.ndarray) -> np.ndarray:
        """(rows, reasons). A row's sum is its log-odds of the two classes, less their mean."""
        effects = np.zeros((len(decided), len(self.reasons)))
        for place, of_class in enumerate(self.by_class):
            for sign, classes in ((1, decided), (-1, rivals)):
                if len(rows := np.flatnonzero(classes == place)):
                    effects[rows] += sign * of_class.effects(design.take(rows), None)
        return effects


def _first_given(words: str | None, otherwise: str) -> str:
    return (words or "").strip() or otherwise
