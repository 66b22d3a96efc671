"""The groups of all sites, lined up by the hashes of their names, so that no name leaves a site.

Someone who can guess a name can test the guess. The sum does not show which site has which group.
"""

from collections.abc import Iterable, Sequence

from evenhand.config.names import name_key, quoted
from evenhand.dataset.holdings import Grouping, SiteData
from evenhand.errors import EvenhandError
from evenhand.runtime.randomness import key

# A label is the hash of how groups are defined, of a grouping and of a group, each this long.
_DIGITS = 16
_MUST_AGREE = (
    "`federation_fairness` compares the same groups at every site, so `sensitive`, `groups`, "
    "`intersect` and `favourable` must be the same at all of them."
)


def grouping_label(site: SiteData, grouping: Grouping) -> str:
    return _way_of_grouping(site) + _hashed(name_key(grouping.name))


def labels_of(site: SiteData, grouping: Grouping) -> list[str]:
    start = grouping_label(site, grouping)
    return [start + _hashed(group) for group in grouping.groups]


def all_labels(sites: Iterable[SiteData]) -> list[str]:
    """Sorted, so that a grouping's are together."""
    by_grouping = (labels_of(site, each) for site in sites for each in site.train.groupings)
    return sorted({label for labels in by_grouping for label in labels})


def grouping_of(label: str) -> str:
    return label[: 2 * _DIGITS]


def check_labels_agree(labels: Iterable[str]) -> None:
    if len({label[:_DIGITS] for label in labels}) > 1:
        raise EvenhandError(_MUST_AGREE)


def check_sites_agree(sites: Sequence[SiteData]) -> None:
    """For the sites of one host, before any training, and by name."""
    for site in sites[1:]:
        if _way_of_grouping(site) != _way_of_grouping(sites[0]):
            raise EvenhandError(
                f"{_MUST_AGREE} They differ between {quoted(sites[0].name)} and "
                f"{quoted(site.name)}. Set them at the top of the file."
            )


def _way_of_grouping(site: SiteData) -> str:
    settings, columns = site.settings, sorted(map(name_key, site.settings.sensitive))
    rules = [settings.group_rule(column) for column in columns]
    in_one_form = [
        sorted((name, sorted(map(str, values))) for name, values in rule.items())
        if isinstance(rule, dict)
        else [float(cut) for cut in rule]
        for rule in rules
    ]
    is_joint = settings.intersect or len(columns) == 1
    return _hashed(repr((columns, in_one_form, is_joint, bool(site.favours_positive))))


def _hashed(text: str) -> str:
    return f"{key(0, text):0{_DIGITS}x}"
