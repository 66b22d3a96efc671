"""A coordinator that sends a site FLARE's own requests, as an unchanged FLARE server can.

Run it with a coordinator's kit. Each of the operator's orders describes one request. It also loses
the first login of a site.
"""

import sys
from pathlib import Path

from nvflare.fuel.f3.cellnet.defs import MessageHeaderKey
from nvflare.fuel.utils.fobs import lobs
from nvflare.private.admin_defs import Message
from nvflare.private.defs import CellChannel, CellChannelTopic, new_cell_message

from evenhand.deploy.coordinator.greetings import ask_version
from evenhand.deploy.flare.server import Server
from evenhand.deploy.kits.kit import address_of, open_kit

lost = []


def lose_first_login(message):
    is_login = message.get_header(MessageHeaderKey.TOPIC) == CellChannelTopic.Register
    if is_login and message.get_header(MessageHeaderKey.ORIGIN).startswith("site-") and not lost:
        lost.append(message)
        return message
    return None


class Lossy(Server):
    def _new_cell(self, **arguments):
        cell = super()._new_cell(**arguments)
        cell.core_cell.add_incoming_filter(channel="*", topic="*", cb=lose_first_login)
        return cell


server = Lossy(open_kit(Path(sys.argv[1]), "coordinator"))


def obey(order, by):
    site = order["site"]
    if "topic" not in order:
        return {"answers": ask_version(server, site) is not None}
    body = Path(order["file"]).read_bytes() if "file" in order else order["text"]
    request = Message(order["topic"], body)
    request.set_headers(order.get("headers", {}))
    encoded = lobs.dump_to_bytes(request)  # Evenhand's own encoder would refuse it.
    # FLARE sends these whole, but its cell can also stream any request.
    for send in (server._cell.core_cell.send_request, server._cell._send_request):
        send(
            channel=CellChannel.CLIENT_MAIN,
            topic="admin",
            target=address_of(site),
            request=new_cell_message({MessageHeaderKey.PAYLOAD_ENCODING: "fobs"}, encoded),
            timeout=0.5,
        )
    return {}


server.serve(obey)
