"""A link that is slow or goes silent, made by a relay on loopback."""

import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import pytest
from nvflare.fuel.f3.cellnet.core_cell import CoreCell
from nvflare.fuel.f3.drivers.aio_http_driver import AioHttpDriver

from evenhand.config import load_federation
from evenhand.deploy.flare import connections
from evenhand.deploy.flare.server import Server
from evenhand.deploy.kits.provisioning import provision
from evenhand.deploy.loopback.cluster import LOOPBACK, free_port
from tests.deploy.harness import PATIENCE, federation_file, until

PING_SECONDS = 2.0
MEGABYTE = 1 << 20


class Relay:
    """Passes bytes on, at no more than `rate` a second. It never passes on a link's closing."""

    def __init__(self, to_port):
        self.listener = socket.create_server((LOOPBACK, 0))
        self.rate = float("inf")
        self.links, self.silenced = 0, 0
        self.sockets = [self.listener]
        threading.Thread(target=self._accept, args=[to_port], daemon=True).start()

    def _accept(self, to_port):
        with suppress(OSError):
            while True:
                ends = self.listener.accept()[0], socket.create_connection((LOOPBACK, to_port))
                self.sockets += ends
                self.links += 1
                for source, sink in (ends, reversed(ends)):
                    arguments = self.links, source, sink
                    threading.Thread(target=self._pass_on, args=arguments, daemon=True).start()

    def _pass_on(self, link, source, sink):
        with suppress(OSError):
            while (chunk := source.recv(MEGABYTE // 16)) and link > self.silenced:
                sink.sendall(chunk)
                time.sleep(len(chunk) / self.rate)


@pytest.fixture(scope="module")
def linked(tmp_path_factory):
    """The coordinator's end in this process, and the relay through which `east` reaches it."""
    folder = tmp_path_factory.mktemp("links")
    federation = load_federation(federation_file(folder, names=["east"]))
    kit, _, east = provision(federation, folder / "kits", LOOPBACK, free_port())
    server, relay = Server(kit), Relay(kit.port)
    files = {
        "ca_cert": kit.root_file,
        "server_cert": kit.certificate_file,
        "server_key": kit.key_file,
    }
    port = relay.listener.getsockname()[1]
    site = [Path(__file__).with_name("bare_site.py"), east.folder, str(port), str(PING_SECONDS)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(connections, "PING_SECONDS", PING_SECONDS)
        patch.setattr(AioHttpDriver, "_websocket_handler", None)  # So that it is put back.
        # FLARE would hand a later test's messages for the coordinator to this process's cell.
        patch.setattr(CoreCell, "ALL_CELLS", {})
        server._door.install()
        cell = server._new_cell(
            fqcn="server",
            root_url=f"http://{LOOPBACK}:{kit.port}",
            secure=True,
            credentials={name: str(file) for name, file in files.items()},
        )
        cell.start()
        until(east.reaches_coordinator)
        with subprocess.Popen([sys.executable, *site], stdin=subprocess.PIPE) as process:
            yield server, relay
            process.kill()
        cell.stop()
    for each in relay.sockets:
        each.close()


def answers(server):
    return server.send("east", b"0 1", timeout=1) is not None


def test_a_slow_link_is_kept_and_the_timeout_is_for_the_whole_answer(linked):
    server, relay = linked
    until(lambda: answers(server))
    links, relay.rate = relay.links, 0.7 * MEGABYTE

    # Each megabyte of it comes in time, and FLARE acknowledges none before the fourth.
    assert server.send("east", b"0 %d" % (4 * MEGABYTE), timeout=1.8) is None
    assert server.send("east", b"0 1", PATIENCE) == b"\0"
    relay.rate = float("inf")
    until(lambda: answers(server))
    assert relay.links == links


def test_a_silent_link_is_closed_at_both_ends_and_made_again(linked):
    server, relay = linked
    until(lambda: answers(server))
    relay.silenced = links = relay.links

    started = time.monotonic()
    assert server.send("east", b"0 1", PATIENCE) is None
    assert time.monotonic() - started < PATIENCE / 2
    until(lambda: answers(server))
    assert relay.links > links
