"""A site's end of a link and no more. Asked for "SECONDS BYTES", it waits and sends that many.

Run it with a site's kit, the port to connect to, and the seconds between pings.
"""

import sys
import time
from pathlib import Path

from nvflare.fuel.f3.cellnet.utils import make_reply

from evenhand.deploy.flare import CHANNEL, TOPIC, connections
from evenhand.deploy.flare.gate import AT_SITE, gated_cell
from evenhand.deploy.kits.kit import open_kit


def reply(request):
    seconds, size = bytes(request.payload).split()
    time.sleep(float(seconds))
    return make_reply("ok", body=bytes(int(size)))


kit, port = open_kit(Path(sys.argv[1]), "site"), sys.argv[2]
connections.PING_SECONDS = float(sys.argv[3])
files = {"ca_cert": kit.root_file, "client_cert": kit.certificate_file, "client_key": kit.key_file}
cell = gated_cell(
    AT_SITE,
    fqcn=kit.address,
    root_url=f"http://{kit.host}:{port}",
    secure=True,
    credentials={name: str(file) for name, file in files.items()},
    auth_identity_map={"server": kit.host},
)
cell.register_request_cb(channel=CHANNEL, topic=TOPIC, cb=reply)
cell.start()
sys.stdin.read()
