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

from evenhand.config.names import quoted
from evenhand.errors import EvenhandError

Role = Literal["authority", "coordinator", "operator", "site"]

# A secure sum costs each site one key agreement and one stream for every other site.
MAX_DEPLOYED_SITES = 100
SITE_PREFIX = "site-"  # of a site's address

_FORMAT = 1
_KIT_FILE = "kit.json"
# Time for a new certificate to be asked for, sent and installed.
_RENEW_WITHIN_DAYS = 30
# Longer would suit a slower network, and delay the news that nothing is listening.
_CONNECT_SECONDS = 5
# With its prefix and its digest, an address then fits the 64 characters of a certificate's name.
_ADDRESS_CHARACTERS = 40


def address_of(site: str) -> str:
    """A site's name as certificates and folders can hold it."""
    plain = re.sub(r"[^A-Za-z0-9_-]+", "-", site).strip("-")[:_ADDRESS_CHARACTERS]
    if plain == site:
        return SITE_PREFIX + site
    # The digest keeps apart two names that differ only in what was replaced or cut off.
    digest = hashlib.sha256(site.encode()).hexdigest()[:8]
    return f"{SITE_PREFIX}{plain}-{digest}"


def checked_run_name(name: str) -> str:
    """A run's name becomes a folder in every kit."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", name):
        raise EvenhandError(
            f"A run cannot be named {quoted(name)}. Use up to 64 letters, digits, '.', '_' and "
            "'-', and start with a letter or a digit."
        )
    return name


@dataclass(frozen=True)
class Kit:
    folder: Path
    role: Role
    host: str  # the coordinator's
    port: int
    site: str = ""  # the site's name, in a site's kit

    @property
    def address(self) -> str:
        return address_of(self.site)

    @property
    def holder(self) -> str:
        """Whose kit it is, which is also the name that provisioning gives its folder."""
        return self.address if self.role == "site" else self.role

    @property
    def root_file(self) -> Path:
        """The authority's certificate."""
        return self.folder / ("rootCA.pem" if self.role == "authority" else "startup/rootCA.pem")

    @property
    def certificate_file(self) -> Path:
        return self._credential("crt")

    @property
    def key_file(self) -> Path:
        return self.folder / "rootCA.key" if self.role == "authority" else self._credential("key")

    @property
    def federation_file(self) -> Path:
        return self.folder / "federation.toml"

    @property
    def runs(self) -> Path:
        return self.folder / "runs"

    def save(self) -> None:
        self.folder.mkdir(mode=0o700)
        saved = {"role": self.role, "host": self.host, "port": self.port, "site": self.site}
        (self.folder / _KIT_FILE).write_text(json.dumps({"format": _FORMAT} | saved, indent=2))

    def certificate_warning(self) -> str | None:
        """A warning if the certificate expires soon. Raises if it has expired, or is another's."""
        fix = "Get one with `evenhand deploy request`, or from the authority's `deploy renew`."
        try:
            certificate = x509.load_pem_x509_certificate(self.certificate_file.read_bytes())
        except (FileNotFoundError, ValueError):
            raise EvenhandError(f"{self.folder} holds no certificate. {fix}") from None
        (name,) = certificate.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)
        if self.role == "site" and name.value != self.address:
            raise EvenhandError(f"{self.folder} holds another participant's certificate. {fix}")
        expiry = certificate.not_valid_after_utc
        days_left = (expiry - datetime.now(UTC)).days
        if days_left < 0:
            raise EvenhandError(
                f"{self.folder}: the certificate expired on {expiry:%Y-%m-%d}. {fix}"
            )
        if days_left < _RENEW_WITHIN_DAYS:
            return f"The certificate expires on {expiry:%Y-%m-%d}. {fix}"
        return None

    def reaches_coordinator(self) -> bool:
        """Whether the coordinator is listening. Raises if it is another federation's."""
        context = ssl.create_default_context(cafile=self.root_file)
        context.check_hostname = False  # FLARE checks the certificate's name at login.
        context.load_cert_chain(self.certificate_file, self.key_file)
        try:
            with (
                socket.create_connection((self.host, self.port), _CONNECT_SECONDS) as connection,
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
    """Raises unless the folder is a kit for one of these roles."""
    wanted = " or ".join(f"{role}'s" for role in roles)
    try:
        saved = json.loads((folder / _KIT_FILE).read_bytes())
        is_known_format = saved.pop("format") == _FORMAT
        kit = Kit(folder.resolve(), **saved) if is_known_format else None
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError, AttributeError):
        raise EvenhandError(
            f"{folder} is not a kit. Give the {wanted} folder from `evenhand deploy provision`."
        ) from None
    if kit is None:
        raise EvenhandError(f"{folder} was made by a newer Evenhand. Upgrade this one.")
    if kit.role not in roles:
        raise EvenhandError(f"{folder} is the {kit.role}'s kit. Give the {wanted} kit.")
    return kit
