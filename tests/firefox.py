"""Headless Firefox, driven over Marionette, the protocol that it has built in, on loopback."""

import base64
import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

import pytest

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
needs_firefox = pytest.mark.skipif(FIREFOX is None, reason="Firefox is not on PATH")

_PATIENCE = 240
# No name is looked up, and no service of the browser's own runs.
_PREFERENCES = {
    "marionette.port": 0,
    "security.fileuri.strict_origin_policy": False,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "app.normandy.enabled": False,
    "browser.newtabpage.enabled": False,
    "browser.region.network.url": "",
    "browser.safebrowsing.update.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.usage.uploadEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    "extensions.systemAddon.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
}


class Firefox:
    def __init__(self, stream):
        self._stream = stream
        self._receive()  # its greeting
        self.ask("NewSession")

    def ask(self, command, **arguments):
        message = json.dumps([0, 0, f"WebDriver:{command}", arguments]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, reply = self._receive()
        assert error is None, error
        return reply.get("value")

    def text_of(self, page, selector):
        self.ask("Navigate", url=page.as_uri())
        script = "return document.querySelector(arguments[0]).textContent"
        return self.ask("ExecuteScript", script=script, args=[selector])

    def print(self, page, pdf):
        self.ask("Navigate", url=page.as_uri())
        a4 = {"width": 21.0, "height": 29.7}
        pdf.write_bytes(base64.b64decode(self.ask("Print", page=a4, shrinkToFit=False)))

    def _receive(self):
        length = b""
        while (digit := self._stream.read(1)) not in (b":", b""):
            length += digit
        return json.loads(self._stream.read(int(length)))


@contextmanager
def firefox(profile):
    """A browser with a fresh profile in that empty folder."""
    lines = [f'user_pref("{name}", {json.dumps(value)});' for name, value in _PREFERENCES.items()]
    (profile / "user.js").write_text("\n".join(lines))
    command = [FIREFOX, "--headless", "--marionette", "--no-remote", "--profile", profile]
    # Without the second, a released Firefox ignores `services.settings.server`.
    environment = os.environ | {"HOME": str(profile), "MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=environment, **quiet) as process:
        try:
            address = ("127.0.0.1", _port(profile / "MarionetteActivePort", process))
            with (
                socket.create_connection(address, _PATIENCE) as link,
                link.makefile("rwb") as stream,
            ):
                yield Firefox(stream)
        finally:
            process.terminate()


def _port(file, process):
    deadline = time.monotonic() + _PATIENCE
    while not (file.exists() and file.read_text()):
        assert process.poll() is None and time.monotonic() < deadline, "Firefox did not start"
        time.sleep(0.05)
    return int(file.read_text())
