"""Adding a site to a finished run, from the run's checkpoint and the site's own rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from evenhand.config import Federation, load_federation
from evenhand.config.federation import SOURCE_KEYS
from evenhand.config.names import is_utf8, name_key, quoted, suggestion
from evenhand.dataset.holdings import Holdings
from evenhand.dataset.prepare import prepare
from evenhand.encoding.column_checks import check_site
from evenhand.errors import EvenhandError
from evenhand.federation.trained import Checkpoint
from evenhand.runs.finished import FinishedRun, FreshRun
from evenhand.runs.record import Record
from evenhand.runs.stored import StoredRun
from evenhand.store.manifest import describe
from evenhand.tables import cells
from evenhand.tables.columns import column_named
from evenhand.tables.reader import read_table

_KEYS_OF_THE_SHARED_TABLE = (*SOURCE_KEYS, "site_column")
_KEYS_OF_ITS_OWN_ROWS = ("drop", "scale", "recode")


def add_site(run: FinishedRun, site: str, keys: Mapping[str, Any], force: bool) -> FinishedRun:
    """`keys` is the site's `[sites.NAME]` table. A run in a folder is updated there."""
    folder = run.folder
    if folder is None:
        record, changed = _with_site(run, site, keys, force)
        return FreshRun(record, changed or run.checkpoint)
    with folder.writing():
        # Read again under the lock, since another site may have joined meanwhile.
        run = StoredRun(folder.path)
        record, changed = _with_site(run, site, keys, force)
        written = record.write(folder, changed)
    return FreshRun(written, changed or run.checkpoint, folder)


def _with_site(
    run: FinishedRun, site: str, keys: Mapping[str, Any], force: bool
) -> tuple[Record, Checkpoint | None]:
    """With a new checkpoint only where it must count the site toward the federation's gaps."""
    site = _name_to_join_under(run, site, force)
    if run.checkpoint is None:
        raise EvenhandError(
            f"{run.path} has no checkpoint for a site to join. A deployed federation adds sites "
            "through its coordinator."
        )
    federation = _federation_of_one(run, site, keys)
    holdings = _read_rows(run, federation, site)
    known = {name for site in run.sites for name in run.models.encoding_of(site).names}
    _check_dropped(federation, holdings, sorted(known))
    # In a private run the newcomer makes an encoding of its own, which its rows cannot misfit.
    cautions = () if run.plan.is_private else check_site(run.checkpoint.encoding, holdings)
    # Every warning is about the new site's rows, and none about the federation.
    (newcomer,) = holdings.sites
    newcomer = replace(newcomer, warnings=(*newcomer.warnings, *holdings.warnings, *cautions))
    holdings = replace(holdings, sites=(newcomer,), labels=run.labels, warnings=())

    # Imported only now, so that a mistake in the data does not wait for the engine to load.
    from evenhand.federation.local import join_sites
    from evenhand.runtime.threads import one_blas_thread

    with one_blas_thread():
        trained = join_sites(run.plan, run.checkpoint, holdings)
    manifest = describe(federation, run.plan, holdings)
    record = run.record.merged(Record.of(manifest, run.plan, holdings, trained))
    settings = newcomer.settings.model_dump(mode="json", exclude_unset=True)
    record = record.noting(joined=run.manifest["joined"] | {site: settings})
    if (tally := trained.tally_after_join) is None:
        return record, None
    return record, replace(run.checkpoint, arrays=run.checkpoint.arrays | tally.arrays())


def _name_to_join_under(run: FinishedRun, site: str, force: bool) -> str:
    """A new name, or with `force` the run's spelling of a site that joined earlier."""
    if not is_utf8(site):
        raise EvenhandError(f"--site {quoted(site)} is not UTF-8 text. Type the name again.")
    (key,) = cells.value_keys([site])
    if not key:
        raise EvenhandError(f"{quoted(site)} cannot name a site. Give --site a name.")
    taken = cells.value_keys(run.sites)
    if key not in taken:
        return site
    name = run.sites[taken.index(key)]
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


def _federation_of_one(run: FinishedRun, site: str, keys: Mapping[str, Any]) -> Federation:
    """The run's defaults, with the new site as the only site."""
    settings = run.manifest["settings"]
    defaults = {key: settings[key] for key in settings if key not in _KEYS_OF_THE_SHARED_TABLE}
    federation = load_federation({**defaults, "sites": {site: keys}})
    site_column = settings.get("site_column")
    if site_column is None or not _holds_several_sites(federation, site, site_column):
        return federation
    # The site gave a table of many sites, as the run had. Only its own rows count.
    own = {key: keys[key] for key in keys if key in _KEYS_OF_ITS_OWN_ROWS}
    shared = {key: keys[key] for key in keys if key not in own}
    return load_federation({**defaults, **shared, "site_column": site_column, "sites": {site: own}})


def _holds_several_sites(federation: Federation, site: str, site_column: str) -> bool:
    table = read_table(
        federation.sites[site].data,
        federation.site(site),
        expect=[federation.label],
        ignore=federation.site(site).drop,
        on_warning=lambda _: None,  # Preparing the rows reads them again, and warns then.
    )
    column = column_named(table, site_column)
    return column is not None and len(cells.categories(column).keys) > 1


def _check_dropped(federation: Federation, holdings: Holdings, features: Sequence[str]) -> None:
    """Refuses a name under the site's own `drop` that neither its table nor the run has."""
    ((site, entry),) = federation.sites.items()
    for name in entry.drop:
        if name in holdings.unfound and name_key(name) not in map(name_key, features):
            raise EvenhandError(
                f"Site {quoted(site)}: `drop` names the column {quoted(name)}, which is neither in "
                f"its table nor in the run. {suggestion(name, features)}"
            )


def _read_rows(run: FinishedRun, federation: Federation, site: str) -> Holdings:
    try:
        return prepare(federation, run.plan.seed, sites=[site])
    except EvenhandError as error:
        key = "`classes`" if run.labels.classes else "`positive`"
        if key not in str(error):
            raise
        raise EvenhandError(
            f"{error} A joining site cannot change {key}: write the labels as the run does, "
            f"{run.labels.in_words}, or translate them with `recode`."
        ) from None
