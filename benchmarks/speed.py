"""Whole processes, with start-up, compiling and the report, beside Fairlearn at each site alone."""

from collections.abc import Callable, Iterator
from functools import partial

from benchmarks import states, systems, training
from benchmarks.process import EVENHAND, Cost, measure
from benchmarks.tables import COST_HEADER, cost_cells, print_table
from evenhand.experiments import federations

_REPEATS = 3


def run() -> None:
    header = ("Job", *COST_HEADER, "Fairlearn's seconds", "Times faster")
    print_table(f"Speed: Evenhand's median of {_REPEATS} runs", header, _rows())


def _rows() -> Iterator[tuple]:
    yield _row("`--help`", lambda: measure([*EVENHAND, "--help"]))
    mistaken = {"label": "y", "fairnes": {}}
    yield _row("A mistake in the federation file", lambda: training.cost(mistaken, status=2))
    adult, acs = federations.adult(), states.federation(500, 0)
    for model in ("logistic", "additive"):
        paper = adult | {"method": "fhn-paper", "model": model}
        job = f"`fhn-paper` on Adult, 5,000 rounds of 50 steps, `{model}`"
        yield _row(job, partial(training.cost, paper))
    for job, settings in (("Adult, 4 sites", adult), ("ACS, 46 states of 500 rows", acs)):
        peer = systems.peer_cost(systems.ALONE, settings, 0)
        yield _row(job, partial(training.cost, settings), peer)


def _row(job: str, attempt: Callable[[], Cost], peer: Cost | None = None) -> tuple:
    ours = sorted(attempt() for _ in range(_REPEATS))[_REPEATS // 2]
    beside = (f"{peer.seconds:.1f}", f"{peer.seconds / ours.seconds:.1f}") if peer else ("", "")
    return job, *cost_cells(ours), *beside
