"""A key that never travels: its holder requests, the authority certifies, the holder installs."""

import hashlib
import re
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from evenhand.config.names import quoted, suggestion
from evenhand.deploy.flare import certificates
from evenhand.deploy.kits import credentials
from evenhand.deploy.kits.authority import kit_beside, note_own_keys, participants
from evenhand.deploy.kits.kit import Kit
from evenhand.errors import EvenhandError
from evenhand.store.files import write_file

# It waits here for its certificate, so the key in use goes on working.
_REQUESTED_KEY = "requested.key"
# Short enough to read out, and too long to find two requests that share one.
_FINGERPRINT_DIGITS = 40
_FEWEST_KEY_BITS = 2048
# FLARE names an operator by a mail address. No site or host has an "@".
_OPERATOR_NAME = re.compile(r"(?=.{1,64}\Z)[A-Za-z0-9._+-]+@[A-Za-z0-9.-]+\.[A-Za-z]{2,}")


class Request(NamedTuple):
    file: Path
    holder: str  # as `certify` takes it
    fingerprint: str


def request(kit: Kit, operator_name: str | None = None) -> Request:
    """Makes a key in the kit, unless one already waits there, and writes a request for it."""
    if operator_name is not None and kit.role != "operator":
        raise EvenhandError(f"--name is for an operator, and {kit.folder} is the {kit.role}'s kit.")
    if operator_name is not None and not _OPERATOR_NAME.fullmatch(operator_name):
        raise EvenhandError(
            f"--name cannot be {quoted(operator_name)}. Give a mail address of up to 64 characters."
        )
    key_file = kit.folder / _REQUESTED_KEY
    if not key_file.exists():
        credentials.write_key(key_file, certificates.new_key())
    key = credentials.read_key(key_file)
    name = operator_name or certificates.usual_name(kit)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    signed = x509.CertificateSigningRequestBuilder().subject_name(subject).sign(key, SHA256())
    holder = operator_name or kit.holder
    file = kit.folder / f"{holder}.csr"
    write_file(file, signed.public_bytes(Encoding.PEM))
    return Request(file, holder, _fingerprint(kit, name, key.public_key()))


def certify(authority: Kit, request_file: Path, holder: str, fingerprint: str) -> Path:
    """Writes a certificate beside the request. `holder` and `fingerprint` came by another way."""
    kit, name = _kit_and_name(authority, holder)
    asked_name, key = _read_request(request_file)
    if asked_name != name:
        raise EvenhandError(
            f"{request_file} asks for the name {quoted(asked_name)}, so it is not the request of "
            f"{quoted(holder)}. Nothing was signed."
        )
    if _digits(fingerprint) != _digits(_fingerprint(authority, name, key)):
        # The right one is not shown, since copying it would skip the comparison.
        raise EvenhandError(
            f"{request_file} does not have that fingerprint. Either it is mistyped, or the request "
            "or the holder's kit was changed on the way. Nothing was signed."
        )
    certificate = certificates.issue(authority, kit, name, key)
    note_own_keys(authority, [kit])
    file = request_file.with_name(f"{holder}.crt")
    credentials.write_certificate(file, certificate)
    return file


def install(kit: Kit, certificate_file: Path) -> None:
    """Puts the requested key to use. After a crash on the way, it can be called again."""
    certificate = credentials.read_certificate(certificate_file)
    if not credentials.is_issued_by(credentials.read_certificate(kit.root_file), certificate):
        raise EvenhandError(f"{certificate_file} is not from the authority that made {kit.folder}.")
    key_file = kit.folder / _REQUESTED_KEY
    if not key_file.exists():
        key_file = kit.key_file
    if not (
        key_file.exists()
        and credentials.read_key(key_file).public_key() == certificate.public_key()
    ):
        raise EvenhandError(
            f"{certificate_file} is for {quoted(credentials.name_in(certificate))}, and not for "
            f"the key that {kit.folder} last requested. Start with `evenhand deploy request`."
        )
    credentials.write_certificate(kit.certificate_file, certificate)
    key_file.replace(kit.key_file)


def _kit_and_name(authority: Kit, holder: str) -> tuple[Kit, str]:
    if _OPERATOR_NAME.fullmatch(holder):
        return kit_beside(authority, "operator"), holder
    kits = {kit.holder: kit for kit in participants(authority)}
    if holder not in kits:
        raise EvenhandError(
            f"{authority.folder} has made no kit for {quoted(holder)}. {suggestion(holder, kits)} "
            "A new site needs `evenhand deploy add-site` first."
        )
    return kits[holder], certificates.usual_name(kits[holder])


def _read_request(path: Path) -> tuple[str, RSAPublicKey]:
    try:
        asked = x509.load_pem_x509_csr(path.read_bytes())
        key = asked.public_key()
        is_signed = asked.is_signature_valid
        if is_signed and isinstance(key, RSAPublicKey) and key.key_size >= _FEWEST_KEY_BITS:
            return credentials.name_in(asked), key
    except (ValueError, UnsupportedAlgorithm):
        pass
    raise EvenhandError(
        f"{path} is not a sound request. Give the .csr file from `evenhand deploy request`."
    )


def _fingerprint(kit: Kit, name: str, key: RSAPublicKey) -> str:
    """It covers the root too, so one comparison also shows that the kit trusts this authority."""
    root = credentials.read_certificate(kit.root_file).fingerprint(SHA256())
    public = key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
    digits = hashlib.sha256(root + public + name.encode()).hexdigest()[:_FINGERPRINT_DIGITS]
    return "-".join(re.findall("....", digits))


def _digits(fingerprint: str) -> str:
    return re.sub(r"[\s:-]", "", fingerprint).lower()
