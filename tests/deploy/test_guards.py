"""No peer can have FLARE touch a file or build an object.

A real site, coordinator and operator each meet a peer of unchanged FLARE over loopback. Whatever
FLARE might write is pointed at one folder, which has to stay empty.
"""

import http.server
import logging
import select
import socket
import ssl
import threading
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from nvflare.apis.shareable import Shareable
from nvflare.apis.utils.decomposers import flare_decomposers
from nvflare.fuel.f3.cellnet.defs import MessageHeaderKey as Header
from nvflare.fuel.utils.fobs import lobs, serialize
from nvflare.fuel.utils.fobs.datum import Datum, DatumManager, DatumType

from evenhand.config import load_federation
from evenhand.deploy import wire
from evenhand.deploy.flare import CHANNEL, TOPIC
from evenhand.deploy.flare.login import Login
from evenhand.deploy.loopback.cluster import LOOPBACK, Cluster
from evenhand.deploy.site.ledger import LEDGER
from evenhand.protocol.messages import decode, encode
from tests.deploy import stock_peers
from tests.deploy.harness import federation_file, ledger, until

MARKER = b"a marker that is in one file alone"
MESSAGE, ORDER = (CHANNEL, TOPIC), ("hci_channel", "command")
ACKNOWLEDGEMENT = "sm__STREAM", "sm__ACK"  # a request that all three take
HELLO = encode(wire.Hello())


@pytest.fixture(scope="module", autouse=True)
def flare_s_own_classes():
    flare_decomposers.register()


@pytest.fixture(scope="module")
def marker_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("private") / "marker.txt"
    path.write_bytes(MARKER)
    return path


@pytest.fixture(scope="module")
def payloads(marker_file):
    """Encoded by FLARE's own encoder."""
    datum = Datum(DatumType.FILE.value, str(marker_file))  # FLARE would refuse the enum itself.
    name_of_file = serialize({"_cc_info": datum}, DatumManager())
    header = lobs.HEADER_STRUCT.pack(lobs.MARKER_MAIN, 0, len(name_of_file))
    return {
        "a file": lobs.dump_to_bytes({"any": Datum.file_datum(str(marker_file))}),
        "an object that names a file": header + name_of_file,
    }


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("written")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NVFLARE_DATUM_DIR", str(folder))
        yield folder


@pytest.fixture(scope="module")
def federation(tmp_path_factory):
    return load_federation(federation_file(tmp_path_factory.mktemp("data"), names=["east", "west"]))


@pytest.fixture(scope="module")
def cluster(federation, written, tmp_path_factory):
    """A real site, and no coordinator: each test brings what listens in its place."""
    with Cluster(federation, tmp_path_factory.mktemp("site") / "kits") as cluster:
        cluster.start(cluster.sites["east"])
        yield cluster


@dataclass
class Target:
    """One of Evenhand's three, the peer that is connected to it, and where it leaves traces."""

    name: str
    peer: object
    log: Path
    written: Path

    @contextmanager
    def refusing(self, words):
        before = self.log.read_text().count(words)
        yield
        until(lambda: self.log.read_text().count(words) > before or any(self.written.iterdir()))
        traces = list(self.written.iterdir())
        for trace in traces:
            trace.unlink()
        assert not traces


class Guarded:
    """What holds for all three."""

    stream_refused = "threw: refused a payload"

    @pytest.mark.parametrize("payload", ["a file", "an object that names a file"])
    @pytest.mark.parametrize("kind", ["req", "reply"])
    def test_a_frame_holds_plain_values_only(self, kind, payload, target, payloads):
        with target.refusing("received message: NotPlain"):
            headers = {Header.MSG_TYPE: kind}
            target.peer.frame(target.name, ACKNOWLEDGEMENT, payloads[payload], headers)

    @pytest.mark.parametrize("payload", ["a file", "an object that names a file"])
    def test_a_stream_holds_plain_values_only(self, payload, target, payloads):
        with target.refusing(self.stream_refused):
            self.send_stream(target, payloads[payload])

    @pytest.mark.parametrize(
        "subject",
        [
            ("_net_manager", "config_vars"),
            ("cellnet.channel", "bulk"),
            ("credential_manager", "key_exchange"),
            ("server_parent_listener", "heartbeat"),
            ("aux_communication", "ObjectStreamer.Request"),
        ],
        ids="/".join,
    )
    def test_flare_s_other_requests_are_refused(self, subject, target):
        with target.refusing(f"Refused the request '{subject[0]}/"):
            target.peer.frame(target.name, subject)
        with target.refusing(f"Refused the stream '{subject[0]}/"):
            target.peer.stream(target.name, subject, lobs.dump_to_bytes([]))

    def test_a_peer_speaks_in_its_own_name_only(self, target):
        with target.refusing("Refused a message in the name of 'site-west'"):
            target.peer.frame(target.name, ACKNOWLEDGEMENT, None, {Header.ORIGIN: "site-west"})

    def test_a_peer_cannot_name_a_folder_to_connect_through(self, target, tmp_path):
        (tmp_path / "conns").mkdir()
        offer = {Header.CONN_URL: f"shared-file://0{tmp_path}", Header.MSG_TYPE: "reply"}
        target.peer.frame(target.name, ACKNOWLEDGEMENT, None, offer | {Header.FROM_CELL: "relay"})

        until(lambda: "in the name of 'relay'" in target.log.read_text() or files_in(tmp_path))
        assert not files_in(tmp_path)


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


class TestCoordinator(Guarded):
    @pytest.fixture(scope="class")
    @classmethod
    def target(cls, federation, written, tmp_path_factory):
        with Cluster(federation, tmp_path_factory.mktemp("coordinator") / "kits") as cluster:
            with pytest.MonkeyPatch.context() as patch:
                patch.setenv("TMPDIR", str(written))  # where FLARE puts uploads
                cluster.start_coordinator()
            kit, log = cluster.sites["east"], cluster.coordinator.folder / "log.txt"
            until(lambda: "Server started" in log.read_text())
            arguments = kit.address, kit.port, kit.folder / "startup"
            with stock_peers.running(stock_peers.Site, *arguments) as peer:
                yield Target("server", peer, log, written)

    def send_stream(self, target, payload):
        target.peer.stream(target.name, ORDER, payload)

    def test_a_site_cannot_connect_as_another(self, target):
        with target.refusing("as 'site-east' but claimed endpoint 'site-west'"):
            target.peer.connect_again_as("site-west")

    def test_a_site_cannot_upload_a_file(self, target):
        upload = Shareable()
        upload.set_peer_props({"any": "thing"})
        parts = {"TX_ID": "1", "SEQ": 0, "CHANNEL": "hci.upload", "TOPIC": "folder"}
        for name, value in (parts | {"CTX": {"any": "thing"}}).items():
            upload.set_header(f"ObjectStreamer.{name}", value)
        with target.refusing("Refused the stream 'aux_communication/"):
            subject = "aux_communication", "ObjectStreamer.Request"
            target.peer.stream(target.name, subject, lobs.dump_to_bytes(upload))


def test_a_site_does_not_take_another_site_for_the_coordinator(cluster):
    east, west = cluster.sites["east"], cluster.sites["west"]
    before = ledger(east)
    with stock_peers.running(stock_peers.Impostor, west.port, west.folder / "startup") as peer:
        until(lambda: "site-east" in peer.connected())
        peer.ask("site-east", MESSAGE, HELLO, 0.2)
        log = east.folder / "log.txt"
        until(lambda: "not the coordinator's" in log.read_text() or ledger(east) != before)
    assert ledger(east) == before


def test_a_site_follows_no_redirect(cluster):
    kit, redirected = cluster.coordinator, []
    elsewhere = socket.create_server((LOOPBACK, 0))

    class Redirect(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(302)
            self.send_header("Location", f"http://{LOOPBACK}:{elsewhere.getsockname()[1]}/")
            self.end_headers()
            redirected.append(self.path)

    def is_followed():
        return bool(select.select([elsewhere], [], [], 0)[0])

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*(kit.folder / f"startup/server.{end}" for end in ("crt", "key")))
    with elsewhere, http.server.HTTPServer((LOOPBACK, kit.port), Redirect) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        log = cluster.sites["east"].folder / "log.txt"
        until(lambda: is_followed() or (redirected and "Refused a redirect" in log.read_text()))
        server.shutdown()
        assert not is_followed()


@pytest.fixture(scope="module")
def stock_coordinator(cluster, payloads):
    """It keeps the coordinator's port, so the tests that listen there themselves come first."""
    kit, first_reply = cluster.coordinator, payloads["an object that names a file"]
    arguments = kit.port, kit.folder / "startup", first_reply
    with stock_peers.running(stock_peers.Coordinator, *arguments) as peer:
        yield peer


class TestSite(Guarded):
    @pytest.fixture
    def target(self, stock_coordinator, cluster, written):
        until(lambda: "site-east" in stock_coordinator.logged_in())
        return Target(
            "site-east", stock_coordinator, cluster.sites["east"].folder / "log.txt", written
        )

    def send_stream(self, target, payload):
        target.peer.stream(target.name, MESSAGE, payload)

    def test_a_login_sends_no_file_that_a_reply_named_and_no_path(self, target, cluster):
        answer = target.peer.ask(target.name, MESSAGE, HELLO)
        assert decode(answer) == wire.Introduction(wire.own_version())
        sent = target.peer.received(target.name)
        assert b"BEGIN CERTIFICATE" in sent and b"'client_ip': '127.0.0.1'" in sent
        assert MARKER not in sent
        assert bytes(cluster.sites["east"].folder.parent) not in sent

    def test_a_message_of_many_frames_passes(self, target):
        long_message = encode(wire.Relay(np.zeros(20_000_000, np.uint8)))
        assert decode(target.peer.ask(target.name, MESSAGE, long_message)) == wire.Refusal("closed")

    def test_a_site_that_cannot_write_its_ledger_sends_nothing(self, target, cluster):
        kit = cluster.sites["east"]
        (kit.folder / LEDGER).unlink(missing_ok=True)
        (kit.folder / LEDGER).mkdir()
        try:
            assert target.peer.ask(target.name, MESSAGE, HELLO, 10) == b""
        finally:
            (kit.folder / LEDGER).rmdir()
        assert LEDGER.encode() not in target.peer.received(target.name)


class TestOperator(Guarded):
    stream_refused = "request: NotPlain"

    @pytest.fixture(scope="class")
    @classmethod
    def login(cls, stock_coordinator, cluster):
        until(cluster.operator.reaches_coordinator)
        with closing(Login(cluster.operator)) as login:
            yield login

    @pytest.fixture
    def target(self, login, stock_coordinator, written, tmp_path_factory):
        log = tmp_path_factory.mktemp("operator") / "log.txt"
        self.session = login
        with closing(logging.FileHandler(log)) as handler:
            logging.root.addHandler(handler)
            yield Target(login._session.api.cell.get_fqcn(), stock_coordinator, log, written)
            logging.root.removeHandler(handler)

    def send_stream(self, target, payload):
        target.peer.answer_next_order_with(payload)
        with pytest.raises(ConnectionError):
            self.session.order({"do": "anything"})

    def test_a_login_sends_no_file_that_a_reply_named(self, target):
        assert target.name in target.peer.logged_in()
        assert MARKER not in target.peer.received(target.name)

    def test_an_order_cannot_be_turned_into_a_file_transfer(self, login):
        assert login.order({"do": "anything"}) == {"obeyed": True}
