"""Whether a site takes part in a run: by its consent, its settings and the runs that it has."""

from evenhand.config import Federation, validated
from evenhand.config.names import listed, name_key
from evenhand.config.plan import Plan
from evenhand.dataset.holdings import Holdings
from evenhand.deploy import wire
from evenhand.deploy.kits.consent import Consent
from evenhand.deploy.kits.kit import Kit, checked_run_name
from evenhand.deploy.site.bound_consent import check_agreed
from evenhand.deploy.site.privacy_budget import check_limits
from evenhand.deploy.state_files import read_json, write_json
from evenhand.deploy.study_terms import StudyTerms, overruled
from evenhand.private_fit.messages import rounds_of
from evenhand.runs.retraining import StartingPoint, starting_point
from evenhand.runs.stored import StoredRun
from evenhand.store.folder import MANIFEST, RunFolder
from evenhand.store.manifest import Manifest, changes


class AcceptedRun:
    """Making one raises if the site's settings rule the run out. It reads no row."""

    def __init__(
        self, kit: Kit, federation: Federation, consent: Consent, asked: wire.OpenRun
    ) -> None:
        self.kit, self.consent, self.asked = kit, consent, asked
        self.name = checked_run_name(asked.run)
        self.identity = checked_run_name(asked.identity)  # It names a folder too.
        self.terms = validated(StudyTerms, asked.terms)
        self.plan = validated(Plan, asked.plan)
        self.federation = self.terms.applied_to(federation, self.plan)
        self.floor = max(federation.privacy.floor, consent.floor or 1)
        self.from_run = None if asked.joining else asked.from_run
        self.folder = RunFolder(kit.runs / self.name)
        self.state_folder = kit.folder / "state" / self.identity
        self.spends_budget = (
            self.plan.is_private and bool(rounds_of(self.plan)) and not asked.joining
        )
        self.warnings = list(overruled(federation, self.plan))  # for the site's own report

        self._check_settings()
        check_agreed(self.plan.federation_fairness, federation.federation_fairness, consent)
        check_limits(self.plan, federation.privacy, consent, sends_sums=self.spends_budget)

    def start(self, holdings: Holdings) -> StartingPoint:
        """Raises if the site began this run with other rows or settings."""
        holdings = self.terms.bound(holdings)
        start = starting_point(self.federation, self.plan, holdings, self._earlier_run())
        # A join starts afresh each time, so one that failed can be tried again on mended data.
        if not self.asked.joining:
            self._check_unchanged(start.manifest)
        return start

    @property
    def was_begun_on_sums_alone(self) -> bool:
        """By the site's own record, and not the coordinator's word. Evenhand 0.4 wrote none."""
        return self.asked.joining or "sums_alone" in read_json(self.state_folder / MANIFEST)

    def _check_settings(self) -> None:
        plan, federation = self.plan, self.federation
        if plan.method not in self.consent.methods:
            raise wire.Refused("consent")
        has_same_label = name_key(self.asked.label) == name_key(federation.label)
        if not has_same_label or plan.use_sensitive != federation.use_sensitive:
            raise wire.Refused("label")
        self._check_monotone()
        if self.folder.finished:
            deployment = self.folder.read_json(MANIFEST).get("deployment", {})
            if deployment.get("identity") != self.identity:
                raise wire.Refused("exists")

    def _check_monotone(self) -> None:
        """The run may hold more columns in order than the site asks, but no fewer."""
        in_run = {name_key(name): way for name, way in self.plan.monotone.items()}
        asked = self.federation.monotone
        if unmet := [name for name, way in asked.items() if in_run.get(name_key(name)) != way]:
            detail = f"Run {self.name} does not have this site's `monotone` for {listed(unmet)}."
            raise wire.Refused("monotone", detail)

    def _earlier_run(self) -> StoredRun | None:
        """The site's own folder of the run that is retrained. A site that is new has none."""
        if self.from_run is None:
            return None
        folder = RunFolder(self.kit.runs / checked_run_name(self.from_run))
        if not folder.finished:
            self.warnings.append(f"This site has no run {self.from_run}, so it was trained afresh.")
            return None
        earlier = StoredRun(folder.path)
        if self.spends_budget and not earlier.plan.is_private:
            self.warnings.append(
                f"Run {self.from_run} had no `epsilon`. This run's covers nothing that was sent "
                "then, and takes that run's choice of held-out rows as given."
            )
        return earlier

    def _check_unchanged(self, manifest: Manifest) -> None:
        """Holds the run to the data, settings and cohort with which the site first opened it."""
        path = self.state_folder / MANIFEST
        if not path.exists():
            write_json(path, manifest | {"cohort": self.asked.cohort, "sums_alone": True})
            return
        at_start = read_json(path)
        if reasons := "; ".join(changes(at_start, manifest)):
            raise wire.Refused("changed", f"Cannot go on with {self.name}: {reasons}.")
        if at_start["cohort"] != self.asked.cohort:
            raise wire.Refused("unsafe")
