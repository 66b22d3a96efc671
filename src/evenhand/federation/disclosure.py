"""A count of what each site has sent, for its report."""

from collections.abc import Mapping

import numpy as np

from evenhand.federation.trained import Sent
from evenhand.protocol.messages import Done, Message, SumRequest

_PREFIX = "sent."
_COUNT, _NUMBERS, _SUMMED = range(3)
# What a site sent in a run that an earlier release began, and no longer sends.
_RETIRED = {
    "CategoryNames": (
        "For each column, the values that at least five of a site's rows, or units, hold."
    )
}


class Disclosures:
    def __init__(self, sites: int) -> None:
        self._sites = sites
        # By type of reply: (count | numbers in each | is summed, sites).
        self._by_type: dict[str, np.ndarray] = {}

    def record(self, request: Message, reply: Message, senders: np.ndarray) -> None:
        if isinstance(reply, Done):
            return
        name = type(reply).__name__
        if name not in self._by_type:
            self._by_type[name] = np.zeros((3, self._sites), np.int64)
        numbers = sum(array.size for array in reply.arrays().values())
        table = self._by_type[name]
        table[_COUNT, senders] += 1
        is_summed = isinstance(request, SumRequest)
        # A host sends one sum for all its sites, but other replies are stacked by site.
        table[_NUMBERS] = np.maximum(table[_NUMBERS], numbers // (1 if is_summed else len(senders)))
        table[_SUMMED] = is_summed

    def of(self, position: int) -> tuple[Sent, ...]:
        sent = []
        for name, table in sorted(self._by_type.items()):
            count, numbers, is_summed = table[:, position].tolist()
            if count:
                sent.append(Sent(name, _meaning(name), count, numbers, bool(is_summed)))
        return tuple(sent)

    def state(self) -> dict[str, np.ndarray]:
        return {_PREFIX + name: table.copy() for name, table in self._by_type.items()}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self._by_type = {
            name.removeprefix(_PREFIX): table.copy()
            for name, table in state.items()
            if name.startswith(_PREFIX)
        }


def _meaning(name: str) -> str:
    return _RETIRED.get(name) or (Message.types[name].__doc__ or "").partition("\n")[0]
