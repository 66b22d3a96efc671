"""Adds up a scorecard as docs/serving.md says, in decimal arithmetic and without Evenhand."""

import csv
import re
from collections import defaultdict
from decimal import Decimal

BLANKS = {"", "?", "nan", "#n/a"}


def meaning(text):
    text = " ".join(text.lower().split())
    return Decimal(text) if re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", text) else text


class Card:
    def __init__(self, path):
        self.parts = defaultdict(lambda: defaultdict(list))
        with path.open(newline="", encoding="utf-8") as file:
            for row in csv.DictReader(file):
                for key in ("column", "value"):
                    row[key] = re.sub(r"^'(?=[=+\-@])", "", row[key])
                row["means"] = meaning(row["value"])
                row["band"] = Decimal(row["from"] or "-inf"), Decimal(row["below"] or "inf")
                self.parts[row["part"]][row["column"]].append(row)

    def total(self, person, prefix=""):
        """`person` has each cell as text."""
        numbered = (part for name, part in self.parts.items() if name.isdecimal())
        return sum(points(part, person, prefix) for part in numbered)

    def decision(self, total):
        over, otherwise = self.parts["decision"][""]
        return (over if total > Decimal(over["from"]) else otherwise)["value"]


def points(part, person, prefix):
    cells = {column: meaning(person[column]) for column in part if column}
    rows = [next(row for row in part[name] if fits(row, cell)) for name, cell in cells.items()]
    if len(rows) != 1:
        levels = " ".join(row["level"] for row in rows)
        rows = [next((row for row in part[""] if row["value"] == levels), part[""][-1])]
    (row,) = rows
    found = Decimal(row[f"{prefix}points"])
    if per_unit := row[f"{prefix}per_unit"]:
        found += Decimal(per_unit) * (cells[row["column"]] - Decimal(row["from"]))
    return found


def fits(row, cell):
    match row["when"]:
        case "is":
            return cell == row["means"]
        case "blank":
            return cell in BLANKS
        case "number":
            return isinstance(cell, Decimal) and row["band"][0] <= cell < row["band"][1]
    assert row["when"] == "other"
    return True
