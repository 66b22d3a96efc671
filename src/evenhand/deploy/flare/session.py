"""The operator's login to the coordinator."""

import contextlib
import io
import logging
from typing import Any

from nvflare.apis.fl_exception import FLCommunicationError
from nvflare.fuel.flare_api import api_spec
from nvflare.fuel.flare_api.flare_api import Session

from evenhand.deploy.flare import COMMAND, OPERATOR
from evenhand.deploy.kits import Kit

_LOGIN_SECONDS = 20.0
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


class Login:
    """Raises ConnectionError when the coordinator does not answer."""

    def __init__(self, kit: Kit) -> None:
        self._session = Session(OPERATOR, str(kit.folder))
        self._session.api.authenticate_msg_timeout = _LOGIN_MESSAGE_SECONDS
        chatter = io.StringIO()
        try:
            with contextlib.redirect_stdout(chatter), contextlib.redirect_stderr(chatter):
                self._session.try_connect(_LOGIN_SECONDS)
        except _FAILURES as error:
            self.close()
            raise ConnectionError(str(error)) from error
        self._session.api.set_command_timeout(_ORDER_SECONDS)

    def order(self, order: dict[str, Any]) -> dict[str, Any]:
        try:
            reply = self._session.do_command(COMMAND, order)
        except _FAILURES as error:
            raise ConnectionError(str(error)) from error
        for item in reply.get("data") or []:
            if item["type"] == "dict":
                return item["data"]
        raise ConnectionError(str(reply.get("details") or reply.get("data")))

    def close(self) -> None:
        self._session.api.close()
