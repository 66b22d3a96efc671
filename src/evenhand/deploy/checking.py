"""A site's own check of its settings and data. It needs no network."""

from evenhand.config import Federation, load_federation
from evenhand.config.names import quoted
from evenhand.data.holdings import Holdings
from evenhand.data.prepare import prepare
from evenhand.deploy.consent import read_consent
from evenhand.deploy.kits import Kit
from evenhand.errors import EvenhandError


def check(kit: Kit) -> Holdings:
    """Reads the site's settings and data as a run would, without connecting."""
    read_consent(kit.folder)
    return prepare(own_federation(kit), seed=0)


def own_federation(kit: Kit) -> Federation:
    federation = load_federation(kit.federation_file)
    if list(federation.sites) != [kit.site] or federation.site_column is not None:
        raise EvenhandError(
            f"{kit.federation_file} must have one table of a site, for {quoted(kit.site)}, and no "
            "`site_column`."
        )
    return federation
