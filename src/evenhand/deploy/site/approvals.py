"""A site's decision on one particular run, where its consent.toml has `approve = true`."""

import hashlib
import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from evenhand.config import validated
from evenhand.config.names import quoted
from evenhand.config.plan import Plan
from evenhand.deploy import wire
from evenhand.deploy.kits.kit import Kit, checked_run_name
from evenhand.deploy.state_files import read_json, write_json
from evenhand.errors import EvenhandError

# The coordinator holds one run at a time, so only the latest that it asked for can be waiting.
_WAITING_FILE = "waiting.json"
# Too many for a coordinator to find two runs that share a code.
_CODE_DIGITS = 40
# These change as one run goes on. Every other field of `OpenRun` is part of what is approved.
_PASSING_FIELDS = ("session", "rounds_done", "version", "alone")


class Proposal(NamedTuple):
    asked: dict[str, Any]  # the fields of an `OpenRun`

    @property
    def code(self) -> str:
        text = json.dumps(self.asked, sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:_CODE_DIGITS]


def require_approval(kit: Kit, asked: wire.OpenRun) -> None:
    """Refuses a run that is not approved, and keeps it for somebody at the site to look at."""
    checked_run_name(asked.run)
    validated(Plan, asked.plan)
    proposal = Proposal({k: v for k, v in asked.plain().items() if k not in _PASSING_FIELDS})
    decision_file = _decision_file(kit, proposal)
    is_approved = read_json(decision_file)["approved"] if decision_file.exists() else None
    if is_approved:
        return
    if proposal != latest_proposal(kit):
        write_json(_folder(kit) / _WAITING_FILE, {"asked": proposal.asked})
    if is_approved is None:
        detail = f"Run {asked.run} waits for approval. See `evenhand deploy approve {kit.folder}`."
        raise wire.Refused("approval", detail)
    raise wire.Refused("declined")


def latest_proposal(kit: Kit) -> Proposal | None:
    """The run that the site last refused for want of approval, unless it is now approved."""
    path = _folder(kit) / _WAITING_FILE
    return Proposal(read_json(path)["asked"]) if path.exists() else None


def is_declined(kit: Kit, proposal: Proposal) -> bool:
    path = _decision_file(kit, proposal)
    return path.exists() and not read_json(path)["approved"]


def decide(kit: Kit, code: str, *, approved: bool) -> Proposal:
    """The code ties the decision to what was shown, though another run may be waiting by now."""
    proposal = latest_proposal(kit)
    if proposal is None or proposal.code != code:
        raise EvenhandError(
            f"No waiting run has the code {quoted(code)}. See what waits now with "
            f"`evenhand deploy approve {kit.folder}`."
        )
    time = datetime.now(UTC).isoformat(timespec="seconds")
    decision = {"approved": approved, "time": time, "asked": proposal.asked}
    write_json(_decision_file(kit, proposal), decision)
    if approved:
        (_folder(kit) / _WAITING_FILE).unlink()
    return proposal


def _decision_file(kit: Kit, proposal: Proposal) -> Path:
    return _folder(kit) / f"{proposal.code}.json"


def _folder(kit: Kit) -> Path:
    return kit.folder / "approvals"
