"""Provisioning, and a site's own check. Nothing here connects."""

import json
import shutil
from datetime import datetime, timedelta

import pytest
from cryptography import x509

from evenhand.deploy.kits import kit as kits_module
from evenhand.deploy.kits.hosts import listening_address
from evenhand.deploy.kits.kit import address_of
from evenhand.deploy.loopback.cluster import free_port
from tests.deploy.harness import edit
from tests.support import cli, people, refusal

FEDERATION = """\
label = "y"
sensitive = ["sex"]
fairness = { demographic_parity = 0.05 }

[sites.east]
[sites."../west"]
fairness = { equalized_odds = 0.03 }
"""


def provisioning(folder, text=FEDERATION, host="127.0.0.1"):
    (folder / "federation.toml").write_text(text)
    options = ["--out", folder / "kits", "--host", host, "--port", free_port()]
    return "deploy", "provision", folder / "federation.toml", *options


@pytest.fixture(scope="module")
def provisioned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("provisioned")
    assert cli(*provisioning(folder)).returncode == 0
    people().write_csv(folder / "kits" / "site-east" / "data.csv")
    return folder / "kits"


@pytest.fixture
def kits(provisioned, tmp_path):
    return shutil.copytree(provisioned, tmp_path / "moved")


def test_kits_are_private_and_hardened(provisioned):
    names = {"authority", "coordinator", "operator", "site-east", address_of("../west")}
    assert {kit.name for kit in provisioned.iterdir()} == names
    assert {kit.stat().st_mode & 0o777 for kit in provisioned.iterdir()} == {0o700}
    assert [path.parent.name for path in provisioned.rglob("rootCA.key")] == ["authority"]
    assert not list(provisioned.rglob("*.sh"))
    for kit in ("coordinator", "site-east"):
        local = provisioned / kit / "local"
        resources = json.loads((local / "resources.json").read_text())
        assert resources["components"] == [] and "/tmp" not in json.dumps(resources)
        assert all(name.startswith("evenhand.") for name in resources["class_allow_list"])
        (rights,) = json.loads((local / "authorization.json").read_text())["permissions"].values()
        assert rights["byoc"] == rights["shell_commands"] == rights["submit_job"] == "none"
    assert resources["allow_log_streaming"] is False


def test_a_site_s_own_keys_are_in_its_kit_alone(provisioned):
    files = provisioned.rglob("*.toml")
    holders = [path.parent.name for path in files if "equalized_odds" in path.read_text()]
    assert holders == [address_of("../west")]
    assert "demographic_parity" not in (provisioned / "operator" / "federation.toml").read_text()


def test_a_site_checks_itself_in_a_kit_that_was_moved(kits):
    said = cli("deploy", "check", kits / "site-east").stdout
    assert "east is ready: 480 training rows" in said and "demographic_parity = 0.05" in said


@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        ("federation.toml", "data.csv", "gone.csv", "gone.csv"),
        ("federation.toml", '"sex"', '"sx"', "'sex'"),
        ("federation.toml", "sites.east", "sites.north", "for 'east'"),
        ("federation.toml", "demographic_parity", "predictive_parity", "thresholds"),
        ("consent.toml", "share = []", 'share = ["acuracy"]', "accuracy"),
        ("kit.json", '"format": 1', '"format": 2', "newer Evenhand"),
    ],
)
def test_a_site_s_mistake_is_found_before_it_connects(file, old, new, words, kits):
    edit(kits / "site-east" / file, old, new)
    assert words in refusal("deploy", "check", kits / "site-east")


def test_a_dropped_column_that_the_site_lacks_is_a_warning(kits):
    edit(kits / "site-east" / "federation.toml", "label =", 'drop = ["colur"]\nlabel =')
    checked = cli("deploy", "check", kits / "site-east")
    assert checked.returncode == 0 and "'colour'" in checked.stderr


def test_another_participant_s_certificate_is_an_error(kits):
    other = kits / address_of("../west") / "startup"
    shutil.copytree(other, kits / "site-east" / "startup", dirs_exist_ok=True)
    assert "another participant" in refusal("deploy", "check", kits / "site-east")


@pytest.mark.parametrize(("days", "status", "words"), [(340, 0, "expires"), (361, 2, "expired")])
def test_a_certificate_s_end_is_announced(days, status, words, kits, monkeypatch):
    class Later(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + timedelta(days=days)

    monkeypatch.setattr(kits_module, "datetime", Later)
    checked = cli("deploy", "check", kits / "site-east")
    assert checked.returncode == status and f"certificate {words} on" in checked.stderr


def test_renewal_reaches_kits_that_have_been_handed_out(kits):
    root = (kits / "site-east" / "startup" / "rootCA.pem").read_bytes()
    shutil.rmtree(kits / "site-east")
    assert cli("deploy", "renew", kits).returncode == 0
    assert (kits / "site-east" / "startup" / "rootCA.pem").read_bytes() == root


def test_a_command_s_mistakes_are_named(kits):
    operator = kits / "operator"
    assert "is not a kit" in refusal("deploy", "check", kits)
    assert "is the operator's kit" in refusal("deploy", "check", operator)
    assert "already has a site" in refusal("deploy", "add-site", kits, "--site", "East ")
    assert "is blank" in refusal("deploy", "add-site", kits, "--site", " ")
    assert "not UTF-8" in refusal("deploy", "add-site", kits, "--site", "caf\udce9")
    assert "track =" in refusal("deploy", "train", operator, "--method", "fairfed")
    assert "'east'" in refusal("deploy", "train", operator, "--without", "eest")
    assert "cannot be named" in refusal("deploy", "train", operator, "--run", "../x")
    assert "Leave them out" in refusal("deploy", "train", operator, "--resume", "--seed", "1")
    assert "does not answer" in refusal("deploy", "train", operator)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"host": "host:8002"}, "it holds ':'"),
        ({"host": "host\n"}, "it holds '\\n'"),
        ({"host": "bücher.example"}, "it holds 'ü'"),
        ({"host": "host.example."}, "each part between dots"),
        ({"host": ""}, "each part between dots"),
        ({"host": "h" * 74}, "74 characters with no dot"),
        ({"host": "host." * 50 + "test"}, "254 characters"),
        ({"host": "127.0.0.256"}, "no IPv4 address"),
        ({"host": "site-east"}, "same name in their certificates"),
        ({"text": 'label = "y"\ndata = "all.csv"\nsite_column = "s"'}, "[sites.NAME]"),
        ({"text": 'label = "y"\n' + "".join(f"[sites.s{n}]\n" for n in range(101))}, "limit"),
    ],
)
def test_provisioning_that_is_refused_leaves_nothing(change, words, tmp_path):
    assert words in refusal(*provisioning(tmp_path, **change))
    assert not (tmp_path / "kits").exists()


@pytest.mark.parametrize("host", ["host." * 12 + "tests", "h" * 63 + ".test", "host." * 50 + "org"])
def test_a_host_too_long_for_a_certificate_s_name_gets_kits(host, tmp_path):
    assert cli(*provisioning(tmp_path, host=host)).returncode == 0
    kits = tmp_path / "kits"
    assert cli("deploy", "renew", kits).returncode == 0

    certificate = (kits / "coordinator/startup/server.crt").read_bytes()
    name = x509.load_pem_x509_certificate(certificate).subject.rfc4514_string()
    (server,) = json.loads((kits / "site-east/startup/fed_client.json").read_text())["servers"]
    operator = json.loads((kits / "operator/startup/fed_admin.json").read_text())["admin"]
    assert server["service"]["target"].split(":")[0] == operator["host"] == host
    assert server["identity"] == operator["server_identity"]
    assert f"CN={server['identity']}" in name.split(",")


@pytest.mark.parametrize(
    ("host", "address"),
    [("LocalHost", "127.0.0.1"), ("127.0.0.2", "127.0.0.2"), ("127.example", ""), ("h.test", "")],
)
def test_the_port_is_checked_where_the_coordinator_will_listen(host, address):
    assert listening_address(host) == address


@pytest.mark.parametrize("name", ["long" * 75, "東京", "-", "server", "two\nlines"])
def test_a_site_of_any_name_gets_a_kit(name, kits):
    assert cli("deploy", "add-site", kits, "--site", name).returncode == 0
    shutil.copy(kits / "site-east" / "data.csv", kits / address_of(name))
    assert cli("deploy", "check", kits / address_of(name)).returncode == 0


def test_kits_are_never_overwritten(provisioned):
    assert "already exists" in refusal(*provisioning(provisioned.parent))
