"""Keys and certificates on disk."""

from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey

from evenhand.errors import EvenhandError
from evenhand.store.files import replacing, write_file


def read_key(path: Path) -> RSAPrivateKey:
    try:
        key = serialization.load_pem_private_key(
            # Checking takes a twentieth of a second, and is for keys that others have made.
            path.read_bytes(),
            None,
            unsafe_skip_rsa_key_validation=True,
        )
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, RSAPrivateKey):
        raise EvenhandError(f"{path} is not a private key that Evenhand made.")
    return key


def write_key(path: Path, key: RSAPrivateKey) -> None:
    pem = key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
    with replacing(path) as file:
        Path(file.name).chmod(0o600)
        file.write(pem)


def read_certificate(path: Path) -> x509.Certificate:
    try:
        return x509.load_pem_x509_certificate(path.read_bytes())
    except ValueError:
        raise EvenhandError(
            f"{path} is not a certificate. Give the .crt file from `evenhand deploy certify`."
        ) from None


def write_certificate(path: Path, certificate: x509.Certificate) -> None:
    write_file(path, certificate.public_bytes(serialization.Encoding.PEM))


def name_in(signed: x509.Certificate | x509.CertificateSigningRequest) -> str:
    names = signed.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)
    return str(names[0].value) if len(names) == 1 else ""


def is_issued_by(root: x509.Certificate, certificate: x509.Certificate) -> bool:
    try:
        certificate.verify_directly_issued_by(root)
    except (InvalidSignature, ValueError, TypeError, UnsupportedAlgorithm):
        return False
    return True
