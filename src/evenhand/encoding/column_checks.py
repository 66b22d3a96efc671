"""Whether sites' columns fit together: with each other, or with an encoding that exists."""

from collections.abc import Iterable, Sequence

from evenhand.config.names import counted, listed, name_key, nearest, quoted
from evenhand.dataset.holdings import Holdings
from evenhand.encoding.features import Encoding
from evenhand.encoding.messages import Columns
from evenhand.errors import EvenhandError


def shared_columns(offers: Sequence[Columns]) -> dict[str, str]:
    """The key and name of each column that no site withholds. Every site must have them all."""
    withheld = {key for offer in offers for key in offer.withheld}
    present = {key for offer in offers for key in offer.present}
    names = {
        key: _first_named(offer.spellings.get(key) for offer in offers) or key
        for key in sorted(present - withheld)
    }
    site_lacking = {key: site for key in names if (site := _first_site_lacking(key, offers))}
    if site_lacking:
        raise _lacking_column_error(site_lacking, names, offers)
    return names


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
    table = holdings.features
    if barred := [name for name in encoding.names if name_key(name) in holdings.withheld]:
        raise EvenhandError(
            f"{where} keeps {listed(barred)} from being a feature, but the run's models read it. "
            "Train again with this site included, or change its `sensitive`, `unit` or `drop`."
        )
    for site in holdings.sites:
        # Encoding no rows is enough to refuse a site that lacks a column.
        present = [name for name in table.columns if name_key(name) not in site.absent]
        encoding.transform(table[present].clear(), f"The data of {quoted(site.name)}")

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


def _first_site_lacking(key: str, offers: Sequence[Columns]) -> str | None:
    # A host that does not mention a column lacks it at all of its sites.
    return _first_named(
        offer.absent.get(key) if key in offer.present else offer.first_site for offer in offers
    )


def _lacking_column_error(
    site_lacking: dict[str, str], names: dict[str, str], offers: Sequence[Columns]
) -> EvenhandError:
    """About the first column that some site lacks."""
    key, site = next(iter(site_lacking.items()))
    site_with_it = _first_named(offer.present.get(key) for offer in offers)
    # A column with two names is lacked twice: under each name, by a different site.
    lacked_elsewhere = [names[other] for other in site_lacking if site_lacking[other] != site]
    other_name = nearest(key, lacked_elsewhere)
    hint = f" Is {quoted(other_name)} the same column?" if other_name else ""
    all_lacked = listed(names[other] for other in site_lacking)
    return EvenhandError(
        f"Site {quoted(site)} has no column {quoted(names[key])}, but site {quoted(site_with_it)} "
        f"does.{hint} Every site needs every feature, even if blank. Give the files the same "
        f"columns, or list {all_lacked} under `drop`."
    )
