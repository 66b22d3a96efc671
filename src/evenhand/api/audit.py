"""`evenhand.audit`: the same verdicts as a run's, for any model's decisions."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from evenhand.api.types import ReadingKeys, TableSource, Values
from evenhand.config import Value
from evenhand.evidence.audit.settings import audit_settings
from evenhand.evidence.audit.table import audit_table
from evenhand.evidence.codec import audit_to_json


def audit(
    data: TableSource,
    *,
    prediction: str,
    sensitive: str | Sequence[str],
    fairness: Mapping[str, float],
    label: str | None = None,
    positive: Values | None = None,
    classes: Sequence[Value] | None = None,
    favourable: Value | None = None,
    site_column: str | None = None,
    unit: str | None = None,
    weight: str | None = None,
    groups: Mapping[str, Sequence[float] | Mapping[str, Values]] | None = None,
    intersect: bool = True,
    **reading: Unpack[ReadingKeys],
) -> dict[str, Any]:
    """Judges any model's decisions for fairness.

    Args:
        data: A file, or a pandas or Polars frame, with one decision in each row.
        prediction: The column of decisions. Scores are refused.
        sensitive: The column, or columns, whose groups are compared.
        fairness: Each definition to judge, with its tolerance.
        label: The column of true labels. Definitions that compare selection rates need none.
        positive: The value, or values, of the positive class, unless it is 1, true or yes.
        classes: In place of `positive`, the three or more values of the decisions and the label.
        favourable: The value that is good for the person. By default, the positive class. With
            `classes`, the only class to compare; by default they all are.
        site_column: A column whose values are each judged on their own. Without it there is one
            site, named "all".
        unit: A column whose rows are one person where they share a value.
        weight: A column that says how much each row counts. A row of weight 0 is left out.
        groups: By sensitive column, the cut points of its bands, or the values to merge into
            each group.
        intersect: Whether to judge the intersections of the sensitive columns, or each apart.
        **reading: How to read the table, as in a federation file: `columns`, `missing`,
            `encoding`, `sheet`, `decimal`, `rename`, `scale` and `recode`.

    Returns:
        A dictionary in the shape of results.json, less the fields about training.

    Raises:
        EvenhandError: If an argument is wrong, or the table cannot be read or lacks a column.
    """
    arguments = {
        "prediction": prediction,
        "label": label,
        "site_column": site_column,
        "positive": positive,
        "classes": classes,
        "sensitive": sensitive,
        "fairness": fairness,
        "favourable": favourable,
        "unit": unit,
        "weight": weight,
        "groups": groups or {},
        "intersect": intersect,
    }
    return audit_to_json(audit_table(data, audit_settings(arguments, reading)))
