"""From a federation's files to each site's training, held-out and reserved rows.

`prepare` lists the steps that are taken once, and `SitePreparer.prepare` those for each site.
"""

from collections import defaultdict
from collections.abc import Collection

from evenhand.config import Federation
from evenhand.config.names import listed, name_key
from evenhand.dataset.agreed_columns import check_agreed_columns
from evenhand.dataset.agreed_values import check_agreed_values
from evenhand.dataset.exclusions import find_exclusions
from evenhand.dataset.feature_columns import (
    absent_columns,
    check_named_columns,
    choose_feature_columns,
    feature_table,
    unfound_columns,
    unfound_message,
)
from evenhand.dataset.holdings import Holdings
from evenhand.dataset.mapping_checks import check_mappings
from evenhand.dataset.row_facts import RowFacts
from evenhand.dataset.site_rows import SitePreparer
from evenhand.dataset.site_sets import find_site_sets
from evenhand.dataset.sources import Sources
from evenhand.errors import EvenhandError


def prepare(
    federation: Federation,
    seed: int,
    sites: Collection[str] | None = None,
    *,
    warn_of_unfound: bool = False,
    by_tosses: bool = False,
) -> Holdings:
    """Reads, checks and splits the rows of every site, or of those named.

    A site's split depends on nothing but the seed, its name and its own rows. A column that the
    settings name and these sites lack may be another site's: `warn_of_unfound` points it out.

    `by_tosses`, with a secret seed, splits so that one person more or less moves nobody else.
    """
    # A few sites may lack a column, or a class, that the whole federation must have.
    is_whole = sites is None
    sources = Sources(federation, sites)
    if is_whole:
        check_named_columns(federation, sources)
    site_sets = find_site_sets(federation, sources)
    columns = choose_feature_columns(federation, sources, site_sets)
    is_excluded, exclusion_warnings = find_exclusions(federation, sources)

    cautions: dict[str | None, list[str]] = defaultdict(list)
    for site, text in (
        *check_mappings(federation, sources, site_sets, is_excluded),
        *check_agreed_columns(
            federation, sources, site_sets, columns.withheld, is_whole_federation=is_whole
        ),
    ):
        cautions[site].append(text)
    check_agreed_values(federation, sources, site_sets, is_excluded)

    facts = RowFacts(federation, sources, is_excluded, both_classes=is_whole)
    absent = {site_set: absent_columns(site_set, columns.offered) for site_set in site_sets}
    absent_at = {site.name: keys for site_set, keys in absent.items() for site in site_set.sites}
    preparer = SitePreparer(federation, facts, columns.offered, seed, by_tosses=by_tosses)
    results = (preparer.prepare(s, absent_at[s.name], cautions[s.name]) for s in sources.sites)
    prepared = [site for site in results if site is not None]
    if not prepared:
        raise EvenhandError(
            f"{sources.where}: no site has a row left to train on. Check `exclude`, `missing`, "
            "and that the label and the site column have values."
        )

    warnings = [*sources.warnings, *columns.warnings, *cautions[None]]
    warnings += [*exclusion_warnings, *facts.warnings()]
    if empty := sorted({site.name for site in sources.sites} - {site.name for site in prepared}):
        warnings.append(f"These sites have no row to train on, and get no model: {listed(empty)}.")
    unfound = unfound_columns(federation, sources)
    if warn_of_unfound:
        warnings += [unfound_message(name, setting, sources) for name, setting in unfound]
    of_features = (name for name, key in unfound if key in ("drop", "categorical", "features"))
    return Holdings(
        sites=tuple(prepared),
        features=feature_table(sources, columns, absent),
        labels=facts.labels.values,
        warnings=tuple(dict.fromkeys(warnings)),
        withheld=columns.withheld,
        categorical=columns.categorical,
        row_index=columns.row_index,
        unfound=tuple(dict.fromkeys(of_features)),
        listed_as_categorical=tuple(sorted(map(name_key, federation.categorical))),
        dictionary=federation.dictionary,
    )
