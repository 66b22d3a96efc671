"""`evenhand.init`."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from evenhand.api.types import FilePath, TableSource, Values
from evenhand.config import Value
from evenhand.drafting.draft import Draft, draft_federation
from evenhand.drafting.site_tables import table_keys
from evenhand.errors import EvenhandError

# A starting point, which the command tells the user to check.
_DEFAULT_FAIRNESS = {"demographic_parity": 0.05}


def init(
    tables: TableSource | Iterable[FilePath] | Mapping[str, TableSource],
    *,
    label: str,
    sensitive: str | Sequence[str],
    positive: Values | None = None,
    classes: Sequence[Value] | None = None,
    site_column: str | None = None,
    fairness: Mapping[str, float] | None = None,
    favourable: Value | None = None,
    unit: str | None = None,
    weight: str | None = None,
    drop: Sequence[str] | None = None,
    columns: Sequence[str] | None = None,
    missing: Sequence[Value] | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    decimal: str | None = None,
    out: FilePath | None = None,
    force: bool = False,
) -> Draft:
    """Looks at the sites' tables, drafts a federation's settings, and says what to check.

    Args:
        tables: One table, a list of files, or a mapping from site names to tables. A file such as
            `north-test.csv` becomes the `test` of `north.csv`, and `north-unlabelled.csv` its
            `unlabelled`.
        label: The column to predict.
        sensitive: The columns that define groups.
        positive: The label values that count as positive.
        classes: The label's three or more values, in order. With neither this nor `positive`,
            they are found in the tables.
        site_column: The column that splits one table into sites.
        fairness: Each definition's tolerance. The default is demographic parity at 0.05.
        favourable: The label value that is good for the person.
        unit: The column whose rows are one person where they share a value.
        weight: The column that says how much each row counts.
        drop: Columns that are no features.
        columns: The columns' names, for files with no header.
        missing: More marks for a missing value.
        encoding: The files' text encoding.
        sheet: The Excel sheet to read.
        decimal: The decimal mark.
        out: A federation file to write the draft to.
        force: Replace `out` if it exists.
    """
    path = None if out is None else Path(out)
    if path is not None and path.exists() and not force:
        raise EvenhandError(f"{path} exists. Choose another --out, or replace it with --force.")
    given = {
        "label": label,
        "positive": positive,
        "classes": _as_list(classes),
        "sensitive": _as_list(sensitive),
        "fairness": dict(fairness or _DEFAULT_FAIRNESS),
        "favourable": favourable,
        "unit": unit,
        "weight": weight,
        "drop": _as_list(drop),
        "columns": _as_list(columns),
        "missing": _as_list(missing),
        "encoding": encoding,
        "sheet": sheet,
        "decimal": decimal,
    }
    settings = {key: value for key, value in given.items() if value is not None}
    return draft_federation(settings | table_keys(tables, site_column), path)


def _as_list(given: Sequence[Value] | None) -> list[Value] | None:
    if given is None:
        return None
    return [given] if isinstance(given, str) else list(given)
