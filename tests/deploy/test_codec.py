"""Evenhand's encoder and decoder beside FLARE's own, and the checks that they are in its place."""

import subprocess
import sys

import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nvflare.apis.fl_context import FLContext
from nvflare.apis.shareable import Shareable
from nvflare.apis.utils.decomposers import flare_decomposers
from nvflare.fuel.f3.cellnet import cell, core_cell
from nvflare.fuel.f3.cellnet.defs import MessageHeaderKey as Header
from nvflare.fuel.f3.endpoint import Endpoint
from nvflare.fuel.f3.message import Message
from nvflare.fuel.utils import fobs
from nvflare.fuel.utils.fobs import lobs
from nvflare.fuel.utils.fobs.datum import Datum
from nvflare.private.fed import authenticator

from evenhand.config import load_federation
from evenhand.deploy.flare import codec, connections, gate
from evenhand.deploy.kits.provisioning import provision
from evenhand.deploy.loopback.cluster import LOOPBACK, free_port
from evenhand.errors import EvenhandError
from tests.deploy.harness import PATIENCE, federation_file

TEXT = st.text(max_size=5)
PLAIN = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63)
    | st.floats(allow_nan=False)
    | TEXT
    | st.binary(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)
OBJECTS = {
    "a file's name": Datum.file_datum(__file__),
    "a set": {1},
    "a tuple": (1,),
    "a wrapper inside": Shareable(),
    "a context": FLContext(),
    "an extension": msgpack.Timestamp(0),
}


@pytest.fixture(scope="module", autouse=True)
def flare_s_own_classes():
    flare_decomposers.register()


@given(PLAIN)
def test_plain_values_are_written_and_read_as_flare_does(value):
    assert codec.encode(value) == lobs.dump_to_bytes(value)
    assert codec.decode(lobs.dump_to_bytes(value, buffer_list=True)) == value


def test_a_login_passes_between_evenhand_and_unchanged_flare_without_its_context():
    login, context = Shareable({"cert": b"text"}), FLContext()
    context.set_prop("_cc_info", "from an earlier reply", private=False, sticky=False)
    login.set_peer_context(context)

    sent = lobs.load_from_bytes(codec.encode(login))
    received = codec.decode(lobs.dump_to_bytes(login))
    assert type(sent) is type(received) is Shareable
    assert sent == received == Shareable({"cert": b"text"})


@pytest.mark.parametrize("wrapper", [dict, Shareable])
@pytest.mark.parametrize("name", OBJECTS)
def test_no_object_is_encoded_or_decoded(name, wrapper):
    payload = wrapper({"deep": [{"inside": OBJECTS[name]}]})
    with pytest.raises(codec.NotPlain):
        fobs.dumps(payload)
    with pytest.raises(codec.NotPlain):
        fobs.loads(lobs.dump_to_bytes(payload))


@pytest.mark.parametrize("kind", range(lobs.MARKER_MAIN, lobs.MARKER_DATUM_FILE + 1))
def test_no_second_section_is_read(kind):
    section = lobs.HEADER_STRUCT.pack(kind, 1, 17) + bytes(17)
    with pytest.raises(codec.NotPlain):
        codec.decode(codec.encode("plain") + section)


@pytest.mark.parametrize("module", [cell, core_cell])
@pytest.mark.parametrize("step", ["encode", "decode"])
def test_a_flare_that_goes_around_the_codec_is_an_error_at_the_start(module, step, monkeypatch):
    monkeypatch.setattr(module, f"{step}_payload", lambda message: None)
    with pytest.raises(EvenhandError, match=f"has changed how it {step}s payloads"):
        codec.install()


def test_a_flare_that_has_renamed_a_part_is_an_error_at_the_start(monkeypatch):
    monkeypatch.delattr(authenticator, "_get_client_ip")
    with pytest.raises(EvenhandError, match=r"has changed .*_get_client_ip"):
        connections.install()


SITE_WITH_A_SECOND_RECEIVER = """
import pathlib, sys
from evenhand.deploy.flare import client, gate
from evenhand.deploy.kits.kit import open_kit

class Changed(gate.Cell):
    def __init__(self, **arguments):
        super().__init__(**arguments)
        self.core_cell.communicator.register_message_receiver(2, self.core_cell)

gate.Cell = Changed
client.serve(open_kit(pathlib.Path(sys.argv[1]), "site"), bytes)
"""


def test_a_flare_that_receives_messages_elsewhere_ends_a_site_at_the_start(tmp_path):
    federation = load_federation(federation_file(tmp_path / "data", names=["east"]))
    *_, kit = provision(federation, tmp_path / "kits", LOOPBACK, free_port())
    command = [sys.executable, "-c", SITE_WITH_A_SECOND_RECEIVER, kit.folder]

    assert subprocess.run(command, timeout=PATIENCE, check=False).returncode == 2
    assert "has changed how it receives messages" in (kit.folder / "log.txt").read_text()


def test_headers_that_evenhand_has_no_use_for_do_not_reach_flare(monkeypatch):
    monkeypatch.setattr(core_cell.CoreCell, "ALL_CELLS", {})
    unstarted = {"root_url": f"http://{LOOPBACK}:1", "secure": False, "credentials": {}}
    site, seen = gate.gated_cell(gate.AT_SITE, fqcn="site-east", **unstarted).core_cell, []
    site.process_message = lambda peer, connection, app, message: seen.append(message.headers)
    route = {Header.ORIGIN: "server", Header.FROM_CELL: "server", Header.DESTINATION: "site-east"}
    reply = route | {Header.MSG_TYPE: "reply"}
    unwanted = dict.fromkeys([Header.CONN_URL, Header.SECURE, "abort_jobs", "invented later"], "x")

    (door,) = site.communicator.conn_manager.receivers.values()
    for headers in (reply | unwanted, reply | {Header.ERROR: msgpack.Timestamp(0)}):
        door.process_message(Endpoint("server"), None, site.APP_ID, Message(headers))
    assert seen == [reply]
