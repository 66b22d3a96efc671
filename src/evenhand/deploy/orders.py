"""What the operator can order, and what the coordinator answers. Both travel as plain JSON."""

from dataclasses import asdict, dataclass, field
from typing import Any, TypedDict

from evenhand.config.names import quoted
from evenhand.deploy.run_report import RunReport
from evenhand.deploy.wire import own_version
from evenhand.errors import EvenhandError


@dataclass(frozen=True)
class Train:
    """Starts a run. The coordinator chooses a name and a quorum where they are None."""

    run: str | None
    label: str
    plan: dict[str, Any]
    sites: list[str]
    quorum: int | None
    timeout: float
    wait: float
    terms: dict[str, Any] = field(default_factory=dict)  # a `StudyTerms`
    from_run: str | None = None


@dataclass(frozen=True)
class Resume:
    """Goes on with a run: by default the latest, with the quorum that it had."""

    run: str | None
    quorum: int | None
    timeout: float
    wait: float


@dataclass(frozen=True)
class Join:
    """Gives a new site a model from a finished run: by default the latest."""

    run: str | None
    site: str
    timeout: float
    wait: float


@dataclass(frozen=True)
class GetProgress:
    run: str


@dataclass(frozen=True)
class GetStatus:
    sites: list[str]


@dataclass(frozen=True)
class Cancel:
    """Stops the run that is under way, so that it can be resumed."""


@dataclass(frozen=True)
class StopAll:
    """Ends the processes of these sites, and then the coordinator's."""

    sites: list[str]


@dataclass(frozen=True)
class Bar:
    """Cuts a site's connection, and refuses it until `Unbar`."""

    site: str
    withdrawal: dict[str, Any] | None = None  # a `Withdrawal`


@dataclass(frozen=True)
class Unbar:
    site: str
    # Its certificates from before this time, in seconds since 1970, stay refused.
    valid_from: float | None = None


Order = Train | Resume | Join | GetProgress | GetStatus | Cancel | StopAll | Bar | Unbar

_ORDER_BY_VERB: dict[str, type[Order]] = {
    "train": Train,
    "resume": Resume,
    "join": Join,
    "progress": GetProgress,
    "status": GetStatus,
    "cancel": Cancel,
    "quit": StopAll,
    "bar": Bar,
    "unbar": Unbar,
}
_VERB_BY_ORDER = {order: verb for verb, order in _ORDER_BY_VERB.items()}


def order_to_json(order: Order) -> dict[str, Any]:
    return {"version": own_version(), "do": _VERB_BY_ORDER[type(order)], "with": asdict(order)}


def order_from_json(sent: dict[str, Any]) -> Order:
    """Raises if another version of Evenhand sent it."""
    if sent["version"] != own_version():
        raise EvenhandError(
            f"The coordinator runs Evenhand {quoted(own_version())} and this is "
            f"{quoted(sent['version'])}. Install one version everywhere."
        )
    return _ORDER_BY_VERB[sent["do"]](**sent["with"])


class Started(TypedDict):
    run: str


class RunProgress(TypedDict):
    run: RunReport
    busy: bool  # whether the coordinator is working on this run
    awaited: list[str]  # the sites that it is waiting for
    reasons: dict[str, str]  # for those of them that have answered, what keeps them out


class Status(TypedDict):
    sites: dict[str, str | None]  # each site's version, or None if it does not answer
    barred: list[str]
    unlisted: list[str]  # the sites that are connected, and that the order did not name
    runs: list[RunProgress]


class BarChanged(TypedDict):
    was_barred: bool
    was_connected: bool


class Cancelled(TypedDict):
    run: str | None  # None if no run was under way


class Stopped(TypedDict):
    unreached: list[str]  # the sites that could not be told to stop


class Mistake(TypedDict):
    """The answer to any order that cannot be carried out."""

    error: str


Answer = Started | RunProgress | Status | BarChanged | Cancelled | Stopped | Mistake
