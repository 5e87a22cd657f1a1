"""A model made by the command, as Python sees it."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_consistent_length

from nearvote._base.spelling import Vocabulary, find_columns, listing, source_columns
from nearvote._base.types import Rows
from nearvote._classifier import WeightedNeighborsClassifier
from nearvote._model.model import Model, Origin
from nearvote._regressor import WeightedNeighborsRegressor
from nearvote._space.columns import Column, TextColumn, as_categories, cells_of
from nearvote._space.frames import Categories, Cells, read_column
from nearvote._space.table import Table, column_names, columns_of, read_table, table_of
from nearvote._storage.document import document_of, model_of
from nearvote._storage.file import save

#: The estimator's methods whose first argument is X.
_METHODS = (
    *("predict", "predict_proba", "predict_set", "predict_interval", "predict_quantiles"),
    *("kneighbors", "kneighbors_graph", "radius_neighbors", "radius_neighbors_graph"),
    *("vote_shares", "explain", "typicality", "embed"),
)


def estimator_around(model: Model) -> WeightedNeighborsClassifier | WeightedNeighborsRegressor:
    if model.settings.classifies:
        return WeightedNeighborsClassifier.around(model)
    return WeightedNeighborsRegressor.around(model)


class TableModel:
    """What :func:`nearvote.load` returns for a file made by ``nearvote fit``.

    Its methods are the estimator's, without ``fit``, and take the table's own columns: a data frame
    or a dict of columns, matched by name, or a 2-D array in the order of ``feature_names_in_``.

    Attributes
    ----------
    estimator : WeightedNeighborsClassifier or WeightedNeighborsRegressor
        It takes the rows that :meth:`transform` gives. Its fitted attributes, such as ``classes_``
        and ``n_neighbors_``, are also this object's.
    columns : tuple
        Each column's ``name``, with its ``center`` and ``factor`` or its ``categories``.
    target : str
    estimate : dict
        The held-out figures on which ``nearvote fit`` chose.
    row_names : ndarray or None
        What the training file calls each row, by its number.
    feature_names_in_, n_features_in_
        Of the table, before encoding.
    """

    def __init__(self, model: Model) -> None:
        assert model.origin is not None
        self._space, self._origin = model.space, model.origin
        self.estimator = estimator_around(replace(model, space=model.space.of_rows(), origin=None))
        self.columns = model.space.described_columns()
        self.target = model.origin.target
        self.estimate = dict(model.origin.estimate)
        self.row_names = model.origin.row_names
        self.feature_names_in_ = np.array([column.name for column in self.columns], object)
        self.n_features_in_ = len(self.columns)

    def __getattr__(self, name: str) -> Any:
        if name.endswith("_") and not name.startswith("_"):
            return getattr(self.estimator, name)
        if name not in _METHODS:
            raise AttributeError(f"A TableModel has no attribute {name!r}; see its .estimator.")
        return _TableMethod(self, name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *(name for name in _METHODS if hasattr(self, name))]

    def __repr__(self) -> str:
        return f"TableModel({self.estimator!r}, target={self.target!r})"

    def __sklearn_tags__(self) -> Any:
        return self.estimator.__sklearn_tags__()

    def transform(self, X: Any) -> Rows:
        """The scaled and encoded rows of X, as the estimator sees them."""
        return self._space.rows(self.table_of(X))

    def score(self, X: Any, y: ArrayLike, sample_weight: Any = None) -> float:
        """The accuracy, or R². The label 7 counts as ``"007"``, since data frames read it so."""
        if isinstance(self.estimator, WeightedNeighborsRegressor):
            return self.estimator.score(None if X is None else self.transform(X), y, sample_weight)
        labels = Vocabulary(map(str, self.classes_))
        truth, predicted = _places(labels, np.ravel(y)), _places(labels, self.predict(X))
        check_consistent_length(truth, predicted)
        return float(np.average(truth == predicted, weights=sample_weight))

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the model, with what it knows of the table's columns, to a file."""
        save(self.fitted_model(), path)

    def fitted_model(self) -> Model:
        """The model behind this object. For use inside nearvote."""
        model, settings = self.estimator.fitted_model(), self.estimator.settings()
        return replace(model, settings=settings, space=self._space, origin=self._origin)

    def table_of(self, X: Any) -> Table:
        """The model's columns of X, spelled as it knows them. For use inside nearvote."""
        wanted = self.feature_names_in_.tolist()
        if (header := column_names(X)) is None:
            table = read_table(X)
            if table.shape[1] != len(wanted):
                raise ValueError(
                    f"X has shape {table.shape}, but the model is expecting rows of {len(wanted)} "
                    f"features: {listing(wanted)}."
                )
            given = [table.column(place) for place in range(len(wanted))]
        else:
            given = _named_columns(wanted, list(map(str, header)), columns_of(X))
        return table_of([*map(self._respelled, self.columns, given)], wanted)

    def _respelled(self, column: Column, cells: Cells) -> Cells:
        """A fixed metric has no place for a missing cell or a new category, so it refuses them."""
        if isinstance(column, TextColumn):
            given, known = as_categories(cells), Vocabulary(column.categories)
            places = [known.place(value) for value in given.values]
            texts = [
                known.texts[p] if p >= 0 else v for p, v in zip(places, given.values, strict=True)
            ]
            cells = Categories(given.codes, texts)
        if self._space.takes_missing_cells:
            return cells
        values = cells_of(table_of([cells], [column.name]), [column])[:, 0]
        is_text = isinstance(column, TextColumn)
        if len(bad := np.flatnonzero(~np.isfinite(values) | (is_text & (values < 0)))):
            row, wanted = bad[0], "a finite number"
            found = values[row]
            if isinstance(column, TextColumn) and isinstance(cells, Categories):
                found = [*cells.values, "missing"][cells.codes[row]]
                wanted = f"one of {listing([*column.categories])}"
            raise ValueError(f"Row {row}, column {column.name!r} of X is {found}, not {wanted}.")
        return cells

    def __getstate__(self) -> dict[str, Any]:
        return {"_document": document_of(self.fitted_model())}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        if "_document" in state:
            model = model_of(state["_document"])
        else:  # release 0.1 pickled the attributes
            model, columns = state["estimator"].fitted_model(), state["columns"]
            names = tuple(column.name for column in columns)
            space = replace(model.space, width=len(columns), names=names, columns=columns)
            model = replace(model, space=space, origin=Origin(state["target"], state["estimate"]))
        model.neighbors.built()
        TableModel.__init__(self, model)


class _TableMethod:
    """A table method is one of the estimator's, behind a table model's ``transform``."""

    def __init__(self, model: TableModel, name: str) -> None:
        self._model, self.__name__ = model, name
        self.__doc__ = getattr(model.estimator, name).__doc__

    def __call__(self, X: Any = None, *arguments: Any, **options: Any) -> Any:
        method = getattr(self._model.estimator, self.__name__)
        return method(None if X is None else self._model.transform(X), *arguments, **options)


def _named_columns(wanted: list[str], header: list[str], columns: list[Any]) -> list[Cells]:
    """The features ``name[0]``, ``name[1]`` and so on may come as one column of vectors."""
    sources = source_columns(wanted, header)
    try:
        places = find_columns([name for name, _ in sources], header)
    except ValueError as error:
        raise ValueError(f"In X, {error}") from None
    given: list[Cells] = []
    for place, (name, width) in zip(places, sources, strict=True):
        if not width:
            given.append(read_column(columns[place]))
            continue
        cells = columns[place]
        vectors = cells.to_pylist() if hasattr(cells, "to_pylist") else cells
        rows = [vector if np.ndim(vector) else [np.nan] * width for vector in vectors]
        if any(len(row) != width for row in rows):
            raise ValueError(f"Column {name!r} of X must hold lists of {width} numbers.")
        given += map(read_column, np.array(rows, float).reshape(-1, width).T)
    return given


def _places(vocabulary: Vocabulary, cells: NDArray[Any]) -> NDArray[Any]:
    values = cells.tolist()
    places = {value: vocabulary.place(value) for value in set(values)}
    return np.array([places[value] for value in values], int)
