"""A model made by the command, as Python sees it."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_consistent_length

from nearvote._base.spelling import Vocabulary
from nearvote._base.types import Rows
from nearvote._classifier import WeightedNeighborsClassifier
from nearvote._estimator import LIVE_PARAMETERS
from nearvote._model.model import Model, Origin
from nearvote._regressor import WeightedNeighborsRegressor
from nearvote._space.cells import as_coded
from nearvote._space.frames import read_column
from nearvote._storage.document import document_of, model_of

Estimator = WeightedNeighborsClassifier | WeightedNeighborsRegressor

#: The estimator's methods that leave its model as it is.
_METHODS = (
    *("predict", "predict_proba", "predict_set", "predict_interval", "predict_quantiles"),
    *("kneighbors", "kneighbors_graph", "radius_neighbors", "radius_neighbors_graph"),
    *("vote_shares", "explain", "contributions", "typicality", "drift", "embed", "save"),
)


def estimator_around(model: Model) -> Estimator:
    if model.settings.classifies:
        return WeightedNeighborsClassifier.around(model)
    return WeightedNeighborsRegressor.around(model)


class TableModel:
    """What :func:`nearvote.load` returns for a file made by ``nearvote fit``.

    It has the estimator's fitted attributes, ``save`` and the methods that answer for an X. They
    match columns by name, or take a 2-D array in the order of ``feature_names_in_``.

    Attributes
    ----------
    columns : tuple
        Each column's ``name``, with its ``center`` and ``factor`` or its ``categories``.
    target : str
    estimate : dict
        The held-out figures on which ``nearvote fit`` chose.
    row_names : ndarray or None
        What the training file calls each row, by its number.
    """

    def __init__(self, model: Model) -> None:
        assert model.origin is not None
        self._whole = estimator_around(model)
        self.columns = model.space.described_columns()
        self.target = model.origin.target
        self.estimate = dict(model.origin.estimate)
        self.row_names = model.origin.row_names

    @cached_property
    def estimator(self) -> Estimator:
        """An estimator of the rows that :meth:`transform` gives. A k set on it counts here too."""
        model = self._whole.fitted_model()
        settings = replace(model.settings, column_kinds=None)
        return estimator_around(
            replace(model, settings=settings, space=model.space.of_rows(), origin=None)
        )

    def _current(self) -> Estimator:
        if own := vars(self).get("estimator"):
            for name in vars(own).keys() & LIVE_PARAMETERS:
                setattr(self._whole, name, getattr(own, name))
            self._whole.fitted_model()
        return self._whole

    def __getattr__(self, name: str) -> Any:
        if name not in _METHODS and (name.startswith("_") or not name.endswith("_")):
            raise AttributeError(f"A TableModel has no attribute {name!r}; see its .estimator.")
        return getattr(self._current(), name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *(name for name in _METHODS if hasattr(self, name))]

    def __repr__(self) -> str:
        return f"TableModel({self._current()!r}, target={self.target!r})"

    def __sklearn_tags__(self) -> Any:
        return self._whole.__sklearn_tags__()

    def transform(self, X: Any) -> Rows:
        """The scaled and encoded rows of X, as :attr:`estimator` takes them."""
        return self.fitted_model().rows_of(X)

    def score(self, X: Any, y: ArrayLike, sample_weight: Any = None) -> float:
        """The accuracy, or R². The label 7 counts as ``"007"``, since data frames read it so."""
        if isinstance(self._whole, WeightedNeighborsRegressor):
            return self._current().score(X, y, sample_weight)
        known = Vocabulary(map(str, self.classes_))
        truth, predicted = (
            np.array([*map(known.place, cells.values)])[cells.codes]
            for cells in (as_coded(read_column(np.ravel(each))) for each in (y, self.predict(X)))
        )
        check_consistent_length(truth, predicted)
        return float(np.average(truth == predicted, weights=sample_weight))

    def fitted_model(self) -> Model:
        """The model behind this object. For use inside nearvote."""
        return self._current().fitted_model()

    def __getstate__(self) -> dict[str, Any]:
        model = replace(self.fitted_model(), settings=self._whole.settings())
        return {"_document": document_of(model)}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        if "_document" in state:
            model = model_of(state["_document"])
        else:  # release 0.1 pickled the attributes
            model, columns = state["estimator"].fitted_model(), state["columns"]
            names = tuple(column.name for column in columns)
            space = replace(model.space, width=len(columns), names=names, columns=columns)
            model = replace(model, space=space, origin=Origin(state["target"], state["estimate"]))
        TableModel.__init__(self, model.ready())
