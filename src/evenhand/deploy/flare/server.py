"""FLARE's server, cut down to one operator's command and a way to send bytes to a site."""

from argparse import Namespace
from collections.abc import Callable, Mapping
from typing import Any

from nvflare.fuel.f3.cellnet.cell import Cell
from nvflare.fuel.f3.cellnet.defs import MessageHeaderKey, ReturnCode
from nvflare.fuel.f3.message import Message
from nvflare.fuel.hci.conn import Connection
from nvflare.fuel.hci.reg import CommandModule, CommandModuleSpec, CommandSpec
from nvflare.fuel.hci.server.authz import PreAuthzReturnCode
from nvflare.fuel.hci.server.constants import ConnProps
from nvflare.private.fed.app.server import server_train
from nvflare.private.fed.server import admin, fed_server
from nvflare.private.fed.server.server_cmd_modules import ServerCommandModules

from evenhand.deploy.flare import CHANNEL, COMMAND, ORGANISATION, TOPIC
from evenhand.deploy.flare.gate import AT_COORDINATOR, gated_cell
from evenhand.deploy.flare.internals import substitute
from evenhand.deploy.kits.kit import Kit, address_of

# Takes an order and returns its answer, both as JSON.
Obey = Callable[[dict[str, Any]], Mapping[str, object]]


class OperatorCommands(CommandModule):  # type: ignore[misc]  # FLARE has no types.
    """The one command of FLARE's console. Kits name this class, so it must keep its path."""

    def __init__(self, obey: Obey) -> None:
        self._obey = obey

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
        connection.append_dict(self._obey(connection.get_prop(ConnProps.CMD_PROPS)))


class _NoCommands(CommandModule):  # type: ignore[misc]
    """Replaces the commands that probe, load-test and redirect FLARE's network."""

    def __init__(self, *unused: object) -> None:
        pass

    def get_spec(self) -> CommandModuleSpec:
        return CommandModuleSpec("network", [])


class Server:
    """The coordinator's `Transport`."""

    def __init__(self, kit: Kit) -> None:
        self._kit = kit
        self._cell: Cell | None = None

    def serve(self, obey: Obey) -> None:
        """Listens until the process ends."""
        substitute(fed_server, "Cell", self._new_cell)
        substitute(admin, "NetAgent", _NoCommands)
        substitute(admin, "NetManager", _NoCommands)
        # The stock modules submit jobs and run shell commands.
        ServerCommandModules.cmd_modules[:] = [OperatorCommands(obey)]
        server_train.main(
            Namespace(
                workspace=str(self._kit.folder),
                fed_server="fed_server.json",
                set=["secure_train=true", f"org={ORGANISATION}"],
            )
        )

    def is_connected(self, site: str) -> bool:
        return self._cell is not None and self._cell.core_cell.is_cell_connected(address_of(site))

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
            abort_signal=_Disconnected(self, site),
        )
        is_answer = reply.get_header(MessageHeaderKey.RETURN_CODE) == ReturnCode.OK
        is_bytes = isinstance(reply.payload, bytes | bytearray | memoryview)
        return bytes(reply.payload) if is_answer and is_bytes else None

    def _new_cell(self, **arguments: Any) -> Cell:
        self._cell = gated_cell(AT_COORDINATOR, **arguments)
        return self._cell


class _Disconnected:
    """FLARE polls this while it waits, so a site that dies does not cost a whole timeout."""

    def __init__(self, server: Server, site: str) -> None:
        self._server = server
        self._site = site

    @property
    def triggered(self) -> bool:
        return not self._server.is_connected(self._site)
