"""Which rates a site compares, as the mitigations that weigh strata need to know it."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from evenhand.fairness.definitions import (
    DEFINITIONS,
    FALSE_POSITIVE_RATE,
    SHARE_SELECTED,
    TRUE_POSITIVE_RATE,
    Rate,
)

# The error rate among the rows of each label: unfavourable, then favourable.
_ERROR_RATES = (FALSE_POSITIVE_RATE, TRUE_POSITIVE_RATE)


class ComparedRates(NamedTuple):
    selection: np.ndarray  # (sites,): it compares the share selected, and nothing else
    errors: np.ndarray  # (sites, label): it compares that label's error rate, and only error rates

    @classmethod
    def of(cls, definitions_by_site: Iterable[Collection[str]]) -> "ComparedRates":
        selection, errors = [], []
        for definitions in definitions_by_site:
            rates = _rates(definitions)
            only_errors = rates <= set(_ERROR_RATES)
            selection.append(rates == {SHARE_SELECTED})
            errors.append([only_errors and rate in rates for rate in _ERROR_RATES])
        return cls(np.array(selection), np.array(errors))


def is_selection_or_errors(definitions: Collection[str]) -> bool:
    """Whether these definitions compare only the share selected, or only error rates."""
    rates = _rates(definitions)
    return rates == {SHARE_SELECTED} or rates <= set(_ERROR_RATES)


def _rates(definitions: Collection[str]) -> set[Rate]:
    return {rate for name in definitions for rate in DEFINITIONS[name].rates}
