"""The six studies on which every change to learning is judged. Sex is never a feature."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from evenhand.errors import EvenhandError
from evenhand.experiments import federations

Settings = dict[str, Any]

SEEDS = (0, 1, 2)
_SITE_SHARES = (0.55, 0.25, 0.12, 0.05, 0.03)
_DEATH_OR_HOSPICE = [11, 13, 14, 19, 20, 21]


def acs(seed: int, rows: int = 500, test_rows: int = 3_000) -> Settings:
    return _without_constraints(federations.acs(rows, seed=seed, test_rows=test_rows))


def adult(seed: int) -> Settings:
    return _without_constraints(federations.adult(seed=seed)) | {"use_sensitive": False}


def stroke(seed: int) -> Settings:
    patients = _read("stroke_trial").filter(pl.col("FDEAD").is_in(["Y", "N"]))
    patients = patients.filter(pl.len().over("COUNTRY") >= 200).drop("OCCODE", "HOSPNUM")
    keys = {"label": "FDEAD", "positive": "Y", "sensitive": ["SEX"], "site_column": "COUNTRY"}
    return keys | _halves(patients, seed)


def students(seed: int) -> Settings:
    first_rows = _read("oulad_students").unique("id_student", keep="first", maintain_order=True)
    failed = pl.col("final_result").is_in(["Fail", "Withdrawn"])
    table = first_rows.with_columns(failed=failed).drop("id_student", "final_result")
    keys = {"label": "failed", "sensitive": ["gender"], "site_column": "code_module"}
    return keys | _halves(table, seed)


def credit(seed: int) -> Settings:
    clients = _read("taiwan_credit")
    keys = {"label": clients.columns[-1], "sensitive": ["SEX"], "site_column": "site"}
    codes = {"categorical": ["EDUCATION", "MARRIAGE"]}
    return keys | codes | _halves(_dealt(clients.drop("ID", strict=False), seed), seed)


def readmission(seed: int) -> Settings:
    stays = _read("diabetes_readmission").unique("patient_nbr", keep="first", maintain_order=True)
    stays = stays.filter(
        ~pl.col("discharge_disposition_id").is_in(_DEATH_OR_HOSPICE),
        pl.col("gender").is_in(["Female", "Male"]),
    )
    stays = stays.with_columns(pl.col("readmitted") == "<30").drop("encounter_id", "patient_nbr")
    codes = [name for name in stays.columns if name.startswith("diag_") or name.endswith("_id")]
    keys = {"label": "readmitted", "sensitive": ["gender"], "site_column": "site"}
    return keys | {"categorical": codes} | _split(_dealt(stays, seed), 20_000, seed)


STUDIES: dict[str, Callable[[int], Settings]] = {
    study.__name__: study for study in (acs, adult, stroke, students, credit, readmission)
}


def stroke_outcome(seed: int) -> Settings:
    """Dead, dependent, not recovered or recovered, six months on."""
    patients = _read("stroke_trial").filter(pl.col("OCCODE").is_between(1, 4))
    patients = patients.filter(pl.len().over("COUNTRY") >= 200).drop("FDEAD", "HOSPNUM")
    keys = {"label": "OCCODE", "sensitive": ["SEX"], "site_column": "COUNTRY"}
    return keys | {"classes": [1, 2, 3, 4]} | _halves(patients, seed)


def students_result(seed: int) -> Settings:
    first_rows = _read("oulad_students").unique("id_student", keep="first", maintain_order=True)
    keys = {"label": "final_result", "sensitive": ["gender"], "site_column": "code_module"}
    classes = ["Withdrawn", "Fail", "Pass", "Distinction"]
    return keys | {"classes": classes} | _halves(first_rows.drop("id_student"), seed)


CLASS_STUDIES: dict[str, Callable[[int], Settings]] = {
    study.__name__: study for study in (stroke_outcome, students_result)
}


def _without_constraints(settings: Settings) -> Settings:
    return {key: value for key, value in settings.items() if key != "sites"}


def _read(name: str) -> pl.DataFrame:
    path = Path(os.environ.get("EVENHAND_DATA", ""), f"{name}.parquet")
    if not path.exists():
        raise EvenhandError(f"Set EVENHAND_DATA to a folder that holds {path.name}.")
    return pl.read_parquet(path)


def _dealt(table: pl.DataFrame, seed: int) -> pl.DataFrame:
    site = np.random.default_rng([seed, 1]).choice(len(_SITE_SHARES), table.height, p=_SITE_SHARES)
    return table.with_columns(site=site)


def _halves(table: pl.DataFrame, seed: int) -> Settings:
    return _split(table, table.height // 2, seed)


def _split(table: pl.DataFrame, training_rows: int, seed: int) -> Settings:
    order = np.random.default_rng([seed, 2]).permutation(table.height)
    return {"data": table[order[:training_rows]], "test": table[order[training_rows:]]}
