"""What a peer is given, in a folder: every site's rows, already split, and its constraint."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


class Case:
    def __init__(self) -> None:
        self._folder = Path(sys.argv[1])
        settings = json.loads((self._folder / "case.json").read_text())
        self.seed: int = settings["seed"]
        self.constraints: dict[str, tuple[str, float]] = settings.get("constraints", {})
        self.pooled: bool = settings.get("pooled", False)
        self.features = pd.read_parquet(self._folder / "features.parquet")
        rows = pd.read_parquet(self._folder / "rows.parquet")
        self.site = rows["site"].to_numpy()
        self.label = rows["label"].to_numpy().astype(int)
        self.group = rows["group"].to_numpy()
        self.held_out = rows["held_out"].to_numpy()
        self.decisions = np.zeros(len(rows), bool)

    def split(self, site: str) -> tuple[np.ndarray, np.ndarray]:
        here = self.site == site
        return here & ~self.held_out, here & self.held_out

    def save_decisions(self) -> None:
        self.save(self.decisions)

    def save(self, by_row: np.ndarray) -> None:
        np.save(self._folder / "answer.npy", by_row)


def encoder(sparse: bool = False):
    """Standardised numbers with a flag for missing ones, and one-hot categories."""
    numbers = make_pipeline(
        SimpleImputer(add_indicator=True, keep_empty_features=True), StandardScaler()
    )
    return make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=sparse),
    )
