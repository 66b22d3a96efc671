"""A model for a new site, from a finished run and the site's own rows."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from evenhand.api.run import Run, finished, load
from evenhand.config import Federation, load_federation
from evenhand.config.names import name_key, quoted
from evenhand.dataset.holdings import LabelValues
from evenhand.dataset.prepare import prepare
from evenhand.encoding.agreement import check_site
from evenhand.errors import EvenhandError
from evenhand.runs.record import Record
from evenhand.runtime.float_errors import default_float_errors
from evenhand.tables import cells
from evenhand.tables.reader import read_table


@default_float_errors()
def join(
    run: str | os.PathLike[str] | Run,
    site: str,
    data: Any,
    test: Any = None,
    *,
    fairness: Mapping[str, float] | None = None,
    force: bool = False,
    **keys: Any,
) -> Run:
    """Adds a site to a run, and returns the run with it. The other sites' models do not change.

    `data` and `test` are files or frames. `fairness` and `keys`, the other keys of a
    `[sites.NAME]` table, replace the federation's defaults. `force` replaces a site that joined
    earlier under this name. A run in a folder is updated there.
    """
    entry = {"data": data, "test": test, **keys}
    if fairness is not None:
        entry["fairness"] = fairness
    before = load(run)
    if (folder := before._folder) is None:
        return finished(_joined(before, site, entry, force), before._checkpoint)
    with folder.writing():
        # Read again under the lock, since another site may have joined meanwhile.
        before = load(folder.path)
        record = _joined(before, site, entry, force).write(folder)
    return finished(record, before._checkpoint, folder)


def _joined(run: Run, site: str, entry: dict[str, Any], force: bool) -> Record:
    site = _free_name(run, str(site), force)
    if run._checkpoint is None:
        raise EvenhandError(
            f"{run.path} has no checkpoint for a site to join. A deployed federation adds sites "
            "through its coordinator."
        )
    federation = _federation_of_one(run, site, entry)
    labels = LabelValues.from_json(run.manifest["labels"])
    try:
        holdings = prepare(federation, run._plan.seed, sites=[site])
    except EvenhandError as error:
        if "`positive`" not in str(error):
            raise
        raise EvenhandError(
            f"{error} A joining site cannot change that key: write the labels as the run does, "
            f"{quoted(labels.positive)} and {quoted(labels.negative)}."
        ) from None
    cautions = check_site(run._checkpoint.encoding, holdings)
    # Imported only now, so that a mistake in the data does not wait for JAX.
    from evenhand.federation.local import join_sites

    (own,) = holdings.sites
    own = replace(own, warnings=(*own.warnings, *holdings.warnings, *cautions))
    holdings = replace(holdings, sites=(own,), labels=labels, warnings=())
    outcome = join_sites(run._plan, run._checkpoint, holdings)
    record = run._record.merged(Record.of(federation, run._plan, holdings, outcome))
    return record.noting(
        joined=run.manifest["joined"]
        | {site: own.settings.model_dump(mode="json", exclude_unset=True)},
    )


def _free_name(run: Run, site: str, force: bool) -> str:
    wanted, *keys = cells.value_keys([site, *run.sites])
    if not wanted:
        raise EvenhandError(f"{quoted(site)} cannot name a site. Give --site a name.")
    if wanted not in keys:
        return site
    name = run.sites[keys.index(wanted)]
    if name not in run.manifest["joined"]:
        raise EvenhandError(
            f"{quoted(name)} is one of the sites that trained this run. Choose another --site, or "
            "train again to change it."
        )
    if not force:
        raise EvenhandError(
            f"{quoted(name)} has joined already. Replace its model with --force, or choose "
            "another --site."
        )
    return name


def _federation_of_one(run: Run, site: str, entry: dict[str, Any]) -> Federation:
    """The run's defaults, with the new site as the only site."""
    settings = run.manifest["settings"]
    defaults = {k: v for k, v in settings.items() if k not in ("data", "test", "site_column")}
    federation = load_federation(defaults | {"sites": {site: entry}})
    column = settings.get("site_column")
    if column is None or not _holds_several_sites(federation, site, column):
        return federation
    return load_federation(defaults | entry | {"site_column": column, "sites": {site: {}}})


def _holds_several_sites(federation: Federation, site: str, column: str) -> bool:
    table = read_table(
        federation.sites[site].data,
        federation.site(site),
        expect=[federation.label],
        ignore=federation.drop,
        on_warning=lambda _: None,  # Preparing the rows reads them again, and warns then.
    )
    return any(
        len(cells.categories(found).keys) > 1
        for found in table
        if name_key(found.name) == name_key(column)
    )
