"""What a site signs with its certificate's key, so that whoever passes it on cannot alter it."""

import json
from base64 import b64decode, b64encode
from datetime import UTC, datetime
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.padding import MGF1, PSS
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
from cryptography.hazmat.primitives.hashes import SHA256

from evenhand.deploy import wire
from evenhand.deploy.kits import credentials
from evenhand.deploy.kits.kit import Kit, address_of

Statement = dict[str, object]  # JSON

_PADDING = PSS(MGF1(SHA256()), PSS.DIGEST_LENGTH)
# The same key signs FLARE's logins, whose text starts with a name. No name holds a NUL.
_PREFIX = b"\0evenhand\0"


class Signed(NamedTuple):
    signature: str  # in base64
    certificate: str  # in PEM


class NotGenuine(ValueError):
    """The message completes "it ...", of what was signed."""


def about_masking_key(run: wire.OpenRun, site: str, key: bytes) -> Statement:
    """It names the run's settings too, so sites that are told different ones take no sum."""
    return {
        "is": "masking key",
        "site": site,
        "key": key.hex(),
        "identity": run.identity,
        "cohort": run.cohort,
        "label": run.label,
        "plan": run.plan,
        "terms": run.terms,
    }


def sign(kit: Kit, statement: Statement) -> Signed:
    signature = credentials.read_key(kit.key_file).sign(_as_bytes(statement), _PADDING, SHA256())
    return Signed(b64encode(signature).decode(), kit.certificate_file.read_text(encoding="ascii"))


def verify(root: x509.Certificate, site: str, statement: Statement, signed: Signed) -> None:
    """Raises `NotGenuine` unless the site signed it, with a current certificate under `root`."""
    try:
        certificate = x509.load_pem_x509_certificate(signed.certificate.encode())
        key, signature = certificate.public_key(), b64decode(signed.signature)
    except (ValueError, UnsupportedAlgorithm):
        raise NotGenuine("has no readable signature and certificate") from None
    if not (credentials.is_issued_by(root, certificate) and isinstance(key, RSAPublicKey)):
        raise NotGenuine("has a certificate that is not from this federation's authority")
    if credentials.name_in(certificate) != address_of(site):
        raise NotGenuine("has another participant's certificate")
    if not certificate.not_valid_before_utc <= datetime.now(UTC) <= certificate.not_valid_after_utc:
        raise NotGenuine("has a certificate that is out of date")
    try:
        key.verify(signature, _as_bytes(statement), _PADDING, SHA256())
    except InvalidSignature:
        raise NotGenuine("does not match its signature") from None


def _as_bytes(statement: Statement) -> bytes:
    return _PREFIX + json.dumps(statement, sort_keys=True).encode()
