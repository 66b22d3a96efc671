"""A site deals its shares only to keys that the other sites have signed for this run."""

from dataclasses import replace
from datetime import datetime, timedelta

import pytest

from evenhand.deploy import signatures, wire
from evenhand.deploy.key_arrays import as_array
from evenhand.deploy.kits.provisioning import provision
from evenhand.privacy.secure_sum import Masker
from evenhand.protocol.messages import decode, encode
from tests.deploy.harness import SITES, Wired

REFUSED = wire.Refusal("signature")


@pytest.fixture(scope="module")
def wired(tmp_path_factory):
    return Wired(tmp_path_factory.mktemp("signed"))


@pytest.fixture(scope="module")
def run(wired):
    plan = wired.federation.plan().model_dump(mode="json")
    return wire.OpenRun("run", "identity", wire.own_version(), "y", plan, list(SITES))


def ask(wired, site, request):
    return decode(wired.sites[site].answer(encode(request)))


@pytest.fixture(scope="module")
def opened(wired, run):
    return {site: ask(wired, site, run) for site in SITES}


def east_s_dealing(wired, opened, **wests):
    """With changes to what `west` sent."""
    sent = [*(opened | {"west": replace(opened["west"], **wests)}).values()]
    keys = as_array(b"".join(each.key.tobytes() for each in sent)).reshape(len(sent), -1)
    signed = [each.signature for each in sent], [each.certificate for each in sent]
    return ask(wired, "east", wire.DealShares(list(SITES), keys, *signed))


def signed_key(kit, run):
    key = Masker("west", SITES).public_key
    signed = signatures.sign(kit, signatures.about_masking_key(run, "west", key))
    return {"key": as_array(key), **signed._asdict()}


def test_a_key_is_taken_only_under_its_own_site_s_certificate(wired, opened, run, tmp_path):
    genuine = signed_key(wired.site_kits["west"], run)
    assert isinstance(east_s_dealing(wired, opened, **genuine), wire.DealtShares)

    assert east_s_dealing(wired, opened, key=genuine["key"]) == REFUSED
    assert east_s_dealing(wired, opened, signature="", certificate="") == REFUSED
    *_, another_federation_s_west = provision(wired.federation, tmp_path / "kits", "127.0.0.1", 1)
    for kit in (wired.coordinator_kit, wired.site_kits["north"], another_federation_s_west):
        assert east_s_dealing(wired, opened, **signed_key(kit, run)) == REFUSED


@pytest.mark.parametrize(
    "other",
    [{"identity": "other"}, {"cohort": ["west"]}, {"plan": {}}, {"terms": {"drop": ["age"]}}],
    ids=lambda other: next(iter(other)),
)
def test_a_key_that_was_signed_for_another_run_is_refused(other, wired, opened, run):
    for_other_run = signed_key(wired.site_kits["west"], replace(run, **other))
    assert east_s_dealing(wired, opened, **for_other_run) == REFUSED


def test_an_expired_certificate_vouches_for_no_key(wired, opened, monkeypatch):
    class Later(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + timedelta(days=361)

    monkeypatch.setattr(signatures, "datetime", Later)
    assert east_s_dealing(wired, opened) == REFUSED


def test_a_coordinator_that_swaps_a_key_gets_no_share_and_no_contribution(tmp_path):
    wired, own_key = Wired(tmp_path), as_array(Masker("west", SITES).public_key)

    def swap(call):
        if not isinstance(call.request, wire.DealShares):
            return call.deliver()
        keys = call.request.keys.copy()
        keys[-1] = own_key
        return wired.sites[call.site].answer(encode(replace(call.request, keys=keys)))

    wired.fault = swap
    assert f"'east' {wire.REFUSALS['signature']}" in wired.train()["error"]
    assert not any(isinstance(call.request, wire.MaskTerm) for call in wired.calls)


def test_a_site_whose_own_signature_is_wrong_is_the_one_that_is_named(tmp_path):
    wired = Wired(tmp_path)
    wired.site_kits["west"].key_file.write_bytes(wired.site_kits["east"].key_file.read_bytes())
    error = wired.train()["error"]
    assert error.endswith(
        "site 'west' sent a key for secure sums that does not match its signature."
    )
