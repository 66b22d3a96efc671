"""Keys that are made where they are used. `test_processes.py` connects with such keys."""

import shutil

import pytest

from evenhand.deploy.kits.credentials import name_in, read_certificate, read_key
from evenhand.deploy.kits.kit import open_kit
from tests.deploy.harness import make_own_key, requested
from tests.deploy.test_kits import provisioning
from tests.support import cli, people, refusal


@pytest.fixture(scope="module")
def provisioned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own-keys")
    assert cli(*provisioning(folder), "--own-keys").returncode == 0
    return folder / "kits"


@pytest.fixture(scope="module")
def with_keys(tmp_path_factory):
    """Another federation, whose authority made every key."""
    folder = tmp_path_factory.mktemp("made-keys")
    assert cli(*provisioning(folder)).returncode == 0
    return folder / "kits"


@pytest.fixture
def kits(provisioned, tmp_path):
    return shutil.copytree(provisioned, tmp_path / "kits")


@pytest.fixture
def east(kits, tmp_path):
    """Handed out: the authority keeps a copy that the site never touches."""
    folder = shutil.copytree(kits / "site-east", tmp_path / "east")
    people().write_csv(folder / "data.csv")
    return open_kit(folder, "site")


def private_keys(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return sorted(str(path.relative_to(folder)) for path in files if "PRIVATE" in path.read_text())


def test_a_site_s_key_is_made_at_the_site_and_is_nowhere_else(kits, east):
    assert "deploy request" in refusal("deploy", "check", east.folder)
    make_own_key(kits, east)

    assert "east is ready" in cli("deploy", "check", east.folder).stdout
    assert private_keys(east.folder) == ["startup/client.key"]
    assert east.key_file.stat().st_mode & 0o777 == 0o600
    assert cli("deploy", "add-site", kits, "--site", "new").returncode == 0
    assert "site-new makes its own key" in cli("deploy", "renew", kits).stdout
    assert private_keys(kits) == ["authority/rootCA.key"]


def test_a_renewal_keeps_the_old_key_until_the_new_one_is_installed(kits, east):
    make_own_key(kits, east)
    old_key = east.key_file.read_bytes()
    old_certificate = shutil.copy(east.certificate_file, east.folder / "old.crt")
    assert requested(east) == requested(east)
    assert "last requested" in refusal("deploy", "install", east.folder, old_certificate)
    assert east.key_file.read_bytes() == old_key

    certificate = make_own_key(kits, east)
    assert cli("deploy", "install", east.folder, certificate).returncode == 0
    assert east.key_file.read_bytes() != old_key
    assert read_key(east.key_file).public_key() == read_certificate(certificate).public_key()


def test_renew_leaves_alone_a_site_that_has_come_to_make_its_own_key(with_keys, tmp_path):
    kits = shutil.copytree(with_keys, tmp_path / "kits")
    east, operator = open_kit(kits / "site-east", "site"), open_kit(kits / "operator", "operator")
    make_own_key(kits, east)
    before = east.key_file.read_bytes(), operator.key_file.read_bytes()

    assert cli("deploy", "renew", kits).returncode == 0
    assert east.key_file.read_bytes() == before[0] and operator.key_file.read_bytes() != before[1]
    assert cli("deploy", "add-site", kits, "--site", "new", "--own-keys").returncode == 0
    assert private_keys(kits / "site-new") == []


def test_a_request_or_a_kit_that_was_swapped_is_not_certified(kits, east, with_keys):
    file, *told = requested(east)
    impostor_s_file, *_ = requested(open_kit(kits / "site-east", "site"))
    assert "that fingerprint" in refusal("deploy", "certify", kits, impostor_s_file, *told)

    shutil.copy(with_keys / "authority" / "rootCA.pem", east.root_file)
    assert "that fingerprint" in refusal("deploy", "certify", kits, *requested(east))
    assert not list(kits.parent.rglob("*.crt"))

    assert cli("deploy", "certify", kits, file, *told).returncode == 0
    assert "not from the authority" in refusal(
        "deploy", "install", east.folder, file.with_suffix(".crt")
    )


@pytest.mark.parametrize(
    ("holder", "words"),
    [
        ("operator", "asks for the name 'site-east'"),
        ("eve@example.org", "asks for the name 'site-east'"),
        ("east", "'site-east'"),
    ],
)
def test_a_request_is_certified_for_its_own_holder_alone(holder, words, kits, east):
    file, _, _, *fingerprint = requested(east)
    assert words in refusal("deploy", "certify", kits, file, "--for", holder, *fingerprint)


def test_a_wrong_file_or_name_is_explained(kits, east):
    file, *told = requested(east)
    assert "not a sound request" in refusal("deploy", "certify", kits, east.root_file, *told)
    assert "not a certificate" in refusal("deploy", "install", east.folder, file)
    assert "gone.crt" in refusal("deploy", "install", east.folder, "gone.crt")
    assert "for an operator" in refusal("deploy", "request", east.folder, "--name", "a@b.org")
    assert "mail address" in refusal("deploy", "request", kits / "operator", "--name", "../ann")


def test_an_operator_gets_a_certificate_in_their_own_name(kits):
    operator = open_kit(kits / "operator", "operator")
    make_own_key(kits, operator, "--name", "ann@example.org")
    assert name_in(read_certificate(operator.certificate_file)) == "ann@example.org"
