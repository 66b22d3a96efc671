"""Makes keys and certificates in the form that FLARE expects, with FLARE's own functions."""

from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey, RSAPublicKey
from nvflare.lighter.impl.cert import DEFAULT_CERT_VALID_DAYS, MAX_CN_LENGTH
from nvflare.lighter.utils import Identity, generate_cert, generate_keys

from evenhand.deploy.flare import OPERATOR, ORGANISATION
from evenhand.deploy.kits import credentials
from evenhand.deploy.kits.kit import Kit
from evenhand.errors import EvenhandError

OPERATOR_ROLE = "project_admin"
# Long, since a new root means new kits for everyone. Other certificates are renewed under it.
_ROOT_DAYS = 3650
_ROOT = Identity("evenhand")


def new_key() -> RSAPrivateKey:
    key: RSAPrivateKey = generate_keys()[0]
    return key


def make_root(authority: Kit) -> None:
    key = new_key()
    root = generate_cert(_ROOT, _ROOT, key, key.public_key(), _ROOT_DAYS, ca=True)
    credentials.write_key(authority.key_file, key)
    credentials.write_certificate(authority.root_file, root)


def usual_name(kit: Kit) -> str:
    """The name in the kit's certificate. An operator may ask for one in their own."""
    if kit.role == "coordinator":
        return kit.host if len(kit.host) <= MAX_CN_LENGTH else "coordinator.evenhand.invalid"
    return OPERATOR if kit.role == "operator" else kit.address


def issue(authority: Kit, kit: Kit, name: str, key: RSAPublicKey) -> x509.Certificate:
    """A certificate for the holder of `key`, with the rights of the kit's role."""
    now = datetime.now(UTC)
    root_expiry = credentials.read_certificate(authority.root_file).not_valid_after_utc
    if root_expiry <= now:
        raise EvenhandError(
            f"{authority.root_file} expired on {root_expiry:%Y-%m-%d}. Provision a new federation."
        )
    certificate: x509.Certificate = generate_cert(
        Identity(name, ORGANISATION, OPERATOR_ROLE if kit.role == "operator" else None),
        _ROOT,
        credentials.read_key(authority.key_file),
        key,
        server_default_host=kit.host if kit.role == "coordinator" else None,
        not_valid_before=now,
        not_valid_after=min(root_expiry, now + timedelta(days=DEFAULT_CERT_VALID_DAYS)),
    )
    return certificate
