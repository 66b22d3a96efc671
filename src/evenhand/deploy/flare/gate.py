"""The one door for messages from a peer. It stands before all of FLARE's handlers and filters.

FLARE registers many handlers that Evenhand has no use for: they take uploads, probe the network and
unpack further requests. Rather than name those, each process names the few requests that it takes.
"""

import logging
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from nvflare.fuel.f3.cellnet.cell import Cell
from nvflare.fuel.f3.cellnet.core_cell import CoreCell
from nvflare.fuel.f3.cellnet.defs import (
    CellChannel,
    CellChannelTopic,
    IdentityChallengeKey,
    MessageHeaderKey,
    MessageType,
)
from nvflare.fuel.f3.cellnet.fqcn import FQCN
from nvflare.fuel.f3.endpoint import Endpoint
from nvflare.fuel.f3.message import Message
from nvflare.fuel.f3.streaming import stream_const as streams
from nvflare.fuel.f3.streaming.stream_const import StreamHeaderKey
from nvflare.private.defs import CellMessageHeaderKeys

from evenhand.config.names import quoted
from evenhand.deploy.flare import CHANNEL, TOPIC
from evenhand.deploy.flare.codec import is_plain
from evenhand.deploy.flare.internals import expect

log = logging.getLogger(__name__)

Subject = tuple[str, str]  # a channel and a topic


@dataclass(frozen=True)
class Admitted:
    """The requests that a process takes: in one frame, or as a stream of frames."""

    whole: Collection[Subject] = ()
    streamed: Collection[Subject] = ()


def _reply_to(request: Subject) -> Subject:
    """The reply to a streamed request is a stream of its own."""
    return CellChannel.RETURN_ONLY, ":".join(request)


_MESSAGE = CHANNEL, TOPIC
_ORDER = CellChannel.HCI, "command"
_LOGIN = [
    (CellChannel.SERVER_MAIN, CellChannelTopic.Challenge),
    (CellChannel.SERVER_MAIN, CellChannelTopic.Register),
    (CellChannel.SERVER_MAIN, CellChannelTopic.HEART_BEAT),
]
AT_SITE = Admitted(streamed=[_MESSAGE])
AT_OPERATOR = Admitted(streamed=[_reply_to(_ORDER)])
AT_COORDINATOR = Admitted(whole=_LOGIN, streamed=[_ORDER, _reply_to(_MESSAGE)])

_STREAM_FRAME = streams.STREAM_CHANNEL, streams.STREAM_DATA_TOPIC
# Every process takes these: a peer's farewell, and the control of streams.
_HOUSEKEEPING = [
    (CellChannel.CELLNET, CellChannelTopic.Bye),
    (streams.STREAM_CHANNEL, streams.STREAM_ACK_TOPIC),
    (streams.STREAM_CHANNEL, streams.STREAM_ERROR_TOPIC),
]
# Any other header but a stream's is removed. One has FLARE connect to an address or a folder that
# the peer names, and another has it stop jobs.
_ALLOWED_HEADERS = {
    MessageHeaderKey.MSG_TYPE,
    MessageHeaderKey.REQ_ID,
    MessageHeaderKey.REPLY_EXPECTED,
    MessageHeaderKey.CHANNEL,
    MessageHeaderKey.TOPIC,
    MessageHeaderKey.ORIGIN,
    MessageHeaderKey.FROM_CELL,
    MessageHeaderKey.DESTINATION,
    MessageHeaderKey.RETURN_CODE,
    MessageHeaderKey.ERROR,
    MessageHeaderKey.PAYLOAD_ENCODING,
    MessageHeaderKey.OPTIONAL,
    IdentityChallengeKey.NONCE,
    IdentityChallengeKey.CERT,
    IdentityChallengeKey.SIGNATURE,
    CellMessageHeaderKeys.PROJECT_NAME,
    CellMessageHeaderKeys.CLIENT_NAME,
    CellMessageHeaderKeys.CLIENT_TYPE,
    CellMessageHeaderKeys.CLIENT_IP,
    CellMessageHeaderKeys.TOKEN,
    CellMessageHeaderKeys.TOKEN_SIGNATURE,
}


def gated_cell(admitted: Admitted, **arguments: Any) -> Cell:
    """A `Cell`, which is FLARE's name for one end of its connections, with the gate before it."""
    # The internal listener is an open local port, meant for the processes of jobs.
    cell = Cell(**(arguments | {"create_internal_listener": False}))
    receivers = cell.core_cell.communicator.conn_manager.receivers
    expect(receivers == {CoreCell.APP_ID: cell.core_cell}, "how it receives messages")
    receivers[CoreCell.APP_ID] = _Gate(cell.core_cell, admitted)
    return cell


class _Gate:
    def __init__(self, cell: CoreCell, admitted: Admitted) -> None:
        self._cell = cell
        self._admitted = admitted

    def process_message(
        self, peer: Endpoint, connection: object, app_id: int, message: Message
    ) -> None:
        """FLARE calls it with each frame, whose payload is still bytes."""
        headers = {
            name: value
            for name, value in (message.headers or {}).items()
            if name in _ALLOWED_HEADERS or name.startswith(streams.STREAM_PREFIX)
        }
        if refusal := self._refusal(peer.name, headers):
            log.warning("Refused %s from %s.", refusal, quoted(peer.name))
        else:
            self._cell.process_message(peer, connection, app_id, Message(headers, message.payload))

    def _refusal(self, peer: str, headers: dict[str, object]) -> str | None:
        """What is refused, in words for the log, or None if the message may pass.

        `peer` is the name that FLARE has checked against the connection's certificate.
        """
        own_name = self._cell.get_fqcn()
        if not is_plain(headers):
            return "headers that are more than plain values"
        # Any certificate of the federation may call itself an operator, even toward a site.
        if FQCN.ROOT_SERVER not in (own_name, peer):
            return "a message that is not the coordinator's"
        for header in (MessageHeaderKey.ORIGIN, MessageHeaderKey.FROM_CELL):
            if (sender := headers.get(header)) != peer:
                return f"a message in the name of {quoted(str(sender))}"
        if (destination := headers.get(MessageHeaderKey.DESTINATION)) != own_name:
            return f"to pass a message on to {quoted(str(destination))}"
        if headers.get(MessageHeaderKey.MSG_TYPE) == MessageType.REPLY:
            return None  # FLARE drops a reply that nobody waits for.
        return self._unwanted_request(headers)

    def _unwanted_request(self, headers: dict[str, object]) -> str | None:
        subject = headers.get(MessageHeaderKey.CHANNEL), headers.get(MessageHeaderKey.TOPIC)
        if subject != _STREAM_FRAME:
            is_admitted = subject in _HOUSEKEEPING or subject in self._admitted.whole
            return None if is_admitted else f"the request {_shown(subject)}"
        if headers.get(StreamHeaderKey.ERROR_MSG):
            return None  # Its sender gives up a stream, and does not say of what.
        subject = headers.get(StreamHeaderKey.CHANNEL), headers.get(StreamHeaderKey.TOPIC)
        return None if subject in self._admitted.streamed else f"the stream {_shown(subject)}"


def _shown(subject: tuple[object, object]) -> str:
    channel, topic = subject
    return quoted(f"{channel}/{topic}")
