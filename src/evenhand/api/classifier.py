"""`evenhand.SiteClassifier`."""

import warnings
from typing import NoReturn

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags

from evenhand.api.estimator_outputs import by_label, margins
from evenhand.api.types import Frame
from evenhand.dataset.groups import GroupFinder
from evenhand.errors import EvenhandError
from evenhand.serving.input_counts import InputCounts, SiteRows
from evenhand.serving.input_warnings import input_warnings
from evenhand.serving.row_encoder import encode_lone_row
from evenhand.serving.site_model import SiteModel, scores
from evenhand.tables.reader import describe, read_table


class SiteClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]  # untyped bases
    """A site's model as a scikit-learn classifier, from `Run.model`.

    It finds its raw columns by name, and ignores the others. Rows that are unlike the training rows
    get the same warnings as in `predict`.
    """

    def __init__(self, site_model: SiteModel) -> None:
        self.site_model = site_model

    def __repr__(self, N_CHAR_MAX: int = 0) -> str:
        return f"<SiteClassifier of {self.site_model.name!r}>"

    @property
    def classes_(self) -> np.ndarray:
        """The labels, sorted."""
        return np.sort(self._outcomes)

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The columns that the model reads, by the site's own names."""
        return np.array(self.site_model.own_columns, dtype=object)

    @property
    def n_features_in_(self) -> int:
        """How many columns it reads."""
        return len(self.site_model.columns)

    @property
    def threshold_(self) -> float:
        """A row is decided positive when its score is above this, which need not be 0.5."""
        if self.site_model.labels.classes:
            raise AttributeError("With `classes` there is no threshold: the highest score decides.")
        return float(scores(np.array(self.site_model.fitted.threshold)))

    def predict(self, X: Frame) -> np.ndarray:
        """Each row's decision, as a label.

        Args:
            X: The rows.
        """
        decided = self.site_model.fitted.decide(_logits(self.site_model, X))
        return np.take(self._outcomes, decided.astype(np.intp))

    def predict_proba(self, X: Frame) -> np.ndarray:
        """Scores, in a column for each of `classes_`. Under a constraint they are not calibrated.

        Args:
            X: The rows.
        """
        return by_label(scores(_logits(self.site_model, X)), self._order)

    def decision_function(self, X: Frame) -> np.ndarray:
        """Each row's log-odds past the threshold. Above 0 means `classes_[1]`.

        With `classes`, a logit for each of `classes_`, of which the highest decides.

        Args:
            X: The rows.
        """
        model = self.site_model
        return margins(_logits(model, X), model.fitted.threshold, self._order)

    def risk(self, X: Frame) -> np.ndarray:
        """Each row's calibrated chance of the positive label, which no constraint has shaped.

        With `classes`, a column for each of `classes_`.

        Args:
            X: The rows. They need no sensitive column, unless it is a feature.
        """
        risk = scores(_logits(self.site_model.for_risk, X))
        return by_label(risk, self._order) if self.site_model.labels.classes else risk

    def fit(self, X: object = None, y: object = None) -> NoReturn:
        """Always refuses, since only `train` trains. Use scikit-learn's `FrozenEstimator`.

        Args:
            X: Not used.
            y: Not used.
        """
        raise EvenhandError(
            "A site's model is already trained, and only `evenhand.train` trains one. Where "
            "scikit-learn would fit it again, wrap it in sklearn.frozen.FrozenEstimator."
        )

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.classifier_tags.multi_class = bool(self.site_model.labels.classes)
        return tags

    @property
    def _outcomes(self) -> np.ndarray:
        """The labels, in the order of the model's decisions."""
        return self.site_model.outcomes.to_numpy()

    @property
    def _order(self) -> np.ndarray:
        """For each of `classes_`, the decision that gives it."""
        return self._outcomes.argsort(kind="stable")


def _logits(model: SiteModel, X: Frame) -> np.ndarray:
    if row := encode_lone_row(model, X):
        return model.fitted.logits(row.design, row.groups)
    # Asking a lazy frame for its columns would warn.
    if not (isinstance(X, pl.LazyFrame) or hasattr(X, "columns")):
        raise EvenhandError(
            "A site's model finds its columns by name. Give it a pandas or Polars frame."
        )
    table = read_table(
        X,
        model.settings,
        expect=model.columns,
        optional=model.settings.exclude,
        only_for="the model",
    )
    design, groups = model.encoding.transform(table), model.groups(GroupFinder(table))
    counts = InputCounts([model])
    counts.add(table, design, [SiteRows(0, model, np.arange(table.height), groups)])
    for warning in input_warnings(counts):
        warnings.warn(f"{describe(X)}: {warning}", stacklevel=3)
    return model.fitted.logits(design, groups)
