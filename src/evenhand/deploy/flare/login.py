"""The operator's login to the coordinator."""

import contextlib
import io
import logging
from functools import partial
from typing import Any

from nvflare.apis.fl_exception import FLCommunicationError
from nvflare.fuel.flare_api import api_spec
from nvflare.fuel.flare_api.flare_api import Session
from nvflare.fuel.hci.client import api as admin_api

from evenhand.deploy.flare import COMMAND
from evenhand.deploy.flare.gate import AT_OPERATOR, gated_cell
from evenhand.deploy.flare.internals import substitute
from evenhand.deploy.kits.credentials import name_in, read_certificate
from evenhand.deploy.kits.kit import Kit

_LOGIN_SECONDS = 20.0  # for the whole login: twice the time of one of its messages
_LOGIN_MESSAGE_SECONDS = 10.0  # FLARE's 2 are too few for a busy coordinator
_ORDER_SECONDS = 30.0  # FLARE's 5 are too few to greet a site that stalls
_FAILURES = (
    FLCommunicationError,
    api_spec.NoConnection,
    api_spec.AuthenticationError,
    api_spec.AuthorizationError,
    api_spec.InternalError,
    api_spec.SessionClosed,
)

# The caller reports a lost connection in one line.
logging.getLogger("nvflare").addHandler(logging.NullHandler())
substitute(admin_api, "Cell", partial(gated_cell, AT_OPERATOR))


class Login:
    """Raises ConnectionError when the coordinator does not answer."""

    def __init__(self, kit: Kit) -> None:
        self._session = Session(_certified_name(kit), str(kit.folder))
        self._session.api.authenticate_msg_timeout = _LOGIN_MESSAGE_SECONDS
        chatter = io.StringIO()  # FLARE prints while it connects.
        try:
            with contextlib.redirect_stdout(chatter), contextlib.redirect_stderr(chatter):
                self._session.try_connect(_LOGIN_SECONDS)
        except _FAILURES as error:
            self.close()
            raise ConnectionError(str(error)) from error
        self._session.api.set_command_timeout(_ORDER_SECONDS)

    def order(self, order: dict[str, Any]) -> dict[str, Any]:
        try:
            # `do_command` would let the server bind the command to a file transfer on this machine.
            reply = self._session.api.server_execute(COMMAND, props=order)
        except _FAILURES as error:
            raise ConnectionError(str(error)) from error
        for item in reply.get("data") or []:
            if item["type"] == "dict":
                answer: dict[str, Any] = item["data"]
                return answer
        raise ConnectionError(str(reply.get("details") or reply.get("data")))

    def close(self) -> None:
        self._session.api.close()


def _certified_name(kit: Kit) -> str:
    return name_in(read_certificate(kit.certificate_file))
