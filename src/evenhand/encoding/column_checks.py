"""Whether sites' columns fit together: with each other, or with an encoding that exists."""

from collections.abc import Collection, Iterable, Sequence
from itertools import permutations

from evenhand.config.names import are_near, counted, listed, name_key, quoted
from evenhand.dataset.holdings import Holdings
from evenhand.encoding.features import Encoding
from evenhand.encoding.lacking import with_every_feature
from evenhand.encoding.messages import Columns
from evenhand.errors import EvenhandError
from evenhand.tables import cells

_WITHHELD = (
    "Left out of every site's model, since some site has it as `sensitive`, as its `unit` or as "
    "its time: {}."
)
_EXPOSED = (
    "Left out, since only one site has it and no sum would hide that site's counts: {}. The site "
    'can allow that with share = ["totals"] in its consent.toml.'
)


def shared_columns(offers: Sequence[Columns]) -> tuple[dict[str, str], list[str]]:
    """The key and name of each column that some site has and none withholds, and warnings."""
    hosts_with: dict[str, list[Columns]] = {}
    for offer in offers:
        for key in {key for keys in offer.present.values() for key in keys} - {*offer.withheld}:
            hosts_with.setdefault(key, []).append(offer)
    names = {
        key: _first_named(offer.spellings[key] for offer in hosts) or key
        for key, hosts in sorted(hosts_with.items())
    }
    withheld = names.keys() & {key for offer in offers for key in offer.withheld}
    exposed = {
        key for key, (first, *others) in hosts_with.items() if first.needs_company and not others
    }
    warnings = _renaming_hints(names, offers)
    for keys, reason in ((withheld, _WITHHELD), (exposed - withheld, _EXPOSED)):
        if keys:
            warnings.append(reason.format(listed(names.pop(key) for key in sorted(keys))))
    return names, warnings


def check_same_positive(offers: Sequence[Columns]) -> None:
    """Sites may have other words for the classes, but no word may mean both."""
    offers = [offer for offer in offers if offer.positive]  # With `classes`, none is positive.
    words = [word for offer in offers for word in (offer.positive, offer.negative)]
    key_of = dict(zip(words, cells.value_keys(words), strict=True))
    for first, second in permutations(offers, 2):
        if key_of[first.positive] == key_of[second.negative]:
            raise EvenhandError(
                f"The label {quoted(first.positive)} is positive at site "
                f"{quoted(min(first.present))}, but negative at {quoted(min(second.present))}. "
                "Give both the same `positive`, and swap a site's codes with `recode` if need be."
            )


def check_found(unfound_by_host: Iterable[list[str]], columns: Collection[str]) -> list[str]:
    """Warns of the names in the run's terms that no site has, and refuses a likely misspelling."""
    warnings = []
    for name in sorted(set.intersection(*map(set, unfound_by_host))):
        warnings.append(f"The operator's file names the column {quoted(name)}, which no site has.")
        if alike := [column for column in columns if are_near(name, column)]:
            raise EvenhandError(f"{warnings[-1]} Did you mean {quoted(alike[0])}?")
    return warnings


def check_same_kinds(offers: Sequence[Columns], names: dict[str, str]) -> None:
    """Refuses a column that is all numbers at one site and all text at another."""
    for key, name in names.items():
        with_numbers = _first_named(offer.all_numbers.get(key) for offer in offers)
        with_text = _first_named(offer.all_text.get(key) for offer in offers)
        if with_numbers and with_text:
            raise EvenhandError(
                f"The column {quoted(name)} holds numbers at site {quoted(with_numbers)}, but text "
                f"at site {quoted(with_text)}. Write it the same way at both, or list it under "
                "`categorical`, or list the text under `missing`."
            )


def check_site(encoding: Encoding, holdings: Holdings) -> tuple[str, ...]:
    """Refuses a joining site that an existing encoding does not fit, and returns its warnings."""
    where = f"Site {listed(site.name for site in holdings.sites)}"
    table = with_every_feature(holdings.features, encoding)
    if barred := [name for name in encoding.names if name_key(name) in holdings.withheld]:
        raise EvenhandError(
            f"{where} keeps {listed(barred)} from being a feature, but the run's models read it. "
            "Train again with this site included, or change its `sensitive` or `unit`."
        )

    warnings = []
    for name, texts in encoding.unreadable(table).items():
        if texts > table.height / 2:
            raise EvenhandError(
                f"{where} has text in {quoted(name)}, where the run's models read numbers. Write "
                "it as the other sites do, or list marks for no value under `missing`."
            )
        warnings.append(stray_text_warning(name, texts))
    unknown_rows = encoding.unknown(encoding.transform(table))
    mostly_unknown = [name for name, rows in unknown_rows.items() if len(rows) > table.height / 2]
    if mostly_unknown:
        warnings.append(
            f"In most rows, the run's models do not know the category in {listed(mostly_unknown)}. "
            "Check that it is written as at the other sites."
        )
    return tuple(warnings)


def stray_text_warning(name: str, texts: int) -> str:
    return (
        f"{quoted(name)} is read as numbers, and text in it as missing ({counted(texts, 'cell')})."
        " If it holds codes, list it under `categorical`."
    )


def _first_named(names: Iterable[str | None]) -> str | None:
    """The first in sorted order, so that it does not matter which host holds which site."""
    return min((name for name in names if name is not None), default=None)


def _renaming_hints(names: dict[str, str], offers: Sequence[Columns]) -> list[str]:
    """Two columns with like names, which no site has both of, are probably one."""
    by_site = {site: set(keys) for offer in offers for site, keys in offer.present.items()}
    hints = []
    for key in names:
        sites_with = sorted(site for site, keys in by_site.items() if key in keys)
        if len(sites_with) == len(by_site):
            continue
        beside_it = set().union(*(by_site[site] for site in sites_with))
        for other in (name for name in names if name > key and name not in beside_it):
            if not are_near(key, other):
                continue
            other_site = min(site for site, keys in by_site.items() if other in keys)
            hints.append(
                f"Site {quoted(sites_with[0])} has {quoted(names[key])}, and site "
                f"{quoted(other_site)} has {quoted(names[other])}. They count as two columns. If "
                "they are one, give it one name with `rename`."
            )
    return hints
