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
from evenhand.api.classifier import SiteClassifier
from evenhand.api.estimator_inputs import Column
from evenhand.config import load_federation
from evenhand.config.names import quoted, suggestion
from evenhand.errors import EvenhandError
from evenhand.runs.all_rows import fit_all_rows
from evenhand.runtime.float_errors import default_float_errors
from evenhand.tables import cells
from evenhand.tables.columns import find_column
from evenhand.tables.formats.column_types import with_plain_type

_ONLY_SITE = "all"
# Arguments that are keys of the federation file just as they are.
_PLAIN_KEYS = (
    "fairness", "decision", "intersect", "use_sensitive", "mitigation", "aim", "method", "model",
)  # fmt: skip


class FairClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]  # untyped bases
    """A scikit-learn [classifier](estimator.md) that trains as `train` does, on all the rows given.

    Args:
        fairness: Each definition's tolerance, such as `{"demographic_parity": 0.05}`.
        sensitive: The columns of `X` that hold the groups. Any argument takes a column by its name
            or its position.
        site_column: The column of `X` that names each row's site, which gets a model of its own.
        positive: The label that `risk` and `decision` speak of. The default is `classes_[1]`.
        random_state: The seed. The default method does not depend on it.
    """

    def __init__(
        self,
        fairness: Mapping[str, float] | None = None,
        sensitive: Column | Sequence[Column] | None = None,
        site_column: Column | None = None,
        *,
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
        """Trains, and sets `classes_`, `sites_` and `warnings_`.

        Args:
            X: The rows: a pandas or Polars frame, or an array.
            y: Their labels, of two classes.
            sample_weight: How much each row counts. A row with 0 is set aside.
        """
        # A fit that fails must not leave the last one's models in place.
        self._site_models: tuple[SiteClassifier, ...] = ()
        X = inputs.checked(X)
        validate_data(self, X, skip_check_array=True)
        is_named = inputs.has_names(X)
        names = list(X.columns) if is_named else [f"x{at}" for at in range(X.shape[1])]
        table = inputs.as_table(X, names)
        classes, codes = inputs.read_labels(y, X.shape[0])
        positive = 1
        if self.positive is not None:
            positive = inputs.class_position(self.positive, classes, "positive")

        # Training sees the labels as 0 and 1, so that they may be of any type.
        keys = self._keys(inputs.ColumnNames(names, are_given=is_named))
        keys["label"] = inputs.unused_name("y", names)
        table = table.with_columns(pl.Series(keys["label"], codes == positive).cast(pl.Int8))
        if self.favourable is not None:
            favourable = inputs.class_position(self.favourable, classes, "favourable")
            keys["favourable"] = int(favourable == positive)
        if sample_weight is not None:
            keys["weight"] = inputs.unused_name("sample_weight", names)
            weights = inputs.read_weights(sample_weight, codes)
            table = table.with_columns(pl.Series(keys["weight"], weights))
        data = {"data": table}
        keys |= data if "site_column" in keys else {"sites": {_ONLY_SITE: data}}

        federation = load_federation(keys)
        with default_float_errors():
            fitted = fit_all_rows(federation, federation.plan(seed=self._seed()))
        self.classes_ = classes
        self.sites_ = tuple(model.name for model in fitted.models)
        self.warnings_ = (*fitted.faults, *fitted.remarks)
        self._columns, self._site_column = names, federation.site_column
        self._positive_is_last = positive == 1
        self._site_models = tuple(map(SiteClassifier, fitted.models))
        for fault in fitted.faults:
            warnings.warn(fault, stacklevel=2)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Each row's decision, as a label."""
        is_positive = self._by_site(X, SiteClassifier.predict) == 1
        labels: np.ndarray = self.classes_[(is_positive == self._positive_is_last).astype(np.intp)]
        return labels

    def predict_proba(self, X: Any) -> np.ndarray:
        """Scores, a column for each of `classes_`. Under a constraint they are not calibrated."""
        scores = self._by_site(X, SiteClassifier.predict_proba)
        return scores if self._positive_is_last else scores[:, ::-1]

    def decision_function(self, X: Any) -> np.ndarray:
        """Each row's log-odds past its site's threshold. Above 0 means `classes_[1]`."""
        past_threshold = self._by_site(X, SiteClassifier.decision_function)
        return past_threshold if self._positive_is_last else -past_threshold

    def risk(self, X: Any) -> np.ndarray:
        """Each row's calibrated chance of `positive`, which no constraint has shaped."""
        return self._by_site(X, SiteClassifier.risk)

    def __sklearn_is_fitted__(self) -> bool:
        return bool(getattr(self, "_site_models", ()))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        tags.classifier_tags.multi_class = False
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

    def _by_site(
        self, X: Any, answer: Callable[[SiteClassifier, pl.DataFrame], np.ndarray]
    ) -> np.ndarray:
        """Each row's `answer` from its own site's model."""
        table = self._table(X)
        if self._site_column is None or table.is_empty():
            return answer(self._site_models[0], table)
        site = self._site_of_rows(table, self._site_column)
        order = np.argsort(site, kind="stable")
        present, starts = np.unique(site[order], return_index=True)
        answers = [
            answer(self._site_models[at], table[rows])
            for at, rows in zip(present, np.split(order, starts[1:]), strict=True)
        ]
        return np.concatenate(answers).take(np.argsort(order), axis=0)

    def _table(self, X: Any) -> pl.DataFrame:
        """Columns go by name if both this table and the training table have names."""
        check_is_fitted(self)
        X = inputs.checked(X)
        if inputs.has_names(X) and hasattr(self, "feature_names_in_"):
            return inputs.as_table(X, list(X.columns))
        validate_data(self, X, skip_check_array=True, reset=False)
        return inputs.as_table(X, self._columns)

    def _site_of_rows(self, table: pl.DataFrame, site_column: str) -> np.ndarray:
        column = table[find_column(table.columns, site_column, "X", "`site_column`")]
        column = with_plain_type(column, "X", "utf-8")
        site = cells.match(column, self.sites_)
        if (site >= 0).all():
            return site
        row = int(site.argmin())
        if cells.categories(column.slice(row, 1)).codes[0] < 0:
            raise EvenhandError(f"X has no site under {quoted(site_column)} at position {row:,}.")
        raise EvenhandError(
            f"The site {quoted(column[row])} has no model, since `fit` saw none of its rows. "
            f"{suggestion(str(column[row]), self.sites_)} To judge the others' model at a new "
            "site, use `evenhand.validate`."
        )
