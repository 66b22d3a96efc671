"""A site's signed word that it has left, and whether its past totals may be worked out.

It is a file, so making it needs no data, no run and no connection.
"""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from cryptography import x509
from pydantic import StrictBool, ValidationError

from evenhand.config.names import quoted
from evenhand.config.values import Table
from evenhand.deploy import signatures
from evenhand.deploy.kits.kit import Kit
from evenhand.errors import EvenhandError
from evenhand.store.files import write_file

WITHDRAWAL_FILE = "withdrawal.json"


class Withdrawal(Table):
    format: Literal[1] = 1
    site: str
    releases_totals: StrictBool
    time: str
    signature: str
    certificate: str


def withdraw(kit: Kit, *, releases_totals: bool) -> Path:
    time = datetime.now(UTC).isoformat(timespec="seconds")
    said: dict[str, Any] = {"site": kit.site, "releases_totals": releases_totals, "time": time}
    signed = signatures.sign(kit, _statement(said))
    path = kit.folder / WITHDRAWAL_FILE
    write_file(path, Withdrawal(**said, **signed._asdict()).model_dump_json(indent=1) + "\n")
    return path


def has_withdrawn(kit: Kit) -> bool:
    return (kit.folder / WITHDRAWAL_FILE).exists()


def read_withdrawal(path: Path) -> Withdrawal:
    try:
        return Withdrawal.model_validate(json.loads(path.read_bytes()))
    except (ValueError, ValidationError):
        raise EvenhandError(
            f"{path} is not a withdrawal. Give the file from `evenhand deploy withdraw`."
        ) from None


def check_genuine(withdrawal: Withdrawal, site: str, root: x509.Certificate) -> None:
    if withdrawal.site != site:
        raise EvenhandError(
            f"The withdrawal is that of {quoted(withdrawal.site)}, and not of {quoted(site)}."
        )
    said = withdrawal.model_dump(include={"site", "releases_totals", "time"})
    signed = signatures.Signed(withdrawal.signature, withdrawal.certificate)
    try:
        signatures.verify(root, site, _statement(said), signed)
    except signatures.NotGenuine as fault:
        raise EvenhandError(f"The withdrawal {fault}. Ask the site for it again.") from None


def _statement(said: dict[str, Any]) -> signatures.Statement:
    return {"is": "withdrawal", **said}
