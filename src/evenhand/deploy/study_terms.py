"""The keys of the operator's federation file that bind every site, besides the `Plan`.

A site holds its settings to them, and never its rows: if a refusal depended on the rows, an
operator could find a site's largest value by trying one `range` after another.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pydantic import Field

from evenhand.config import Federation, load_federation
from evenhand.config.dictionary import ColumnEntry, Dictionary
from evenhand.config.federation import SOURCE_KEYS
from evenhand.config.names import entry_for, listed, name_key, quoted
from evenhand.config.plan import Plan
from evenhand.config.settings import SiteKeys
from evenhand.config.values import Names, Table, Values
from evenhand.dataset.holdings import Holdings, LabelValues
from evenhand.deploy import wire
from evenhand.errors import EvenhandError
from evenhand.methods import METHODS
from evenhand.store.toml import settings_text
from evenhand.tables import cells


class StudyTerms(Table):
    positive: Values | None = None
    drop: Names = ()
    features: Names | None = None
    categorical: Names = ()
    dictionary: Dictionary = Field(default_factory=dict)

    def applied_to(self, federation: Federation, plan: Plan) -> Federation:
        """A site's own file, with the run's columns, order of classes and bounds too.

        It refuses another dictionary, or other classes.
        """
        for name, entry in self.dictionary.items():
            if not _is_within(entry_for(name, federation.dictionary) or ColumnEntry(), entry):
                wanted = entry.model_dump(include={"measured_in", "range", "values"})
                shown = ", ".join(f"{key} = {value!r}" for key, value in wanted.items() if value)
                detail = f"The run's dictionary has {shown} for {quoted(name)}. Copy that entry."
                raise wire.Refused("dictionary", detail)
        added: dict[str, Any] = {
            key: names
            for key in ("drop", "categorical")
            if (names := _union(getattr(federation, key), getattr(self, key))) is not None
        }
        if self.features is not None and self.features != federation.features:
            own = set(map(name_key, federation.features or self.features))
            added["features"] = [name for name in self.features if name_key(name) in own]
        if (classes := _in_order_of_run(federation.classes, plan.classes)) != federation.classes:
            added["classes"] = classes
        if plan.federation_fairness != federation.federation_fairness:
            added["federation_fairness"] = plan.federation_fairness
        if not added:
            return federation
        keys = federation.to_json()
        for name, site in federation.sites.items():
            keys["sites"][name] |= site.model_dump(include={*SOURCE_KEYS}, exclude_none=True)
        return load_federation(keys | added)

    def check_positive_in_rows(self, labels: LabelValues) -> None:
        if self.positive and (wrong := _on_the_other_side(labels, self.positive)):
            detail = (
                f"The run's `positive` is {listed(self.positive)}, but this site's puts "
                f"{listed(wrong)} in the other class. Use the run's, with `recode` if need be."
            )
            raise wire.Refused("positive", detail)

    def check_positive_in_settings(self, federation: Federation) -> None:
        """For a private run. The other check would tell whether any row has a given label."""
        own = federation.positive or ("1",)  # Without the key, labels are truth values.
        if self.positive and _meanings(own) != _meanings(self.positive):
            detail = (
                f"The run's `positive` is {listed(self.positive)}. In a private run this site's "
                "must be the same. Use the run's, with `recode` if need be."
            )
            raise wire.Refused("positive", detail)

    def bound(self, holdings: Holdings) -> Holdings:
        """With the run's dictionary, and only the run's own names in `unfound`."""
        named = (*self.drop, *self.categorical, *(self.features or ()))
        lacked = set(map(name_key, holdings.unfound))
        unfound = tuple(name for name in named if name_key(name) in lacked)
        # The site's own dictionary may have been drafted from its rows.
        return replace(holdings, unfound=unfound, dictionary=self.dictionary)


def terms_of(federation: Federation) -> dict[str, Any]:
    """As they are sent."""
    return {k: value for k, value in federation.to_json().items() if k in StudyTerms.model_fields}


def check_operators_file(federation: Federation, plan: Plan) -> None:
    """Refuses the keys that only a site's own file can apply."""
    own_keys = set(SiteKeys.model_fields)
    if METHODS[plan.method].tracks and federation.track is None:
        own_keys -= {"fairness", "sensitive"}  # They say what to track.
    if plan.federation_fairness:
        own_keys.remove("aim")  # It is that of those bounds.
    ignored = federation.model_fields_set & (own_keys - {"drop"})
    for entry in federation.sites.values():
        ignored |= entry.model_fields_set & own_keys
    if ignored:
        raise EvenhandError(
            f"{federation.origin}: `{min(ignored)}` would have no effect there, since each site "
            "sets it in its own kit. Remove it from the operator's file."
        )


def overruled(federation: Federation, plan: Plan) -> Iterator[str]:
    """Warnings for the keys of a site's own file that the operator's has decided otherwise."""
    for key in ("method", "model", "interactions", "training", "federation_fairness"):
        if key in federation.model_fields_set and getattr(federation, key) != getattr(plan, key):
            yield f"The run has the operator's `{key}`, and not the one in this site's file."
    if cells.value_keys(federation.classes) != cells.value_keys(plan.classes):
        yield f"The classes, and their scores, are in the run's order: {listed(plan.classes)}."


def _in_order_of_run(own: Values, of_run: Values) -> Values:
    """The site's own spellings. A class's place is all that names it in a sum."""
    own_keys, run_keys = cells.value_keys(own), cells.value_keys(of_run)
    if sorted(own_keys) == sorted(run_keys):
        return tuple(own[own_keys.index(key)] for key in run_keys)
    if not of_run:
        detail = "The run's label is a yes or no, and this site's file has `classes`."
    else:
        detail = (
            f"The run has {settings_text({'classes': of_run}).strip()}. Put that in this site's "
            "file in place of its own `classes` or `positive`, even if no row here has one of "
            "them, and translate other words with `recode`."
        )
    raise wire.Refused("classes", detail)


def _union(own: tuple[str, ...], of_run: tuple[str, ...]) -> list[str] | None:
    """None if the run adds nothing."""
    more = [name for name in of_run if name_key(name) not in map(name_key, own)]
    return [*own, *more] if more else None


def _is_within(own: ColumnEntry, agreed: ColumnEntry) -> bool:
    """Whether every file that suits the site's entry suits the run's."""
    if agreed.measured_in and name_key(own.measured_in or "") != name_key(agreed.measured_in):
        return False
    if agreed.range and not (
        own.range and agreed.range[0] <= own.range[0] and own.range[1] <= agreed.range[1]
    ):
        return False
    if agreed.values is None:
        return True
    return bool(own.values) and {*cells.value_keys(own.values or ())} <= {
        *cells.value_keys(agreed.values)
    }


def _meanings(values: Values) -> set[str]:
    keys = {key.strip(cells.PUNCTUATION) for key in cells.value_keys(values)}
    return keys | cells.synonyms(keys).keys()


def _on_the_other_side(labels: LabelValues, positive: Values) -> list[object]:
    """A site whose label has other words than the run's must have its own `positive`."""
    agreed = _meanings(positive)

    def is_agreed(value: Any) -> bool:
        return cells.value_keys([value])[0].strip(cells.PUNCTUATION) in agreed

    positives = labels.positives or (labels.positive,)
    wrong: list[object] = [*filter(is_agreed, labels.negatives or (labels.negative,))]
    if any(map(is_agreed, positives)):
        wrong += [value for value in positives if not is_agreed(value)]
    return wrong
