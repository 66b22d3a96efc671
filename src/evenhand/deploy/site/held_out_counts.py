"""A site's contribution to the sum that judges `federation_fairness`."""

from dataclasses import replace

import numpy as np

from evenhand.across_sites.groups import grouping_label, labels_of
from evenhand.config.names import name_key
from evenhand.dataset.holdings import Grouping, SiteData
from evenhand.deploy.held_out_sum import AskHeldOut, HeldOutCounts
from evenhand.evidence.decisions import decide, decide_split
from evenhand.evidence.selections import selections
from evenhand.fairness.definitions import DEFINITIONS, RATES, SHARE_SELECTED
from evenhand.fairness.tally import Tally
from evenhand.fairness.tally_sums import WIDTH, to_sums
from evenhand.federation.trained import Sent, TrainedFederation
from evenhand.runtime.randomness import key

_HASHES = 1 << 20  # Sums of their squares stay far within 64 bits.


def held_out_counts(trained: TrainedFederation, asked: AskHeldOut) -> HeldOutCounts:
    (own,) = trained.sites
    assert own.own_only is not None
    site, design = own.data, trained.design
    needs_label = [DEFINITIONS[bound.definition].needs_label for bound in trained.shared_bounds]

    def laid_out(tallies: list[Tally], *, by_label: bool) -> np.ndarray:
        return _in_agreed_order(site, tallies if by_label else [*map(_of_no_label, tallies)], asked)

    split = decide_split(own.model, design, site, site.test)
    own_only = decide(own.own_only, design, site, site.test)
    together = laid_out(split.tallies(DEFINITIONS["demographic_parity"]), by_label=False)
    return HeldOutCounts(
        final=laid_out(split.labelled.tallies, by_label=any(needs_label)),
        own_only=laid_out(own_only.tallies, by_label=any(needs_label)),
        with_unlabelled=np.zeros_like(together) if all(needs_label) else together,
        values=_hashed_values(site.test.groupings[0]),
    )


def as_sent(counts: HeldOutCounts) -> Sent:
    """For the site's report, beside what its host has sent."""
    numbers = sum(array.size for array in counts.arrays().values())
    return Sent(HeldOutCounts.__name__, HeldOutCounts.__doc__ or "", 1, numbers, summed=True)


def _of_no_label(tally: Tally) -> Tally:
    """Only who was selected. Other rates' sizes would tell of the labels."""
    selected = selections(tally).as_tally(tally.name, ())
    sizes = selected.sizes(SHARE_SELECTED)
    return replace(selected, effective={rate.name: sizes for rate in RATES})


def _in_agreed_order(site: SiteData, tallies: list[Tally], asked: AskHeldOut) -> np.ndarray:
    by_grouping = asked.by_grouping
    blocks = {name: np.zeros((len(groups) + 1, WIDTH)) for name, groups in by_grouping.items()}
    for grouping, tally in zip(site.test.groupings, tallies, strict=True):
        name, labels = grouping_label(site, grouping), labels_of(site, grouping)
        if name in blocks:  # It is not, if no site has a group in it.
            blocks[name][[*map(by_grouping[name].index, labels), -1]] = to_sums(tally)
    return np.concatenate(list(blocks.values()))


def _hashed_values(grouping: Grouping) -> np.ndarray:
    columns = sorted(grouping.values, key=name_key) if len(grouping.values) > 1 else []
    moments = np.zeros((len(columns), 3), np.int64)
    for place, column in enumerate(columns):
        hashes = np.array([key(0, name_key(value)) % _HASHES for value in grouping.values[column]])
        moments[place] = len(hashes), hashes.sum(), hashes @ hashes
    return moments
