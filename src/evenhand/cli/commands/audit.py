"""evenhand audit"""

import json
import tomllib
from typing import Annotated, Any

import typer

from evenhand.cli.console import note
from evenhand.cli.options import (
    Classes,
    DecimalMark,
    FailOnViolation,
    FailUnlessMet,
    Fairness,
    Sheet,
    TableArgument,
    TextEncoding,
    Unit,
    Weight,
    keys_as_options,
    parse_classes,
    parse_fairness,
)
from evenhand.errors import EvenhandError


def register(app: typer.Typer) -> None:
    app.command()(audit)


def audit(
    file: TableArgument,
    prediction: Annotated[str, typer.Option(metavar="COLUMN", help="The decisions, not scores.")],
    sensitive: Annotated[
        list[str], typer.Option(metavar="COLUMN", help="Repeat it for intersections.")
    ],
    fairness: Fairness = None,
    label: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="True labels. Selection rates need none.")
    ] = None,
    positive: Annotated[
        list[str] | None,
        typer.Option(metavar="VALUE", help="The positive class, unless it is 1, true or yes."),
    ] = None,
    classes: Classes = None,
    favourable: Annotated[
        str | None, typer.Option(metavar="VALUE", help="The value that is good for the person.")
    ] = None,
    site_column: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Judge each of its values on its own.")
    ] = None,
    unit: Unit = None,
    weight: Weight = None,
    groups: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN=RULE",
            help="""Bands, as age=25,40,60, or merged groups, as 'race={other=["A","B"]}'.""",
        ),
    ] = None,
    intersect: Annotated[
        bool, typer.Option(help="Judge the sensitive columns' intersections, or each column.")
    ] = True,
    missing: Annotated[
        list[str] | None, typer.Option(metavar="MARK", help="Another mark for a missing value.")
    ] = None,
    encoding: TextEncoding = None,
    sheet: Sheet = None,
    decimal: DecimalMark = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")] = False,
    fail_on_violation: FailOnViolation = False,
    fail_unless_met: FailUnlessMet = False,
) -> None:
    """Judge any model's decisions for fairness."""
    from evenhand.cli.results_table import show
    from evenhand.config.names import counted
    from evenhand.evidence.audit.settings import audit_settings
    from evenhand.evidence.audit.table import audit_table
    from evenhand.evidence.codec import audit_to_json

    reading = {"missing": missing, "encoding": encoding, "sheet": sheet, "decimal": decimal}
    reading = {key: value for key, value in reading.items() if value is not None}
    with keys_as_options("missing", "positive", "classes"):
        arguments = {
            "prediction": prediction,
            "label": label,
            "site_column": site_column,
            "positive": positive,
            "classes": parse_classes(classes or []),
            "sensitive": sensitive,
            "fairness": parse_fairness(fairness or []),
            "favourable": favourable,
            "unit": unit,
            "weight": weight,
            "groups": dict(map(_group_rule, groups or [])),
            "intersect": intersect,
        }
        results = audit_table(file, audit_settings(arguments, reading))
    if as_json:
        print(json.dumps(audit_to_json(results), indent=2))
    else:
        show(results, with_groups=True)
    sites = results.sites.values()
    verdicts = [constraint.verdict for site in sites for constraint in site.fairness.values()]
    if fail_unless_met and (unmet := len(verdicts) - verdicts.count("met")):
        note(f"Failed: {counted(unmet, 'constraint')} not shown to be met.")
        raise typer.Exit(1)
    if fail_on_violation and (violated := verdicts.count("violated")):
        note(f"Failed: {counted(violated, 'constraint')} violated.")
        raise typer.Exit(1)


def _group_rule(text: str) -> tuple[str, Any]:
    """The rule is written as in a federation file, where a list's brackets may be left out."""
    from evenhand.config.names import quoted

    column, _, rule = (part.strip() for part in text.partition("="))
    if rule and not rule.startswith(("[", "{")):
        rule = f"[{rule}]"
    try:
        return column, tomllib.loads(f"rule = {rule}")["rule"]
    except tomllib.TOMLDecodeError:
        raise EvenhandError(
            f"--groups {quoted(text)} cannot be read. Write bands as age=25,40,60, or merged "
            """groups as 'race={other=["Asian","Other"]}'."""
        ) from None
