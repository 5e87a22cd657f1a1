"""A model made by the command: an estimator behind its scaling and encoding."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import is_classifier
from sklearn.utils import check_consistent_length

from nearvote._base.spelling import Vocabulary, find_columns, listing
from nearvote._base.types import Floats
from nearvote._space.columns import Column, NumberColumn, encode


class TableModel:
    """What :func:`nearvote.load` returns for a file made by ``nearvote fit``.

    Its methods are the estimator's, without ``fit``, and take the table's own columns: a data frame
    or a dict of columns, matched by name, or a 2-D array in the order of ``feature_names_in_``.

    Attributes
    ----------
    estimator : WeightedNeighborsClassifier or WeightedNeighborsRegressor
        Fitted on the encoded rows. Its fitted attributes, such as ``classes_`` and
        ``n_neighbors_``, are also this object's.
    columns : tuple
        Each column's ``name``, with its ``center`` and ``factor`` or its ``categories``.
    target : str
    estimate : dict
        The leave-one-out figures that ``nearvote fit`` printed.
    feature_names_in_, n_features_in_
        Of the table, before encoding.
    """

    def __init__(
        self, estimator: Any, columns: Sequence[Column], target: str, estimate: Mapping[str, float]
    ) -> None:
        self.estimator = estimator
        self.columns = tuple(columns)
        self.target = target
        self.estimate = dict(estimate)
        self.feature_names_in_ = np.array([column.name for column in columns], object)
        self.n_features_in_ = len(columns)

    def __getattr__(self, name: str) -> Any:
        if name.endswith("_") and not name.startswith("_"):
            return getattr(self.estimator, name)
        raise AttributeError(f"A TableModel has no attribute {name!r}; see its .estimator.")

    def __repr__(self) -> str:
        return f"TableModel({self.estimator!r}, target={self.target!r})"

    def __sklearn_tags__(self) -> Any:
        return self.estimator.__sklearn_tags__()

    def transform(self, X: Any) -> Floats:
        """The scaled and encoded rows of X, as the estimator sees them."""
        cells = zip(self.columns, self._columns_of(X), strict=True)
        return encode(self.columns, [_values(column, given) for column, given in cells])

    def predict(self, X: Any = None, **options: Any) -> Any:
        return self.estimator.predict(self._queries(X), **options)

    def predict_proba(self, X: Any = None) -> Floats:
        return self.estimator.predict_proba(self._queries(X))

    def kneighbors(self, X: Any = None, *arguments: Any, **options: Any) -> Any:
        return self.estimator.kneighbors(self._queries(X), *arguments, **options)

    def kneighbors_graph(self, X: Any = None, *arguments: Any, **options: Any) -> Any:
        return self.estimator.kneighbors_graph(self._queries(X), *arguments, **options)

    def score(self, X: Any, y: ArrayLike, sample_weight: Any = None) -> float:
        """The accuracy, or R². The label 7 counts as ``"007"``, since data frames read it so."""
        if not is_classifier(self.estimator):
            return self.estimator.score(self._queries(X), y, sample_weight)
        labels = Vocabulary(map(str, self.classes_))
        truth, predicted = _places(labels, np.ravel(y)), _places(labels, self.predict(X))
        check_consistent_length(truth, predicted)
        return float(np.average(truth == predicted, weights=sample_weight))

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the model, with its scaling and encoding, to a file."""
        from nearvote._storage.file import save

        save(self, path)

    def _queries(self, X: Any) -> Floats | None:
        return None if X is None else self.transform(X)

    def _columns_of(self, X: Any) -> list[NDArray[Any]]:
        wanted = self.feature_names_in_.tolist()
        if isinstance(X, Mapping) or hasattr(X, "columns"):
            header = list(X if isinstance(X, Mapping) else getattr(X, "column_names", X.columns))
            try:
                places = find_columns(wanted, map(str, header))
            except ValueError as error:
                raise ValueError(f"In X, {error}") from None
            columns = [np.asarray(X[header[place]]) for place in places]
            if any(cells.ndim != 1 or len(cells) != len(columns[0]) for cells in columns):
                raise ValueError("The columns of X must be 1-D and of one length.")
            return columns
        if np.ma.is_masked(X):
            raise ValueError("Input X contains a masked value.")
        table = np.asarray(X)
        if table.shape[1:] != (len(wanted),):
            raise ValueError(
                f"X has shape {table.shape}, but the model is expecting rows of {len(wanted)} "
                f"features: {listing(wanted)}."
            )
        return list(table.T)


def _places(vocabulary: Vocabulary, cells: NDArray[Any]) -> NDArray[Any]:
    texts = list(map(str, cells))
    places = {text: vocabulary.place(text) for text in set(texts)}
    return np.array([places[text] for text in texts], int)


def _values(column: Column, cells: NDArray[Any]) -> NDArray[Any]:
    if isinstance(column, NumberColumn):
        try:
            values = cells.astype(float, casting="unsafe" if cells.dtype.kind in "OU" else "safe")
        except (TypeError, ValueError) as error:
            raise ValueError(f"Column {column.name!r} of X must hold numbers: {error}") from None
        bad, wanted = ~np.isfinite(values), "a finite number"
    else:
        values = _places(column.vocabulary, cells)
        bad, wanted = values < 0, f"one of {listing([*column.categories])}"
    if bad.any():
        row = bad.argmax()
        raise ValueError(f"Row {row}, column {column.name!r} of X is {cells[row]}, not {wanted}.")
    return values
