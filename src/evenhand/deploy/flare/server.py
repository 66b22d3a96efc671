"""FLARE's server, cut down to one operator's command and a way to send bytes to a site."""

import time
from argparse import Namespace
from collections.abc import Callable, Collection, Mapping
from typing import Any

from nvflare.fuel.f3.cellnet.cell import Cell
from nvflare.fuel.f3.cellnet.defs import MessageHeaderKey, ReturnCode
from nvflare.fuel.f3.message import Message
from nvflare.fuel.hci.conn import Connection
from nvflare.fuel.hci.reg import CommandModule, CommandModuleSpec, CommandSpec
from nvflare.fuel.hci.server.authz import PreAuthzReturnCode
from nvflare.fuel.hci.server.constants import ConnProps
from nvflare.fuel.sec.audit import Auditor, AuditService
from nvflare.private.fed.app.server import server_train
from nvflare.private.fed.server import admin, fed_server
from nvflare.private.fed.server.server_cmd_modules import ServerCommandModules

from evenhand.deploy.flare import CHANNEL, COMMAND, ORGANISATION, TOPIC
from evenhand.deploy.flare.door import Door
from evenhand.deploy.flare.gate import AT_COORDINATOR, gated_cell
from evenhand.deploy.flare.internals import substitute
from evenhand.deploy.kits.kit import SITE_PREFIX, Kit, address_of

# Takes an order and the name in its sender's certificate. The order and its answer are JSON.
Obey = Callable[[dict[str, Any], str], Mapping[str, object]]


class OperatorCommands(CommandModule):  # type: ignore[misc]  # FLARE has no types.
    """The one command of FLARE's console. Kits name this class, so it must keep its path."""

    def __init__(self, obey: Obey) -> None:
        self._obey = obey
        self.engine: Any = None  # FLARE's, which comes with each command

    def get_spec(self) -> CommandModuleSpec:
        command = CommandSpec(
            name=COMMAND,
            description="Used by `evenhand deploy`.",
            usage=COMMAND,
            handler_func=self._handle,
            authz_func=lambda connection, arguments: PreAuthzReturnCode.REQUIRE_AUTHZ,
        )
        return CommandModuleSpec("federation", [command])

    def _handle(self, connection: Connection, arguments: list[str]) -> None:
        self.engine = connection.app_ctx
        order, by = map(connection.get_prop, (ConnProps.CMD_PROPS, ConnProps.USER_NAME))
        connection.append_dict(self._obey(order, by))


class _NoCommands(CommandModule):  # type: ignore[misc]
    """Replaces the commands that probe, load-test and redirect FLARE's network."""

    def __init__(self, *unused: object) -> None:
        pass

    def get_spec(self) -> CommandModuleSpec:
        return CommandModuleSpec("network", [])


class _NoAudit(Auditor):  # type: ignore[misc]
    """FLARE's own writes a line for each poll, and never rotates. `orders.jsonl` replaces it."""

    def __init__(self) -> None:
        pass

    def add_event(self, user: str, action: str, ref: str = "", msg: str = "") -> str:
        return ""

    def close(self) -> None:
        pass


class Server:
    """The coordinator's `Network`. A site can be barred or let back only within an order."""

    def __init__(self, kit: Kit) -> None:
        self._kit = kit
        self._door = Door(kit.folder)
        self._cell: Cell | None = None

    def serve(self, obey: Obey) -> None:
        """Listens until the process ends."""
        self._commands = OperatorCommands(obey)
        self._door.install()
        substitute(AuditService, "the_auditor", _NoAudit())
        substitute(fed_server, "Cell", self._new_cell)
        substitute(admin, "NetAgent", _NoCommands)
        substitute(admin, "NetManager", _NoCommands)
        # The stock modules submit jobs and run shell commands.
        ServerCommandModules.cmd_modules[:] = [self._commands]
        server_train.main(
            Namespace(
                workspace=str(self._kit.folder),
                fed_server="fed_server.json",
                set=["secure_train=true", f"org={ORGANISATION}"],
            )
        )

    def connected(self) -> Collection[str]:
        return [name for name in self._door.connected() if name.startswith(SITE_PREFIX)]

    def barred(self) -> Collection[str]:
        return self._door.barred

    def bar(self, address: str) -> None:
        self._commands.engine.disable_clients([address])
        self._door.bar(address)

    def unbar(self, address: str, valid_from: float | None) -> None:
        if valid_from is not None:
            self._door.refuse_older(address, valid_from)
        self._commands.engine.enable_clients([address])
        self._door.unbar(address)

    def is_connected(self, site: str) -> bool:
        address = address_of(site)
        if self._cell is None or address in self._door.barred:
            return False
        return bool(self._cell.core_cell.is_cell_connected(address))

    def send(self, site: str, payload: bytes, timeout: float) -> bytes | None:
        """The site's answer, or None if it gives none in time."""
        if self._cell is None or not self.is_connected(site):
            return None
        reply = self._cell.send_request(
            channel=CHANNEL,
            topic=TOPIC,
            target=address_of(site),
            request=Message(payload=payload),
            timeout=timeout,
            optional=True,
            abort_signal=_GivenUp(self, site, time.monotonic() + timeout),
        )
        is_answer = reply.get_header(MessageHeaderKey.RETURN_CODE) == ReturnCode.OK
        is_bytes = isinstance(reply.payload, bytes | bytearray | memoryview)
        return bytes(reply.payload) if is_answer and is_bytes else None

    def _new_cell(self, **arguments: Any) -> Cell:
        self._cell = gated_cell(AT_COORDINATOR, **arguments)
        return self._cell


class _GivenUp:
    """FLARE polls this while it waits, so a site that dies does not cost a whole timeout.

    FLARE's own timeout starts again at each stage of an answer, and whenever bytes have moved.
    """

    def __init__(self, server: Server, site: str, deadline: float) -> None:
        self._server = server
        self._site = site
        self._deadline = deadline

    @property
    def triggered(self) -> bool:
        return time.monotonic() > self._deadline or not self._server.is_connected(self._site)
