"""Peers made of unchanged FLARE, which send what a test tells them to, on loopback.

Each runs in a process of its own that never imports Evenhand, whose guards would hold it back.
"""

import multiprocessing
import time
from contextlib import contextmanager
from multiprocessing.managers import BaseManager

from nvflare.apis.fl_context import FLContext
from nvflare.apis.shareable import Shareable
from nvflare.apis.signal import Signal
from nvflare.apis.utils.decomposers import flare_decomposers
from nvflare.fuel.f3.cellnet.cell import Cell
from nvflare.fuel.f3.cellnet.defs import MessageHeaderKey as Header
from nvflare.fuel.f3.cellnet.utils import make_reply
from nvflare.fuel.f3.message import Message
from nvflare.fuel.f3.streaming.stream_const import StreamHeaderKey
from nvflare.fuel.hci import file_transfer_defs
from nvflare.fuel.hci.conn import Connection
from nvflare.fuel.sec.authn import add_authentication_headers, set_add_auth_headers_filters
from nvflare.fuel.utils.admin_name_utils import new_admin_client_name
from nvflare.private.fed import authenticator
from nvflare.private.fed.utils.identity_utils import IdentityAsserter

_SECONDS = 60.0
_NAMES = {"server": "127.0.0.1"}  # in certificates


class _Peer:
    def __init__(self, name, url, startup, side):
        flare_decomposers.register()
        self.files = {
            "ca_cert": f"{startup}/rootCA.pem",
            "cert": f"{startup}/{side}.crt",
            "key": f"{startup}/{side}.key",
        }
        role = "server" if name == "server" else "client"
        self.credentials = {
            "ca_cert": self.files["ca_cert"],
            f"{role}_cert": self.files["cert"],
            f"{role}_key": self.files["key"],
        }
        self.cell = Cell(name, url, True, self.credentials, auth_identity_map=_NAMES)
        self.core, self.frames, self.login = self.cell.core_cell, [], Message({})
        self.core.add_incoming_filter("*", "*", self._note)

    def _note(self, frame):
        content = repr(frame.headers).encode() + bytes(frame.payload or b"")
        self.frames.append((frame.get_header(Header.ORIGIN), content))

    def received(self, sender):
        return b"".join(content for origin, content in self.frames if origin == sender)

    def connected(self):
        return list(self.core.agents)

    def frame(self, target, subject, payload=None, headers=()):
        """One request, unless `headers` say otherwise. A payload is already encoded."""
        own = self.core.get_fqcn()
        usual = {
            Header.MSG_TYPE: "req",
            Header.REQ_ID: "unasked",
            Header.REPLY_EXPECTED: True,
            Header.CHANNEL: subject[0],
            Header.TOPIC: subject[1],
            Header.ORIGIN: own,
            Header.FROM_CELL: own,
            Header.DESTINATION: target,
            Header.PAYLOAD_ENCODING: "fobs" if payload else "none",
        }
        message = Message(self.login.headers | usual | dict(headers), payload)
        self.core.communicator.send(self.core.agents[target].endpoint, self.core.APP_ID, message)

    def stream(self, target, subject, payload):
        message = Message({StreamHeaderKey.PAYLOAD_ENCODING: "fobs"}, payload)
        self.cell.send_blob(*subject, target, message)

    def ask(self, target, subject, payload, seconds=_SECONDS):
        channel, topic = subject
        request = Message({}, payload)
        reply = self.cell.send_request(
            channel=channel, topic=topic, target=target, request=request, timeout=seconds
        )
        return bytes(reply.payload or b"")


class Site(_Peer):
    def __init__(self, name, port, startup):
        super().__init__(name, f"http://127.0.0.1:{port}", startup, "client")
        authenticator._get_client_ip = lambda: "127.0.0.1"  # FLARE would look beyond loopback.
        self.cell.start()
        files = self.files["ca_cert"], self.files["key"], self.files["cert"]
        login = authenticator.Authenticator(
            self.cell, "evenhand", name, "regular", "127.0.0.1", True, *files, _SECONDS, 0.2
        )
        token, signature, ssid, _ = login.authenticate(FLContext(), Signal())
        set_add_auth_headers_filters(self.cell, name, token, signature, ssid)
        add_authentication_headers(self.login, name, token, signature, ssid)

    def connect_again_as(self, name):
        Cell(name, self.core.root_url, True, self.credentials, auth_identity_map=_NAMES).start()


class Coordinator(_Peer):
    """Answers each peer's first login with `first_reply`, and its second as FLARE does."""

    def __init__(self, port, startup, first_reply):
        super().__init__("server", _listening(port), startup, "server")
        self.first_reply, self.next_answer, self.logins = first_reply, None, []
        self.identity = IdentityAsserter(self.files["key"], self.files["cert"])
        signature = self.identity.sign("serverserver", return_str=True)
        add_authentication_headers(self.login, "server", "server", signature)
        set_add_auth_headers_filters(self.cell, "server", "server", signature)
        self.cell.register_request_cb(channel="task", topic="challenge", cb=self._challenge)
        self.cell.register_request_cb(channel="task", topic="register", cb=self._register)
        self.cell.register_request_cb(channel="task", topic="*", cb=lambda _: make_reply("ok"))
        self.cell.register_request_cb(channel="hci_channel", topic="*", cb=self._command)
        self.cell.start()

    def logged_in(self):
        return [name for name in self.connected() if self.logins.count(name) > 1]

    def answer_next_order_with(self, payload):
        self.next_answer = payload

    def _challenge(self, request):
        identity = self.identity
        signature = identity.sign_common_name(request.get_header("nonce"))
        proof = {"nonce": "n", "cn": identity.cn, "cert": identity.cert_data}
        return make_reply("ok", body=Shareable(proof | {"signature": signature}))

    def _register(self, request):
        origin = request.get_header(Header.ORIGIN)
        self.logins.append(origin)
        if self.logins.count(origin) == 1:
            reply = {Header.MSG_TYPE: "reply", Header.REQ_ID: request.get_header(Header.REQ_ID)}
            self.frame(origin, ("task", "register"), self.first_reply, reply)
            time.sleep(0.3)
            return make_reply("ok", body={})  # With no token, a client sends its login again.
        signature = self.identity.sign(request.get_header("client_name") + "t", return_str=True)
        return make_reply("ok", body={"__token__": "t", "__token_signature__": signature})

    def _command(self, request):
        answer = Connection()
        if "_cert_login" in request.payload:
            answer.append_string("OK")
            answer.append_token("t")
        elif "_commands" in request.payload:
            # The last column but one asks the operator to run the command as an upload.
            row = ["federation", "evenhand", "", "", "", file_transfer_defs.PUSH_FOLDER_FQN, "yes"]
            answer.append_table([""] * len(row)).add_row(row)
        elif self.next_answer:
            payload, self.next_answer = self.next_answer, None
            return Message({StreamHeaderKey.PAYLOAD_ENCODING: "fobs"}, payload)
        else:
            answer.append_dict({"obeyed": True})
        return Message(payload=answer.close())


class Impostor(_Peer):
    """Listens with a site's certificate. FLARE lets any certificate take an operator's name."""

    def __init__(self, port, startup):
        super().__init__("server", _listening(port), startup, "client")
        self.core.endpoint.name = new_admin_client_name()
        self.cell.start()


def _listening(port):
    return f"http://127.0.0.1:{port}?admin_listener=true"


class _Process(BaseManager):
    pass


for _kind in (Site, Coordinator, Impostor):
    _Process.register(_kind.__name__, _kind)


@contextmanager
def running(kind, *arguments):
    """A stand-in for the peer, whose methods are called in its process."""
    with _Process(ctx=multiprocessing.get_context("spawn")) as process:
        yield getattr(process, kind.__name__)(*arguments)
