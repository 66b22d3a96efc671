"""A count of what each site has sent, for its report."""

from collections.abc import Mapping

import numpy as np

from evenhand.federation.trained import Sent
from evenhand.protocol.messages import Done, Message, SumRequest

_PREFIX = "sent."
_COUNT, _NUMBERS, _SUMMED = range(3)


class Disclosures:
    def __init__(self, sites: int) -> None:
        self._sites = sites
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
        table[_NUMBERS] = numbers if is_summed else numbers // len(senders)
        table[_SUMMED] = is_summed

    def of(self, position: int) -> tuple[Sent, ...]:
        return tuple(
            Sent(name, _meaning(name), int(count), int(numbers), bool(summed))
            for name in sorted(self._by_type)
            for count, numbers, summed in [self._by_type[name][:, position]]
            if count
        )

    def state(self) -> dict[str, np.ndarray]:
        return {_PREFIX + name: table.copy() for name, table in self._by_type.items()}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        self._by_type = {
            name.removeprefix(_PREFIX): table.copy()
            for name, table in state.items()
            if name.startswith(_PREFIX)
        }


def _meaning(name: str) -> str:
    return (Message.types[name].__doc__ or "").partition("\n")[0]
