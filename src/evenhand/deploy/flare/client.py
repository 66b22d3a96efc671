"""FLARE's client, cut down to one handler: bytes from the coordinator in, bytes out."""

import logging
import time
from argparse import Namespace
from collections.abc import Callable
from typing import Any

from nvflare.apis.fl_exception import FLCommunicationError
from nvflare.fuel.f3.cellnet.cell import Cell
from nvflare.fuel.f3.cellnet.defs import MessageHeaderKey, MessageType, ReturnCode
from nvflare.fuel.f3.cellnet.fqcn import FQCN
from nvflare.fuel.f3.cellnet.utils import make_reply
from nvflare.fuel.f3.message import Message
from nvflare.fuel.f3.streaming.stream_const import (
    STREAM_CHANNEL,
    STREAM_DATA_TOPIC,
    StreamHeaderKey,
)
from nvflare.private.defs import CellChannel
from nvflare.private.fed.app.client import client_train
from nvflare.private.fed.client import fed_client_base
from nvflare.private.fed.client.client_req_processors import ClientRequestProcessors
from nvflare.private.fed.client.communicator import Communicator

from evenhand.config.names import quoted
from evenhand.deploy.flare import CHANNEL, ORGANISATION, TOPIC
from evenhand.deploy.kits import Kit

log = logging.getLogger(__name__)

_RETRY_SECONDS = 2.0
_log_in_once = Communicator.client_registration


def serve(kit: Kit, answer: Callable[[bytes], bytes]) -> None:
    """Connects, and answers the coordinator until the process ends."""

    def guarded_cell(**arguments: Any) -> Cell:
        # The internal listener is an open local port, meant for the processes of jobs.
        cell = Cell(**arguments | {"create_internal_listener": False})
        cell.core_cell.add_incoming_filter(channel="*", topic="*", cb=_refuse_all_else)
        cell.register_request_cb(
            channel=CHANNEL,
            topic=TOPIC,
            cb=lambda request: make_reply(ReturnCode.OK, body=answer(bytes(request.payload))),
        )
        return cell

    fed_client_base.Cell = guarded_cell
    Communicator.client_registration = _log_in
    # These deploy jobs and run shell commands, checking rights only if the server asks them to.
    ClientRequestProcessors.request_processors.clear()
    settings = ["secure_train=true", f"uid={kit.address}", f"org={ORGANISATION}"]
    client_train.main(
        Namespace(
            workspace=str(kit.folder), fed_client="fed_client.json", set=settings, local_rank=0
        )
    )


def _log_in(*arguments: Any) -> Any:
    """FLARE would end the process if one message of the login were lost or late."""
    while True:
        try:
            return _log_in_once(*arguments)
        except FLCommunicationError as error:
            log.warning("Could not log in (%s). Trying again.", error)
            time.sleep(_RETRY_SECONDS)


def _refuse_all_else(message: Message) -> Message | None:
    """Lets in the coordinator's replies and Evenhand's messages.

    FLARE calls it for each frame before decoding it, and drops the frame unless it returns None.
    """
    origin = message.get_header(MessageHeaderKey.ORIGIN)
    channel = message.get_header(MessageHeaderKey.CHANNEL)
    topic = message.get_header(MessageHeaderKey.TOPIC)
    if message.get_header(MessageHeaderKey.MSG_TYPE) != MessageType.REQ:
        allowed = True
    elif channel == STREAM_CHANNEL:
        is_data, channel = topic == STREAM_DATA_TOPIC, message.get_header(StreamHeaderKey.CHANNEL)
        allowed = not is_data or channel == CHANNEL
    else:
        allowed = channel == CellChannel.CELLNET and topic == "bye"
    if allowed and origin == FQCN.ROOT_SERVER:
        return None
    log.warning("Refused %s from %s.", quoted(f"{channel}/{topic}"), quoted(origin))
    return message
