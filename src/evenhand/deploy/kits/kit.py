"""A kit: the folder that one participant holds, with its certificates and settings."""

import hashlib
import json
import re
import socket
import ssl
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from cryptography import x509

from evenhand.errors import EvenhandError

Role = Literal["authority", "coordinator", "operator", "site"]
# A secure sum costs each site one key agreement and one stream for every other site.
MAX_DEPLOYED_SITES = 100
_FORMAT = 1
_FILE = "kit.json"
_RENEW_WITHIN_DAYS = 30


def address_of(site: str) -> str:
    """A site's name as certificates and folders can hold it."""
    plain = re.sub(r"[^A-Za-z0-9_-]+", "-", site).strip("-")[:40]
    digest = hashlib.sha256(site.encode()).hexdigest()[:8]
    return f"site-{plain}" if plain == site else f"site-{plain}-{digest}"


@dataclass(frozen=True)
class Kit:
    folder: Path
    role: Role
    host: str
    port: int
    site: str = ""

    @property
    def address(self) -> str:
        return address_of(self.site)

    @property
    def federation_file(self) -> Path:
        return self.folder / "federation.toml"

    @property
    def runs(self) -> Path:
        return self.folder / "runs"

    def save(self) -> None:
        self.folder.mkdir(mode=0o700)
        saved = {"role": self.role, "host": self.host, "port": self.port, "site": self.site}
        (self.folder / _FILE).write_text(json.dumps({"format": _FORMAT} | saved, indent=2))

    def certificate_warning(self) -> str | None:
        """Raises if the certificate has expired, or is not this kit's."""
        fix = "Ask for a new `startup` folder from `evenhand deploy renew`."
        try:
            certificate = x509.load_pem_x509_certificate(self._credential("crt").read_bytes())
        except (FileNotFoundError, ValueError):
            raise EvenhandError(f"{self.folder} holds no certificate. {fix}") from None
        (name,) = certificate.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)
        if self.role == "site" and name.value != self.address:
            raise EvenhandError(f"{self.folder} holds another participant's certificate. {fix}")
        end = certificate.not_valid_after_utc
        left = (end - datetime.now(UTC)).days
        if left < 0:
            raise EvenhandError(f"{self.folder}: the certificate expired on {end:%Y-%m-%d}. {fix}")
        soon = left < _RENEW_WITHIN_DAYS
        return f"The certificate expires on {end:%Y-%m-%d}. {fix}" if soon else None

    def reaches_coordinator(self) -> bool:
        """Whether the coordinator is listening. Raises if it is another federation's."""
        context = ssl.create_default_context(cafile=self.folder / "startup" / "rootCA.pem")
        context.check_hostname = False  # FLARE checks the certificate's name at login.
        context.load_cert_chain(self._credential("crt"), self._credential("key"))
        try:
            with (
                socket.create_connection((self.host, self.port), timeout=5) as connection,
                context.wrap_socket(connection),
            ):
                return True
        except ssl.SSLCertVerificationError as error:
            raise EvenhandError(
                f"{self.folder}: the certificate of the coordinator at {self.host}:{self.port} is "
                f"from another federation or out of date ({error.verify_message}). Use kits from "
                "one `evenhand deploy provision`, and check both machines' clocks."
            ) from None
        except OSError:
            return False

    def _credential(self, suffix: str) -> Path:
        side = "server" if self.role == "coordinator" else "client"
        return self.folder / "startup" / f"{side}.{suffix}"


def open_kit(folder: Path, *roles: Role) -> Kit:
    wanted = " or ".join(f"{role}'s" for role in roles)
    try:
        saved = json.loads((folder / _FILE).read_bytes())
        format_ = saved.pop("format")
        if format_ == _FORMAT:
            kit = Kit(folder.resolve(), **saved)
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError, AttributeError):
        raise EvenhandError(
            f"{folder} is not a kit. Give the {wanted} folder from `evenhand deploy provision`."
        ) from None
    if format_ != _FORMAT:
        raise EvenhandError(f"{folder} was made by a newer Evenhand. Upgrade this one.")
    if kit.role not in roles:
        raise EvenhandError(f"{folder} is the {kit.role}'s kit. Give the {wanted} kit.")
    return kit
