"""FLARE's client, cut down to one handler: bytes from the coordinator in, bytes out."""

import logging
import os
import time
from argparse import Namespace
from collections.abc import Callable
from typing import Any

from nvflare.apis.fl_exception import FLCommunicationError
from nvflare.fuel.f3.cellnet.cell import Cell
from nvflare.fuel.f3.cellnet.defs import ReturnCode
from nvflare.fuel.f3.cellnet.utils import make_reply
from nvflare.fuel.f3.message import Message
from nvflare.private.fed.app.client import client_train
from nvflare.private.fed.client import fed_client_base
from nvflare.private.fed.client.client_req_processors import ClientRequestProcessors
from nvflare.private.fed.client.communicator import Communicator

from evenhand.deploy.flare import CHANNEL, ORGANISATION, TOPIC
from evenhand.deploy.flare.gate import AT_SITE, gated_cell
from evenhand.deploy.flare.internals import substitute
from evenhand.deploy.kits.kit import Kit
from evenhand.errors import EvenhandError

log = logging.getLogger(__name__)

# Between logins. Shorter brings a site back sooner, and fills its log faster.
_RETRY_SECONDS = 2.0
_log_in_once = Communicator.client_registration


def serve(kit: Kit, answer: Callable[[bytes], bytes]) -> None:
    """Connects, and answers the coordinator until the process ends."""

    def reply(request: Message) -> Message:
        try:
            return make_reply(ReturnCode.OK, body=answer(bytes(memoryview(request.payload))))
        except Exception:
            # FLARE would send the error's text, which may name a file, past the ledger.
            log.exception("Could not answer the coordinator.")
            return make_reply(ReturnCode.PROCESS_EXCEPTION)

    def new_cell(**arguments: Any) -> Cell:
        try:
            cell = gated_cell(AT_SITE, **arguments)
        except EvenhandError as error:
            # FLARE calls this in a thread of its own, and would wait for the cell for ever.
            log.error("%s", error)
            os._exit(2)  # the status of any other EvenhandError
        cell.register_request_cb(channel=CHANNEL, topic=TOPIC, cb=reply)
        return cell

    substitute(fed_client_base, "Cell", new_cell)
    substitute(Communicator, "client_registration", _log_in_until_accepted)
    # These deploy jobs and run shell commands, checking rights only if the server asks them to.
    ClientRequestProcessors.request_processors.clear()
    settings = ["secure_train=true", f"uid={kit.address}", f"org={ORGANISATION}"]
    client_train.main(
        Namespace(
            workspace=str(kit.folder), fed_client="fed_client.json", set=settings, local_rank=0
        )
    )


def _log_in_until_accepted(*arguments: Any) -> Any:
    """FLARE would end the process if one message of the login were lost or late."""
    while True:
        try:
            return _log_in_once(*arguments)
        except FLCommunicationError as error:
            log.warning("Could not log in (%s). Trying again.", error)
            time.sleep(_RETRY_SECONDS)
