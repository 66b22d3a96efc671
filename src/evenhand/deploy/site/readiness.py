"""A site's own check of its settings and data. It needs no network."""

from dataclasses import replace

from evenhand.config import Federation, load_federation
from evenhand.config.names import quoted
from evenhand.dataset.holdings import Holdings
from evenhand.dataset.prepare import prepare
from evenhand.deploy.kits.consent import read_consent
from evenhand.deploy.kits.kit import Kit
from evenhand.errors import EvenhandError
from evenhand.methods import refusal


def check(kit: Kit) -> Holdings:
    """Reads the site's settings and data as a run would, without connecting."""
    read_consent(kit.folder)
    federation = own_federation(kit)
    if reason := refusal(federation.plan(), federation.site(kit.site)):
        raise EvenhandError(f"{kit.federation_file}: {reason}")
    try:
        return prepare(federation, seed=0)
    except EvenhandError as error:
        # One site may lack a class, or a column under `drop`, that a whole federation must have.
        holdings = prepare(federation, seed=0, sites=[kit.site])
        return replace(holdings, warnings=(*holdings.warnings, str(error)))


def own_federation(kit: Kit) -> Federation:
    """The kit's federation file, which must describe this site alone."""
    federation = load_federation(kit.federation_file)
    if list(federation.sites) != [kit.site] or federation.site_column is not None:
        raise EvenhandError(
            f"{kit.federation_file} must have one table of a site, for {quoted(kit.site)}, and no "
            "`site_column`."
        )
    return federation
