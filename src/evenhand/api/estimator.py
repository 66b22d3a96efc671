"""`evenhand.FairClassifier`."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from evenhand.api import estimator_inputs as inputs
from evenhand.api.estimator_inputs import Column
from evenhand.api.estimator_logits import logits_by_site, site_of_rows
from evenhand.api.estimator_outputs import by_label, margins
from evenhand.api.estimator_target import target_of
from evenhand.config import load_federation
from evenhand.runs.all_rows import fit_all_rows
from evenhand.runtime.float_errors import default_float_errors
from evenhand.serving.site_model import SiteModel, scores

_ONLY_SITE = "all"
# Arguments that are keys of the federation file just as they are.
_PLAIN_KEYS = (
    "fairness", "federation_fairness", "decision", "intersect", "use_sensitive", "mitigation",
    "aim", "method", "model",
)  # fmt: skip


class FairClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]  # untyped bases
    """A scikit-learn [classifier](estimator.md) that trains as `train` does, on all the rows given.

    Args:
        fairness: Each definition's tolerance, such as `{"demographic_parity": 0.05}`.
        sensitive: The columns of `X` that hold the groups. Any argument takes a column by its name
            or its position.
        site_column: The column of `X` that names each row's site, which gets a model of its own.
        federation_fairness: Tolerances over all sites' rows together, beside each site's own.
        positive: The label that `risk` and `decision` speak of. The default is `classes_[1]`, or
            with three or more labels none, and each is then a class.
        random_state: The seed. The default method does not depend on it.
    """

    def __init__(
        self,
        fairness: Mapping[str, float] | None = None,
        sensitive: Column | Sequence[Column] | None = None,
        site_column: Column | None = None,
        *,
        federation_fairness: Mapping[str, float] | None = None,
        positive: object = None,
        favourable: object = None,
        decision: Mapping[str, float] | None = None,
        groups: Mapping[Any, Any] | None = None,
        intersect: bool = True,
        use_sensitive: bool = False,
        mitigation: str | None = None,
        aim: str = "new-rows",
        method: str = "fhn",
        model: str = "additive",
        monotone: Mapping[Any, str] | None = None,
        interactions: str | int | Sequence[Sequence[Column]] = "auto",
        categorical: Column | Sequence[Column] | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.fairness = fairness
        self.sensitive = sensitive
        self.site_column = site_column
        self.federation_fairness = federation_fairness
        self.positive = positive
        self.favourable = favourable
        self.decision = decision
        self.groups = groups
        self.intersect = intersect
        self.use_sensitive = use_sensitive
        self.mitigation = mitigation
        self.aim = aim
        self.method = method
        self.model = model
        self.monotone = monotone
        self.interactions = interactions
        self.categorical = categorical
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Trains, and sets `classes_`, `sites_`, `warnings_` and `federation_fairness_`.

        Args:
            X: The rows: a pandas or Polars frame, or an array.
            y: Their labels, of two classes or more.
            sample_weight: How much each row counts. A row with 0 is set aside.
        """
        # A fit that fails must not leave the last one's models in place.
        self._site_models: tuple[SiteModel, ...] = ()
        X = inputs.checked(X)
        validate_data(self, X, skip_check_array=True)
        is_named = inputs.has_names(X)
        names = list(X.columns) if is_named else [f"x{at}" for at in range(X.shape[1])]
        table = inputs.as_table(X, names)
        target = target_of(*inputs.read_labels(y, X.shape[0]), self.positive, self.favourable)

        keys = self._keys(inputs.ColumnNames(names, are_given=is_named)) | target.keys
        keys["label"] = inputs.unused_name("y", names)
        table = table.with_columns(target.column.alias(keys["label"]))
        if sample_weight is not None:
            keys["weight"] = inputs.unused_name("sample_weight", names)
            weights = inputs.read_weights(sample_weight, target.decisions)
            table = table.with_columns(pl.Series(keys["weight"], weights))
        data = {"data": table}
        keys |= data if "site_column" in keys else {"sites": {_ONLY_SITE: data}}

        federation = load_federation(keys)
        with default_float_errors():
            fitted = fit_all_rows(federation, federation.plan(seed=self._seed()))
        faults = (*target.warnings, *fitted.faults)
        self.classes_ = target.classes
        self.sites_ = tuple(model.name for model in fitted.models)
        self.warnings_ = (*faults, *fitted.remarks)
        self.federation_fairness_ = {
            bound.definition: {"tolerance": bound.tolerance, "gap": bound.gap, "holds": bound.holds}
            for bound in fitted.shared_bounds
        }
        self._columns, self._site_column = names, federation.site_column
        self._order = target.order
        self._site_models = fitted.models
        for fault in faults:
            warnings.warn(fault, stacklevel=2)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Each row's decision, as a label."""
        logits, thresholds = self._logits(X)
        decided = self._site_models[0].fitted.model.loss.decide(logits, thresholds)
        labels: np.ndarray = self.classes_[self._order.argsort()][decided.astype(np.intp)]
        return labels

    def predict_proba(self, X: Any) -> np.ndarray:
        """Scores, a column for each of `classes_`. Under a constraint they are not calibrated."""
        return by_label(scores(self._logits(X)[0]), self._order)

    def decision_function(self, X: Any) -> np.ndarray:
        """Each row's log-odds past its site's threshold. Above 0 means `classes_[1]`.

        With three or more classes, a logit for each, of which the highest decides.
        """
        return margins(*self._logits(X), self._order)

    def risk(self, X: Any) -> np.ndarray:
        """Each row's calibrated chance of `positive`, which no constraint has shaped.

        With three or more classes, a column for each of `classes_`.
        """
        return scores(self._logits(X, of_risk=True)[0])

    def __sklearn_is_fitted__(self) -> bool:
        return bool(getattr(self, "_site_models", ()))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        tags.classifier_tags.multi_class = self.positive is None
        return tags

    def _keys(self, columns: inputs.ColumnNames) -> dict[str, Any]:
        """Of the federation file."""
        keys = {key: value for key in _PLAIN_KEYS if (value := getattr(self, key)) is not None}
        by_name: dict[str, Callable[[Any, str], Any]] = {
            "sensitive": columns.several,
            "site_column": columns.one,
            "groups": columns.keys,
            "monotone": columns.keys,
            "interactions": columns.pairs,
            "categorical": columns.several,
        }
        for key, named in by_name.items():
            if (given := getattr(self, key)) is not None:
                keys[key] = named(given, key)
        return keys

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _logits(self, X: Any, *, of_risk: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Each row's logit, and its site's threshold."""
        table = self._table(X)
        models = [model.for_risk if of_risk else model for model in self._site_models]
        site = site_of_rows(table, self._site_column, self.sites_)
        thresholds = np.array([model.fitted.threshold for model in models])
        return logits_by_site(models, site, table), thresholds[site]

    def _table(self, X: Any) -> pl.DataFrame:
        """Columns go by name if both this table and the training table have names."""
        check_is_fitted(self)
        X = inputs.checked(X)
        if inputs.has_names(X) and hasattr(self, "feature_names_in_"):
            return inputs.as_table(X, list(X.columns))
        validate_data(self, X, skip_check_array=True, reset=False)
        return inputs.as_table(X, self._columns)
