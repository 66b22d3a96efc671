"""Monitoring's findings as sentences, for the page and the terminal. None of it is markup."""

from evenhand.config.names import counted
from evenhand.fairness.definitions import DEFINITIONS
from evenhand.monitoring.results import Against, Alarm, Changes, Monitoring
from evenhand.report import formatting
from evenhand.report.formatting import named
from evenhand.report.vocabulary import class_rates

_TITLES = {
    ("score", "score"): "The scores have moved",
    ("performance", "accuracy"): "Accuracy has fallen",
    ("performance", "auc"): "AUC has fallen",
    ("calibration", "intercept"): "Risks no longer match the outcomes",
    ("calibration", "slope"): "Risks have the wrong spread",
}


def extent(results: Monitoring) -> str:
    text = counted(results.rows, "row")
    if results.by is not None:
        periods = results.periods
        text += f" in {counted(len(periods), 'period')}, "
        text += span(periods[0].period, periods[-1].period)
    return text


def span(first: str | None, last: str | None) -> str:
    return f"{first}" if first == last else f"{first} to {last}"


def headline(results: Monitoring) -> str:
    violated = sum(one.verdict == "violated" for one in results.fairness.values())
    alarms = counted(len(results.alarms), "alarm") if results.alarms else "No alarm"
    if violated:
        return f"{alarms}, {'and' if results.alarms else 'but'} {counted(violated, 'violation')}."
    return f"{alarms}."


def alarm_title(alarm: Alarm) -> str:
    if alarm.kind == "column":
        return f"{named(alarm.name)} has moved"
    if alarm.kind == "constraint":
        return f"{formatting.title(alarm.name)} has worsened"
    title = _TITLES[alarm.kind, alarm.name]
    return title if alarm.of_class is None else f"{title} for {named(alarm.of_class)}"


def when(results: Monitoring, alarm: Alarm) -> str:
    """Empty if the table is one period."""
    if results.by is None:
        return ""
    if alarm.last == results.periods[-1].period:
        return f"since {alarm.since}, raised in {alarm.raised}"
    return f"in {span(alarm.since, alarm.last)}, raised in {alarm.raised}"


def constraint(results: Monitoring, name: str) -> str:
    one = results.fairness[name]
    if one.gap is None:
        return "No two groups could be compared."
    is_ratio = DEFINITIONS[name].is_ratio
    ends = " to ".join(formatting.ends(one.low, one.high, one.tolerance))
    during = "" if results.by is None else f" in {span(one.since, one.through)}"
    rate = f" in the {class_rates(tuple(results.by_class))[one.rate]}" if one.rate else ""
    return (
        f"The {'ratio' if is_ratio else 'gap'}{rate} by {one.grouping}, between "
        f"{' and '.join(map(named, one.between))}, is "
        f"{formatting.gap(one.gap, one.tolerance)} ({ends}){during}, and must be "
        f"{'at least' if is_ratio else 'at most'} {one.tolerance:g}."
    )


def changes(against: Against) -> str:
    return f"The other run would change {directions(against)}."


def directions(changes: Changes) -> str:
    text = (
        f"{changes.changed:,} of {counted(changes.rows, 'decision')} "
        f"({formatting.percent(changes.share_changed)})"
    )
    if changes.to_favourable is None:
        return text
    return (
        f"{text}: {changes.to_favourable:,} to favourable and {changes.to_unfavourable:,} to "
        "unfavourable"
    )
