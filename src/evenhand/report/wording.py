"""Verdicts in plain words, for the report and the terminal. All of it is text, never markup."""

import re
from collections.abc import Iterable, Mapping
from typing import TypeVar

from evenhand.config.names import counted, name_key
from evenhand.evidence.cautions import CONSTANT_OPENING, ROUNDING, beside
from evenhand.evidence.judging import Json
from evenhand.fairness.counts import rows_in
from evenhand.fairness.definitions import DEFINITIONS
from evenhand.fairness.verdicts import Estimate

# Most in need of attention first.
VERDICTS = ("violated", "undefined", "inconclusive", "met")

_T = TypeVar("_T")

_NUMBER = re.compile(r"((?:(?<!\w)-)?\d+(?:\.\d+)?)")
_LOWEST_BAND = re.compile(r"(?<!to )under (?=-?\d)")
_NAMED = 4
_VALUES_NAMED = 12
_STRONG_PROXY = 0.3
_ASKS = {
    "demographic_parity": "every group is given {0} equally often",
    "equal_opportunity": "among people who truly have {0}, every group is given it equally often",
    "predictive_equality": "among people who do not truly have {0}, every group is given it "
    "equally often",
    "equalized_odds": "among people with the same true label, every group is given {0} equally "
    "often",
    "accuracy_parity": "the decision to give or withhold {0} is right equally often in every group",
    "predictive_parity": "a decision of {0} is right equally often in every group",
    "selection_ratio": "every group is given {0} at least {1:g}% as often as any other",
}
_ANSWERS = {
    "met": "The model meets this.",
    "violated": "The model does not meet this.",
    "inconclusive": "There are too few rows to tell whether the model meets this.",
    "undefined": "This could not be measured.",
}


def named(value: object) -> str:
    return f"“{value}”"


def in_order(groups: Mapping[str, _T]) -> list[tuple[str, _T]]:
    """By name, with numbers and bands in rising order: 2 before 10, "under 30" before "30 to"."""

    def key(item: tuple[str, _T]) -> list[str | float]:
        parts = _NUMBER.split(_LOWEST_BAND.sub("", item[0].casefold()))
        return [float(part) if index % 2 else part for index, part in enumerate(parts)]

    return sorted(groups.items(), key=key)


def figure(value: float | None) -> str:
    return "–" if value is None or value != value else f"{value:.3f}"


def ends(entry: Json) -> list[str]:
    """An interval's ends, with digits enough to show which side of the tolerance each is on."""
    return [gap(entry, end) for end in ("low", "high") if entry[end] is not None]


def gap(entry: Json, key: str) -> str:
    """One of a constraint's figures, never rounded to a tolerance that it differs from."""
    value, tolerance = entry.get(key), entry.get("tolerance")
    return figure(value) if value is None or tolerance is None else beside(value, tolerance)


def percent(value: float | None) -> str:
    return "–" if value is None or value != value else f"{value:.1%}"


def title(definition: str) -> str:
    return definition.replace("_", " ").capitalize()


def bound(definition: str, tolerance: float) -> str:
    return f"{'≥' if DEFINITIONS[definition].is_ratio else '≤'} {tolerance:g}"


def series(items: Iterable[str], rest: str = "more") -> str:
    """'a, b and c', cut short when there are many."""
    parts = list(items)
    if len(parts) > _NAMED:
        parts[_NAMED - 1 :] = [f"{len(parts) - _NAMED + 1:,} {rest}"]
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def favourable(site: Json, label: str | None = None) -> str:
    if "favourable" not in site:
        return "the favourable decision"
    return _outcome(site.get("favourable_values", [site["favourable"]]), label)


def positive(labels: Json, label: str | None) -> str:
    return _outcome(labels.get("positives") or [labels["positive"]], label)


def _outcome(values: list[object], label: str | None) -> str:
    """Every value of a class."""
    names = [named(value) for value in values[:_VALUES_NAMED]]
    if len(values) > _VALUES_NAMED:
        names.append(counted(len(values) - _VALUES_NAMED, "other value"))
    either = " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    return f"{label} {either}" if label else either


def asks(definition: str, tolerance: float, selected: str) -> str:
    wanted = _ASKS[definition].format(selected, 100 * tolerance)
    if not DEFINITIONS[definition].is_ratio:
        wanted += f", to within {100 * tolerance:g} in 100"
    return f"The site asks that {wanted}."


def answer(site: Json, definition: str, entry: Json) -> str:
    if entry["verdict"] == "met" and not_covered(entry):
        # Only release 0.1.0 gave this verdict.
        return "The model meets this only for the groups that could be measured."
    if entry["verdict"] != "inconclusive":
        return _ANSWERS[entry["verdict"]]
    if site.get("guaranteed"):
        return "The reserved rows show that the model meets this. The held-out rows cannot tell."
    if missed_in_training(definition, entry):
        return "The model misses this on its own training rows, and is not shown to meet it."
    if not_covered(entry) or _blanks_could_overturn(definition, entry):
        return "A part of this could not be judged, so the model is not shown to meet it."
    return _ANSWERS["inconclusive"]


def missed_in_training(definition: str, entry: Json) -> bool:
    trained = entry.get("train")
    return trained is not None and _excess(definition, entry, "train") > ROUNDING


def _blanks_could_overturn(definition: str, entry: Json) -> bool:
    if "worst_case" not in entry:
        return False
    return _excess(definition, entry, "test") <= 0 <= _excess(definition, entry, "worst_case")


def _excess(definition: str, entry: Json, key: str) -> float:
    return DEFINITIONS[definition].excess(entry[key], entry["tolerance"])


def extremes(found: Estimate) -> str:
    """The two groups that make the gap."""
    if not found.comparisons:
        return ""
    widest = next(one for one in found.comparisons if (one.gap == found.gap).any())
    opening = f"By {widest.tally.name}, the {widest.rate.name}"
    if widest.rates.min() == widest.rates.max():
        return f"{opening} is {percent(widest.rates[0])} in each group."
    order = widest.rates.argsort()
    rows = rows_in(widest.rate.denominator, widest.tally.counts)[widest.members]
    least, most = (
        f"{percent(widest.rates[end])} for {named(widest.tally.groups[widest.members[end]])} "
        f"({counted(int(rows[end]), 'row')})"
        for end in (order[0], order[-1])
    )
    return f"{opening} runs from {least} to {most}."


def conclusion(definition: str, entry: Json) -> str:
    if entry["verdict"] == "undefined":
        return "There is no gap to judge: the held-out rows do not give two rates to compare."
    is_ratio = DEFINITIONS[definition].is_ratio
    limit = f"the {'floor' if is_ratio else 'tolerance'} of {entry['tolerance']:g}"
    inside, outside = ("above", "below") if is_ratio else ("within", "past")
    ending = {
        "met": f"all of it {inside} {limit}",
        "violated": f"all of it {outside} {limit}",
        "inconclusive": f"on both sides of {limit}",
    }[entry["verdict"]]
    return (
        f"That is a {'ratio' if is_ratio else 'gap'} of {gap(entry, 'test')}, with a 95% "
        f"interval from {' to '.join(ends(entry))}, {ending}."
    )


def not_carried_over(definition: str, entry: Json) -> str:
    """Empty unless a constraint that held in training is violated."""
    held = entry.get("train") is not None and not missed_in_training(definition, entry)
    if entry["verdict"] != "violated" or not held:
        return ""
    return (
        f"It held on the training rows, at {gap(entry, 'train')}, and did not carry over to new "
        "ones."
    )


def to_settle(definition: str, entry: Json) -> str:
    """Empty unless the verdict is inconclusive."""
    if "more_rows" not in entry:
        return ""
    if not entry["more_rows"]:
        if columns := entry.get("unjudged_columns"):
            return f"Settling it needs rows of two groups or more in {series(map(named, columns))}."
        if entry.get("left_out"):
            return "Settling it needs rows on which the undefined rate can be measured."
        if _blanks_could_overturn(definition, entry):
            return "Settling it needs the blanks filled in, not more rows."
        return (
            "The figure is so near its tolerance that no practical number of rows would settle it."
        )
    rows = "more held-out rows" if "train" in entry else "more rows"
    wanted: list[str] = []
    grouping = None
    for more in entry["more_rows"]:
        column = "" if more["grouping"] == grouping else f"{more['grouping']} "
        wanted.append(f"{more['rows']:,} {'' if wanted else rows + ' '}of {column}")
        wanted[-1] += named(more["group"])
        grouping = more["grouping"]
    if entry["assumed_rates"] == "equal":
        condition, past = "the groups' true rates are equal", False
    else:
        condition = "the rates stay as measured"
        past = _excess(definition, entry, "test") > 0
    return (
        f"About {series(wanted, 'other groups’ rows')} would settle it: as "
        f"{'violated' if past else 'met'}, if {condition}."
    )


def not_covered(entry: Json) -> str:
    """The groups, and the sensitive columns, of which a verdict says nothing."""
    left_out: dict[str, list[str]] = {}
    for one in entry.get("left_out", ()):
        left_out.setdefault(f"the {one['rate']} of {one['grouping']}", []).append(one["group"])
    groups = [f"{rate} {series(map(named, names))}" for rate, names in left_out.items()]
    columns = entry.get("unjudged_columns") or [
        name for name, part in entry.get("columns", {}).items() if part["verdict"] == "undefined"
    ]
    missing = ", nor of ".join(groups) or series(map(named, columns))
    return f"This says nothing of {missing}, for lack of rows." if missing else ""


def blanks(definition: str, entry: Json) -> str:
    """Empty unless rows with a blank have widened the interval."""
    if "unjudged_rows" not in entry:
        return ""
    kind = "ratio" if DEFINITIONS[definition].is_ratio else "gap"
    return (
        f"The interval allows for {counted(entry['unjudged_rows'], 'row')} with a blank, which at "
        f"worst would make the {kind} {gap(entry, 'worst_case')}."
    )


def guarantee(site: Json) -> str:
    if not site.get("guaranteed") or "guarantee" not in site:
        return ""
    checked = site["guarantee"]
    return (
        f"Guaranteed: {counted(checked['rows'], 'row')} reserved for this one check show, at "
        f"{checked['confidence'] * 100:g}% confidence, that every constraint holds."
    )


def usefulness(site: Json, detail: Json | None) -> str:
    """A site's accuracy beside its rivals', in one sentence."""
    if site.get("accuracy") is None:
        return ""
    rivals = {"always guessing the commoner label": site.get("majority_accuracy")}
    if detail and detail["alone"]:
        rivals["training alone"] = detail["alone"]["accuracy"]
    if detail and detail["unconstrained"] and site.get("fairness"):
        rivals[unconstrained(detail["unconstrained"])] = detail["unconstrained"]["accuracy"]
    others = series(f"{percent(v)} for {name}" for name, v in rivals.items() if v is not None)
    against = f", against {others}" if others else ""
    return f"Right on {percent(site['accuracy'])} of held-out rows{against}."


def is_retrained(baseline: Json) -> bool:
    """Whether no site's constraint had any part in this model."""
    return baseline.get("basis") == "retrained"


def unconstrained(baseline: Json) -> str:
    if is_retrained(baseline):
        return "a model with no constraint"
    return "a partly constrained refit"


def cost(site: Json, baseline: Json) -> str:
    change = site["accuracy"] - baseline["accuracy"]
    moved = f"from {percent(baseline['accuracy'])} to {percent(site['accuracy'])}"
    if not change:
        return f"The constraints cost no accuracy: it is {percent(site['accuracy'])} either way."
    if change > 0:
        return f"The constraints cost no accuracy on these rows: it went {moved}."
    return f"The constraints cost {-100 * change:.1f} points of accuracy: it fell {moved}."


def stand_ins(grouping: str, proxies: list[tuple[str, float]]) -> str:
    if not proxies:
        return f"The training rows have no two groups of {named(grouping)} to tell apart."
    own = set(map(name_key, [grouping, *grouping.split(" & ")]))
    read = series(named(name) for name, _ in proxies if name_key(name) in own)
    strong = series(named(n) for n, v in proxies if v >= _STRONG_PROXY and name_key(n) not in own)
    opening = f"The model reads {read} itself. " if read else ""
    if strong:
        return f"{opening}{strong} can stand in for {named(grouping)}."
    return f"{opening}No stand-in for {named(grouping)} reaches {_STRONG_PROXY}."


def notes(site: Json, entry: Json | None) -> list[str]:
    """A few words for a table, where there is no room for the warnings themselves."""
    found = [
        "constant" if is_constant(site) else "",
        "partly judged" if entry and entry["test"] is not None and not_covered(entry) else "",
        "rows with blanks" if entry and "unjudged_rows" in entry else "",
        {True: "guaranteed", False: "not guaranteed", None: ""}[site.get("guaranteed")],
    ]
    return list(filter(None, found))


def worst_verdict(site: Json) -> str | None:
    """A deployed site may share this one word, as `verdict`, and keep its constraints private."""
    if site.get("verdict") in VERDICTS:
        return site["verdict"]
    return min(
        (entry["verdict"] for entry in site.get("fairness", {}).values()),
        key=VERDICTS.index,
        default=None,
    )


def by_attention(sites: Json) -> list[str]:
    """Site names: violations, then constant models, then by verdict and by excess."""

    def urgency(name: str) -> tuple[int, bool, float]:
        site = sites[name]
        excesses = [
            _excess(definition, entry, "test")
            for definition, entry in site.get("fairness", {}).items()
            if entry["test"] is not None
        ]
        rank = VERDICTS.index(worst_verdict(site) or "met")
        return min(rank, 1), not is_constant(site), rank - max(excesses, default=-1)

    return sorted(sites, key=urgency)


def is_constant(site: Json) -> bool:
    return any(text.startswith(CONSTANT_OPENING) for text in site.get("warnings", ()))
