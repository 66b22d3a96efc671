"""Deployments for tests: in this process with no network, or as real processes on loopback."""

import json
import re
import secrets
import time
from dataclasses import dataclass, field
from functools import cache
from itertools import count
from unittest import mock

from evenhand.config import load_federation
from evenhand.deploy import wire
from evenhand.deploy.coordinator.responder import Coordinator
from evenhand.deploy.flare import certificates
from evenhand.deploy.flare.certificates import new_key
from evenhand.deploy.kits.kit import Kit, address_of, open_kit
from evenhand.deploy.kits.provisioning import provision
from evenhand.deploy.site.ledger import LEDGER
from evenhand.deploy.site.responder import Site
from evenhand.protocol.messages import Message, decode, encode
from evenhand.store.folder import MODELS, REPORT, RESULTS
from tests.support import cli, people, write_federation

SITES = ("east", "north", "south", "west")
ROUNDS = 5
PATIENCE = 200.0  # Only a hang takes this long, even on a busy machine.


def federation_file(folder, names=SITES, tables=None, **keys):
    """Sites of one size, so that a process compiles their steps once."""
    tables = tables or {name: people(400, seed) for seed, name in enumerate(names)}
    return write_federation(folder, tables, **{"training": {"rounds": ROUNDS}} | keys)


def until(condition):
    deadline, pause = time.monotonic() + PATIENCE, 0.01
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(pause := min(1.2 * pause, 0.1))
    return value


def ledger(kit):
    path = kit.folder / LEDGER
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [json.loads(line) for line in lines]


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def share(kit, *items):
    path = kit.folder / "consent.toml"
    path.write_text(re.sub("(?m)^share = .*", f"share = {json.dumps(items)}", path.read_text()))


def requested(kit, *options):
    """The request's file, and the options for `certify` that its holder reads out."""
    told = cli("deploy", "request", kit.folder, *options).stdout.splitlines()[-1].split()
    return kit.folder / f"{told[1]}.csr", *told


def make_own_key(kits, kit, *options):
    """Returns the file of the certificate, which is installed."""
    file, *told = requested(kit, *options)
    assert cli("deploy", "certify", kits, file, *told).returncode == 0
    assert cli("deploy", "install", kit.folder, file.with_suffix(".crt")).returncode == 0
    return file.with_suffix(".crt")


class Crash(Exception):
    """Raised by a fault, it ends the coordinator's work between any two messages."""


@dataclass(eq=False)
class Call:
    """One message to a site. A fault may drop it, or drop or change its reply."""

    site: str
    request: Message
    deliver: object
    sent: list = field(default_factory=list)

    @property
    def carried(self):
        """The name of the method's request inside, if there is one."""
        inner = getattr(self.request, "request", None)
        return inner is not None and type(decode(inner.tobytes())).__name__

    def is_(self, kind, round_):
        return isinstance(self.request, kind) and self.request.rounds_done == round_


@cache
def _nth_key(position):
    """Making keys is slow, so every `Wired` has the same. `provision` makes a stranger's."""
    return new_key()


class Wired:
    """A coordinator and its sites, joined by function calls. `fault` stands in for the network."""

    def __init__(self, folder, file=None, **keys):
        self.file = file or federation_file(folder / "data", **keys)
        self.federation = load_federation(self.file)
        self.kits = folder / "kits"
        with mock.patch.object(certificates, "new_key", map(_nth_key, count()).__next__):
            self.connect(*provision(self.federation, self.kits, "127.0.0.1", 1))

    @classmethod
    def of_kits(cls, folder):
        wired = cls.__new__(cls)
        wired.kits = folder
        wired.federation = load_federation(folder / "operator/federation.toml", needs_data=False)
        wired.connect(
            open_kit(folder / "coordinator", "coordinator"),
            open_kit(folder / "operator", "operator"),
            *(open_kit(kit, "site") for kit in sorted(folder.glob("site-*"))),
        )
        return wired

    def connect(self, coordinator, operator, *kits):
        self.coordinator_kit, self.operator_kit = coordinator, operator
        self.site_kits: dict[str, Kit] = {}
        self.sites: dict[str, Site] = {}
        for kit in kits:
            self.start(kit)
        self.bars: set[str] = set()
        self.calls: list[Call] = []
        self.fault = lambda call: call.deliver()
        self.restart_coordinator()

    def start(self, kit):
        self.site_kits[kit.site] = kit
        self.sites[kit.site] = Site(kit, on_quit=lambda: None)

    def restart_coordinator(self):
        self.coordinator = Coordinator(self.coordinator_kit, self, on_quit=lambda: None)
        self.coordinator.resume_interrupted()

    def send(self, site, payload, timeout):
        def deliver():
            call.sent.append(self.sites[site].answer(payload))
            return decode(call.sent[-1])

        if site not in self.sites or address_of(site) in self.bars:
            return None
        call = Call(site, decode(payload), deliver)
        self.calls.append(call)
        reply = self.fault(call)
        return encode(reply) if isinstance(reply, Message) else reply

    def connected(self):
        return set(map(address_of, self.sites)) - self.bars

    def barred(self):
        return self.bars

    def bar(self, address):
        self.bars.add(address)

    def order(self, do, **arguments):
        return self.coordinator.obey(
            {"version": wire.own_version(), "do": do, "with": arguments}, "ann"
        )

    def begin(
        self, method=None, *, run=None, sites=None, quorum=None, timeout=5, wait=PATIENCE, **more
    ):
        answer = self.order(
            "train",
            run=run,
            label=self.federation.label,
            plan=self.federation.plan(method).model_dump(mode="json"),
            sites=list(sites or self.federation.sites),
            quorum=quorum,
            timeout=timeout,
            wait=wait,
            **more,
        )
        assert "error" not in answer, answer
        return answer["run"]

    def invite(self, site, **of_plan):
        """The site's answer to a new run, with these keys in its plan. None removes one."""
        plan = self.federation.plan().model_dump(mode="json") | of_plan
        plan = {key: value for key, value in plan.items() if value is not None}
        name = secrets.token_hex(4)
        run = wire.OpenRun(name, name, wire.own_version(), "y", plan, list(self.federation.sites))
        return decode(self.sites[site].answer(encode(run)))

    def report(self, run):
        until(lambda: not self.order("progress", run=run)["busy"])
        return self.order("progress", run=run)["run"]

    def train(self, method=None, **options):
        return self.report(self.begin(method, **options))

    def resume(self, run, timeout=5):
        self.order("resume", run=run, quorum=None, timeout=timeout, wait=PATIENCE)
        return self.report(run)

    def models(self, run):
        return {
            site: (kit.runs / run / MODELS).read_bytes() for site, kit in self.site_kits.items()
        }

    def absences(self, run):
        """By site, what its own results say of rounds that it missed."""
        said = {}
        for site, kit in self.site_kits.items():
            results = json.loads((kit.runs / run / RESULTS).read_text())
            for warning in results["sites"][site]["warnings"]:
                if found := re.search(r"site missed (rounds? [-\d, ]+ of \d+)", warning):
                    assert found[0] in (kit.runs / run / REPORT).read_text()
                    said[site] = found[1]
        return said

    def replies(self, site):
        return [decode(sent) for call in self.calls if call.site == site for sent in call.sent]
