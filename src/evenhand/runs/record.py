"""Everything that a finished run holds, on its way to or from the run folder."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from evenhand.config import Federation
from evenhand.config.plan import Plan
from evenhand.dataset.holdings import Holdings
from evenhand.evidence.details import details, merge_details
from evenhand.evidence.judging import Json
from evenhand.evidence.results import merge_results, results
from evenhand.federation.trained import Checkpoint, TrainedFederation
from evenhand.report.html import render
from evenhand.store import folder as files
from evenhand.store.checkpoints import checkpoint_bytes
from evenhand.store.digests import DIGESTS, compact_json, digest
from evenhand.store.folder import FORMAT, RunFolder
from evenhand.store.manifest import Manifest, describe
from evenhand.store.models import Models

# Past this nobody reads the JSON by eye, and indenting it is several times slower.
_INDENTED_SITES = 200


@dataclass(frozen=True)
class Record:
    manifest: Manifest
    results: Json
    details: Json
    models: Models

    @classmethod
    def of(
        cls, federation: Federation, plan: Plan, holdings: Holdings, outcome: TrainedFederation
    ) -> Self:
        return cls(
            describe(federation, plan, holdings),
            results(plan, holdings, outcome),
            details(plan, holdings, outcome),
            Models.of(outcome, holdings.features),
        )

    @classmethod
    def from_json(cls, manifest: Manifest, results: Json, details: Json, models: Models) -> Self:
        """The record of a stored run, from the contents of results.json and details.json."""
        return cls(manifest, results, details, models)

    @property
    def results_json(self) -> Json:
        return self.results

    @property
    def details_json(self) -> Json:
        return self.details

    def with_site_warning(self, site: str, text: str) -> Self:
        """The same run, with `text` as the first of one site's warnings."""
        entry = self.results["sites"][site]
        sites = self.results["sites"] | {site: entry | {"warnings": [text, *entry["warnings"]]}}
        return replace(self, results=self.results | {"sites": sites})

    def merged(self, other: Self) -> "Record":
        """This run with the other's sites too. They must share one encoding."""
        hashes = self.manifest["hashes"] | other.manifest["hashes"]
        return Record(
            self.manifest | {"hashes": hashes},
            merge_results(self.results, other.results),
            merge_details(self.details, other.details),
            self.models.merged(other.models),
        )

    def noting(self, **entries: Any) -> Self:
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
        contents: dict[str, bytes | str] = {
            files.RESULTS: compact_json(self.results),
            files.DETAILS: compact_json(self.details),
            files.MODELS: self.models.to_bytes(),
        }
        if checkpoint is not None:
            contents[files.CHECKPOINT] = checkpoint_bytes(checkpoint)
        digests = {name: digest(content) for name, content in contents.items()}
        written = self.noting(format=FORMAT, digests=self.manifest.get(DIGESTS, {}) | digests)
        if len(self.models.site_models) <= _INDENTED_SITES:
            contents[files.RESULTS] = _indented(self.results)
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
        stale = [
            files.UNFINISHED,
            *(name for name in folder.ledgers() if name not in (extras or {})),
        ]
        folder.discard([files.CHECKPOINT, *stale] if checkpoint is None else stale)
        return written


def _indented(stored: Json) -> str:
    return json.dumps(stored, allow_nan=False, indent=1) + "\n"
