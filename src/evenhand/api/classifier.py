"""A site's model as a scikit-learn classifier."""

import warnings
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags

from evenhand.dataset.groups import GroupFinder
from evenhand.encoding.profile import Profile
from evenhand.errors import EvenhandError
from evenhand.serving.input_check import Decided, InputCheck
from evenhand.serving.site_model import SiteModel, scores
from evenhand.tables.reader import describe, read_table


class SiteClassifier(ClassifierMixin, BaseEstimator):
    """Takes pandas or Polars frames of raw columns, in any order, and ignores other columns.

    `predict` decides at the site's operating point, `threshold_`, which need not be a score of
    0.5. A constrained model's `predict_proba` ranks rows but is no calibrated probability.
    Rows that are unlike the training rows get the same warnings as in `evenhand.predict`.
    """

    def __init__(self, site_model: SiteModel) -> None:
        self.site_model = site_model

    def __repr__(self, N_CHAR_MAX: int = 0) -> str:
        return f"<SiteClassifier of {self.site_model.name!r}>"

    @property
    def classes_(self) -> np.ndarray:
        return np.sort(self._outcomes)

    @property
    def feature_names_in_(self) -> np.ndarray:
        return np.array(self.site_model.columns, dtype=object)

    @property
    def n_features_in_(self) -> int:
        return len(self.site_model.columns)

    @property
    def threshold_(self) -> float:
        """A row is decided positive when the positive class's score is above this."""
        return float(scores(np.array(self.site_model.fitted.threshold)))

    def fit(self, X: Any = None, y: Any = None) -> "SiteClassifier":
        raise EvenhandError(
            "A site's model is already trained, and only `evenhand.train` trains one. Where "
            "scikit-learn would fit it again, wrap it in sklearn.frozen.FrozenEstimator."
        )

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.classifier_tags.multi_class = False
        return tags

    def predict(self, X: Any) -> np.ndarray:
        return self._outcomes[(self._logits(X) > self.site_model.fitted.threshold).astype(np.intp)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """One column for each of `classes_`."""
        positive = scores(self._logits(X))
        return np.column_stack([1 - positive, positive])[:, np.argsort(self._outcomes)]

    def decision_function(self, X: Any) -> np.ndarray:
        """The log-odds past the operating point; above 0 means `classes_[1]`."""
        past = self._logits(X) - self.site_model.fitted.threshold
        return past if self.classes_[1] == self._outcomes[1] else -past

    @property
    def _outcomes(self) -> np.ndarray:
        return self.site_model.outcomes.to_numpy()

    def _logits(self, X: Any) -> np.ndarray:
        if not (isinstance(X, pl.LazyFrame) or hasattr(X, "columns")):
            raise EvenhandError(
                "A site's model finds its columns by name. Give it a pandas or Polars frame."
            )
        model = self.site_model
        table = read_table(
            X,
            model.settings,
            expect=model.columns,
            optional=model.settings.exclude,
            only_for="the model",
        )
        design, groups = model.encoding.transform(table), model.groups(GroupFinder(table))
        check = InputCheck(model.encoding, [model.name], Profile.of_sites([model.profile]))
        check.add(table, design, [Decided(0, model, np.arange(table.height), groups)])
        for warning in check.warnings():
            warnings.warn(f"{describe(X)}: {warning}", stacklevel=3)
        return model.fitted.logits(design, groups)
