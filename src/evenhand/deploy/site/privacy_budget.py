"""A site's own limits on ε, and what it keeps on disk so that no fault can make it spend twice."""

import secrets
from collections.abc import Iterator, MutableMapping
from pathlib import Path

from evenhand.config.plan import Plan
from evenhand.config.privacy import Privacy
from evenhand.deploy import wire
from evenhand.deploy.kits.consent import CONSENT_FILE, Consent
from evenhand.deploy.state_files import read_json, read_state, write_json, write_state
from evenhand.errors import EvenhandError
from evenhand.privacy import noise
from evenhand.privacy.accountant import Released
from evenhand.store.files import sync_folder

SPENT_FILE = "spent.json"
_ROUNDING = 1e-9


def spent_in_all(kit_folder: Path) -> tuple[float, float]:
    """The ε and δ of the site's private runs, added up. Each counts in full from its first sum."""
    runs = _runs(kit_folder).values()
    return sum(run["epsilon"] for run in runs), sum(run["delta"] for run in runs)


def sets_limits(own: Privacy, consent: Consent) -> bool:
    return any((own.epsilon, consent.max_epsilon, consent.total_epsilon))


def check_limits(plan: Plan, own: Privacy, consent: Consent, *, sends_sums: bool) -> None:
    """`own` is from the site's federation file, which a run may not be weaker than either."""
    asked = plan.privacy
    limits = [limit for limit in (consent.max_epsilon, own.epsilon) if limit is not None]
    has_limits = sets_limits(own, consent)
    if asked.epsilon is None:
        if has_limits:
            raise wire.Refused("epsilon", "The run has no `epsilon`, and this site sets a limit.")
        return
    try:
        noise.opendp()
    except EvenhandError as error:
        raise wire.Refused("noise", str(error)) from None
    is_weaker = asked.delta > own.delta or asked.colluding < own.colluding
    if sends_sums and has_limits and (is_weaker or any(asked.epsilon > most for most in limits)):
        raise wire.Refused(
            "epsilon",
            f"The run has epsilon {asked.epsilon:g}, delta {asked.delta:g} and colluding "
            f"{asked.colluding}. That is past `max_epsilon` in this site's {CONSENT_FILE}, or "
            "weaker than `[privacy]` in its federation file.",
        )


class StoredReleases(MutableMapping[str, Released]):
    """One run's noisy sums. Each is on disk, and the run is charged, before it can be sent."""

    def __init__(self, kit_folder: Path, folder: Path, run: str, plan: Plan) -> None:
        self._kit_folder, self._folder, self._run, self._plan = kit_folder, folder, run, plan
        if not (path := folder / "secrets.json").exists():
            write_json(path, {"account": secrets.token_hex(8), "split": secrets.randbits(128)})
        kept = read_json(path)
        # Were this folder lost, the noise would be drawn anew, and so is charged anew.
        self._account: str = kept["account"]
        self.split_secret: int = kept["split"]
        self._released = {}
        for file in sorted(folder.glob("*.safetensors")):
            facts, arrays = read_state(file)
            self._released[file.stem] = Released(**facts, steps=arrays["steps"])

    def check_affordable(self, total_epsilon: float | None) -> None:
        if total_epsilon is None or self._account in _runs(self._kit_folder):
            return
        (spent, _), asked = spent_in_all(self._kit_folder), self._plan.privacy.epsilon or 0
        if spent + asked > total_epsilon + _ROUNDING:
            raise wire.Refused(
                "budget",
                f"This site has spent epsilon {spent:g} of its `total_epsilon` of "
                f"{total_epsilon:g}, and the run asks for {asked:g}.",
            )

    def __setitem__(self, name: str, released: Released) -> None:
        if self._account not in (runs := _runs(self._kit_folder)):
            privacy = self._plan.privacy
            charge = {"run": self._run, "epsilon": privacy.epsilon, "delta": privacy.delta}
            write_json(self._kit_folder / SPENT_FILE, {"runs": runs | {self._account: charge}})
            sync_folder(self._kit_folder)
        facts = {"request": released.request, "share_of_noise": released.share_of_noise}
        write_state(self._folder / f"{name}.safetensors", facts, {"steps": released.steps})
        self._released[name] = released

    def __getitem__(self, name: str) -> Released:
        return self._released[name]

    def __delitem__(self, name: str) -> None:
        raise TypeError("a release cannot be taken back")

    def __iter__(self) -> Iterator[str]:
        return iter(self._released)

    def __len__(self) -> int:
        return len(self._released)


def _runs(kit_folder: Path) -> dict[str, dict[str, float]]:
    path = kit_folder / SPENT_FILE
    return read_json(path)["runs"] if path.exists() else {}
