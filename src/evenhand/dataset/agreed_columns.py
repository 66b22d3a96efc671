"""Holds each site's header to the dictionary: a column may be lacking, but not misnamed."""

from collections.abc import Collection, Iterator, Sequence

from evenhand.config import Federation
from evenhand.config.names import are_near, listed, name_key, nearest, quoted
from evenhand.dataset.site_sets import Caution, SiteSet
from evenhand.dataset.sources import Sources
from evenhand.errors import EvenhandError
from evenhand.tables.layout.header import UNNAMED

# With more columns outside the dictionary than this, naming them would not help.
_FEW_UNLISTED = 6


def check_agreed_columns(
    federation: Federation,
    sources: Sources,
    site_sets: Sequence[SiteSet],
    withheld: Collection[str],
    *,
    is_whole_federation: bool,
) -> Iterator[Caution]:
    """Warns of the dictionary's features that a site lacks, and refuses a likely other name."""
    entries = {name_key(name): name for name in federation.dictionary}
    if not entries:
        return
    listed_or_used = {*entries, *withheld}
    allowed = set(entries if federation.features is None else map(name_key, federation.features))
    expected = {key: name for key, name in entries.items() if key in allowed - set(withheld)}
    anywhere = {key: name for file in sources.files for key, name in file.header.items()}
    nowhere = [key for key in entries if key not in anywhere] if is_whole_federation else []
    unlisted_anywhere = [name for key, name in anywhere.items() if key not in listed_or_used]
    for key in nowhere:
        # A site that drops it has said that it knows of the column.
        if all(key not in site_set.dropped for site_set in site_sets):
            yield _unmatched_entry(federation, entries[key], unlisted_anywhere, sources.where)
        expected.pop(key, None)

    for site_set in site_sets:
        header, settled = site_set.data.header, {*site_set.dropped, *site_set.data.row_names}
        lacked = [n for key, n in expected.items() if key not in header and key not in settled]
        if not lacked:
            continue
        unlisted = [
            name
            for key, name in header.items()
            if key not in listed_or_used and key not in settled and not UNNAMED.fullmatch(key)
        ]
        _refuse_near_names(site_set, lacked, unlisted, sources)
        warning = f"The table lacks {listed(lacked)} of the dictionary, so the model goes without."
        if 0 < len(unlisted) <= _FEW_UNLISTED:
            warning += f" If {listed(unlisted)} holds the same, say so with `rename`."
        yield from (Caution(site.name, warning) for site in site_set.sites)


def _unmatched_entry(federation: Federation, name: str, unlisted: list[str], where: str) -> Caution:
    problem = f"The dictionary has the column {quoted(name)}, which is not in {where}."
    if close := nearest(name, unlisted):
        raise EvenhandError(
            f"{federation.origin}: {problem} Did you mean {quoted(close)}? Correct or remove the "
            f"entry, or give the column that name with `rename`."
        )
    return Caution(None, f"{problem} Check its spelling, or give a column that name with `rename`.")


def _refuse_near_names(
    site_set: SiteSet, lacked: list[str], unlisted: list[str], sources: Sources
) -> None:
    for name in lacked:
        for other in unlisted:
            both = {name_key(name), name_key(other)}
            if not are_near(name, other) or any(both <= f.header.keys() for f in sources.files):
                continue
            own = site_set.settings.own_name(other)
            raise EvenhandError(
                f"{site_set.where}: the dictionary's "
                f"column {quoted(name)} is not there, but {quoted(other)} is. If they are the "
                f"same, give the site rename = {{ {quoted(own)} = {quoted(name)} }}. If not, give "
                f"it drop = [{quoted(name)}]."
            )
