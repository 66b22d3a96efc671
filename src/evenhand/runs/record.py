"""Everything that a finished run holds, on its way to or from the run folder."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from evenhand.config.names import quoted
from evenhand.config.plan import Plan
from evenhand.dataset.holdings import Holdings
from evenhand.encoding.fingerprints import SeenRows, design_hashes
from evenhand.evidence.build_details import build_details
from evenhand.evidence.build_results import build_results, merge_results
from evenhand.evidence.codec import Json, collector_paused, to_json
from evenhand.evidence.details import Details
from evenhand.evidence.results import Results
from evenhand.federation.trained import Checkpoint, TrainedFederation
from evenhand.methods import METHODS
from evenhand.report.html import render
from evenhand.store import folder as files
from evenhand.store.checkpoints import checkpoint_bytes
from evenhand.store.digests import DIGESTS, compact_json, digest
from evenhand.store.folder import FORMAT, RunFolder
from evenhand.store.manifest import Manifest
from evenhand.store.models import Models
from evenhand.store.seen_rows import seen_rows_bytes

# Past this nobody reads the JSON by eye, and indenting it is several times slower.
_INDENTED_SITES = 200


@dataclass(frozen=True)
class Record:
    manifest: Manifest
    results: Results
    details: Details
    models: Models
    seen_rows: dict[str, SeenRows]  # by site; empty where the run has kept none

    @classmethod
    def of(
        cls, manifest: Manifest, plan: Plan, holdings: Holdings, trained: TrainedFederation
    ) -> Self:
        seen_rows: dict[str, SeenRows] = {}
        for part, _ in trained.by_encoding(holdings.features):
            hashes = design_hashes(part.design)
            seen_rows |= {site.data.name: SeenRows.of(site.data, hashes) for site in part.sites}
        record = cls(
            manifest,
            build_results(plan, holdings, trained),
            build_details(plan, holdings, trained),
            Models.of(trained, holdings.features),
            seen_rows,
        )
        for site in trained.sites:
            if site.is_reversed:
                warning = _reversal(manifest["settings"]["label"], plan)
                record = record.with_site_warning(site.data.name, warning)
        return record

    def with_site_warning(self, site: str, text: str) -> Self:
        """The same run, with `text` as the first of one site's warnings."""
        sites = self.results.sites | {site: self.results.sites[site].with_first_warning(text)}
        return replace(self, results=replace(self.results, sites=sites))

    def merged(self, other: Self) -> "Record":
        """This run with the other's sites too."""
        hashes = self.manifest["hashes"] | other.manifest["hashes"]
        return Record(
            self.manifest | {"hashes": hashes},
            merge_results(self.results, other.results),
            self.details.merged(other.details),
            self.models.merged(other.models),
            self.seen_rows | other.seen_rows,
        )

    def noting(self, **entries: object) -> Self:
        """The same run, with these entries of its manifest replaced."""
        return replace(self, manifest=self.manifest | entries)

    def write(
        self,
        folder: RunFolder,
        checkpoint: Checkpoint | None = None,
        extras: Mapping[str, bytes | str] | None = None,
    ) -> Self:
        """Returns the record as written, with its digests. Call it inside `folder.writing()`.

        With no checkpoint, the folder keeps any that it has.
        """
        with collector_paused():
            contents: dict[str, bytes | str] = {
                files.RESULTS: compact_json(to_json(self.results)),
                files.DETAILS: compact_json(to_json(self.details)),
                files.MODELS: self.models.to_bytes(),
            }
        if checkpoint is not None:
            contents[files.CHECKPOINT] = checkpoint_bytes(checkpoint)
        if self.seen_rows:
            contents[files.ROWS] = seen_rows_bytes(self.seen_rows)
        # Digests are of the compact JSON, however it is then written.
        digests = {name: digest(content) for name, content in contents.items()}
        written = self.noting(format=FORMAT, digests=self.manifest.get(DIGESTS, {}) | digests)
        if len(self.models.site_models) <= _INDENTED_SITES:
            contents[files.RESULTS] = _indented(to_json(self.results))
            contents[files.MANIFEST] = _indented(written.manifest)
        else:
            contents[files.MANIFEST] = compact_json(written.manifest)
        contents[files.REPORT] = render(self.results, self.details, written.manifest)
        folder.commit({**contents, **(extras or {})})
        return written

    def supplant(
        self,
        folder: RunFolder,
        checkpoint: Checkpoint | None,
        extras: Mapping[str, bytes | str] | None = None,
    ) -> Self:
        """Like `write`, but leaves nothing of the run that was in the folder before."""
        written = self.write(folder, checkpoint, extras)
        stale = [files.CHECKPOINT] if checkpoint is None else []
        stale += [files.UNFINISHED] if self.seen_rows else [files.UNFINISHED, files.ROWS]
        stale += [name for name in folder.ledgers() if name not in (extras or {})]
        folder.discard(stale)
        return written


def _reversal(label: str, plan: Plan) -> str:
    consequence = (
        "Its model follows its labels as they are written, and the other sites' are unharmed."
        if METHODS[plan.method].pretrains and not plan.is_private
        else "Its model follows its labels as they are written, which have misled the shared one."
        if METHODS[plan.method].pretrains
        else f"{plan.method} follows the most rows, so the fault may be a larger site's."
    )
    return (
        f"The label {quoted(label)} seems to be reversed here: rows that look positive to the "
        f"other sites are negative at this one. {consequence} Check `positive`, and swap the "
        "label's codes with `recode`."
    )


def _indented(stored: Json) -> str:
    return json.dumps(stored, allow_nan=False, indent=1) + "\n"
