"""A site's own check of its settings and data. It needs no network."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from evenhand.config import Federation, load_federation
from evenhand.config.names import listed, quoted
from evenhand.dataset.holdings import Holdings
from evenhand.dataset.prepare import prepare
from evenhand.deploy.kits.consent import read_consent
from evenhand.deploy.kits.kit import Kit
from evenhand.deploy.site.privacy_budget import sets_limits
from evenhand.deploy.withdrawal import WITHDRAWAL_FILE, has_withdrawn
from evenhand.errors import EvenhandError
from evenhand.methods import refusal
from evenhand.privacy import noise


def check(kit: Kit) -> Holdings:
    """Reads the site's settings and data as a run would, without connecting."""
    if has_withdrawn(kit):
        raise EvenhandError(
            f"This site has withdrawn. To come back, delete {kit.folder / WITHDRAWAL_FILE}, and "
            "have the operator run `evenhand deploy unbar`."
        )
    consent = read_consent(kit.folder)
    federation = own_federation(kit)
    if reason := refusal(federation.plan(), federation.site(kit.site)):
        raise EvenhandError(f"{kit.federation_file}: {reason}")
    if is_private := sets_limits(federation.privacy, consent):
        noise.opendp()
    # One site may lack a class, or a column, that a whole federation must have.
    holdings = prepare(
        federation, seed=0, sites=[kit.site], warn_of_unfound=True, by_tosses=is_private
    )
    return replace(holdings, warnings=(*holdings.warnings, *_lacking_class(federation, holdings)))


def _lacking_class(federation: Federation, holdings: Holdings) -> Iterator[str]:
    (site,) = holdings.sites
    held = set(np.unique(np.append(site.train.label, site.test.label)).tolist())
    label = quoted(federation.label)
    if lacked := [name for place, name in enumerate(site.classes) if place not in held]:
        yield f"No row of {label} holds {listed(lacked)}. The site can take part all the same."
    elif len(held) == 1:
        yield (
            f"{'Every' if True in held else 'No'} row of {label} holds the positive value "
            f"{quoted(holdings.labels.positive)}. If the labels are written otherwise here, "
            "translate them with `recode`."
        )


def own_federation(kit: Kit) -> Federation:
    """The kit's federation file, which must describe this site alone."""
    federation = load_federation(kit.federation_file)
    if list(federation.sites) != [kit.site] or federation.site_column is not None:
        raise EvenhandError(
            f"{kit.federation_file} must have one table of a site, for {quoted(kit.site)}, and no "
            "`site_column`."
        )
    return federation
