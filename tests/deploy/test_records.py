"""A site's ledger, and the coordinator's record of orders."""

import hashlib
import json
import shutil

import pytest

from evenhand.deploy import wire
from evenhand.deploy.coordinator import order_record
from evenhand.deploy.coordinator.order_record import ORDERS
from evenhand.deploy.site.ledger import LEDGER, record_reply, verified_chain
from evenhand.errors import EvenhandError
from evenhand.protocol.messages import Done
from tests.deploy.harness import Wired, ledger
from tests.support import cli, refusal


@pytest.fixture(scope="module")
def wired(tmp_path_factory):
    wired = Wired(tmp_path_factory.mktemp("records"), method="fedavg", training={"rounds": 1})
    assert wired.train()["state"] == "finished"
    return wired


@pytest.fixture
def east(wired, tmp_path):
    return shutil.copytree(wired.site_kits["east"].folder, tmp_path / "east")


def test_the_ledger_names_the_method_and_hashes_what_was_sent(wired, east):
    sent = [one for call in wired.calls if call.site == "east" for one in call.sent]
    entries = ledger(wired.site_kits["east"])
    assert [entry["sha256"] for entry in entries] == [hashlib.sha256(s).hexdigest() for s in sent]
    assert {entry["method"] for entry in entries if "run" in entry} == {"fedavg"}
    last_line = (east / LEDGER).read_bytes().splitlines()[-1]
    assert hashlib.sha256(last_line).hexdigest() in cli("deploy", "check", east).stdout


@pytest.mark.parametrize(
    "tampered",
    [
        lambda lines: lines[1:],
        lambda lines: lines[:3] + lines[4:],
        lambda lines: [*lines[:3], lines[3].replace(b'"bytes": ', b'"bytes": 1'), *lines[4:]],
        lambda lines: [*lines[:3], lines[3][:50] + b"\n", *lines[4:]],
        lambda lines: [*lines, b'{"type": "Done"}\n'],
    ],
    ids=["first removed", "removed", "changed", "passed off as torn", "put in"],
)
def test_check_finds_a_line_that_was_tampered_with(tampered, east):
    lines = (east / LEDGER).read_bytes().splitlines(keepends=True)
    (east / LEDGER).write_bytes(b"".join(tampered(lines)))
    assert "does not follow from the line before" in refusal("deploy", "check", east)


@pytest.mark.parametrize(("lost_bytes", "torn"), [(1, []), (40, [3, 4])])
def test_an_old_ledger_goes_on_and_so_does_one_that_crashes_have_torn(lost_bytes, torn, tmp_path):
    path = tmp_path / LEDGER
    path.write_text('{"type": "Introduction"}\n{"type": "Done"}\n')
    for _ in range(2):
        record_reply(path, Done(), b"")
        path.write_bytes(path.read_bytes()[:-lost_bytes])
        verified_chain(path)
    record_reply(path, Done(), b"")
    assert verified_chain(path)[:3] == (5 - len(torn), 2, torn)

    path.write_bytes(path.read_bytes().replace(b'{"type": "Done"}', b'{"type": "Lacked"}'))
    with pytest.raises(EvenhandError, match="does not follow"):
        verified_chain(path)


def test_a_site_with_no_consent_file_fails_its_check_and_takes_part_in_nothing(tmp_path):
    wired = Wired(tmp_path)
    east = wired.site_kits["east"].folder
    (east / "consent.toml").write_text("")
    assert "missing or empty" in refusal("deploy", "check", east)
    (east / "consent.toml").unlink()
    assert "consent.toml is missing" in refusal("deploy", "check", east)
    assert f"'east' {wire.REFUSALS['settings']}" in wired.train()["error"]


def test_the_record_has_each_order_and_its_outcome_and_is_rotated(wired, monkeypatch):
    folder = wired.coordinator_kit.folder
    wired.order("status", sites=[])
    wired.order("resume", run="unknown", quorum=None, timeout=5, wait=5)
    entries = [json.loads(line) for line in (folder / ORDERS).read_text().splitlines()]
    assert [[entry.get(key) for key in ("by", "order", "run", "outcome")] for entry in entries] == [
        ["ann", "train", "run-1", "accepted"],
        [None, None, "run-1", "finished"],
        ["ann", "resume", "unknown", "refused"],
    ]
    assert entries[0]["with"]["plan"]["method"] == "fedavg" and "no run" in entries[2]["error"]

    monkeypatch.setattr(order_record, "_FILE_BYTES", 1000)
    for _ in range(100):
        wired.order("cancel")
    assert sum(file.stat().st_size for file in folder.glob(f"{ORDERS}*")) <= 6 * 1000
