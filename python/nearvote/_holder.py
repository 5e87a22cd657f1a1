"""How a public estimator holds a model: its fitted attributes, its queries and its pickle."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from nearvote._model.model import Model
from nearvote._space.table import Table
from nearvote._storage.document import document_of, model_of


class ModelHolder:
    """A model holder goes before one of scikit-learn's classes. The model is its fitted state."""

    #: The fitted attributes that are set even where they are None. Any other is then left out.
    _MAY_BE_NONE: ClassVar[tuple[str, ...]] = ()
    _model: Model

    def fitted_model(self) -> Model:
        """The model behind the estimator. For use inside nearvote."""
        if "_model" not in vars(self):
            check_is_fitted(self, "_model")
        return self._model

    def _attributes(self, model: Model) -> dict[str, Any]:
        names = model.space.names
        return {
            "n_features_in_": model.space.width,
            "feature_names_in_": names and np.array(names, object),
            "n_samples_fit_": model.row_count,
        }

    def _adopt(self, model: Model) -> None:
        """In one step, so that another thread sees the old model or the new one."""
        fitted = self._attributes(model) | {"_model": model}
        state = {name: value for name, value in vars(self).items() if name not in fitted}
        self.__dict__ = state | {
            name: value
            for name, value in fitted.items()
            if value is not None or name in self._MAY_BE_NONE
        }

    def _check_names(self, X: Any) -> None:
        """scikit-learn words the complaint. Asking it costs more than a prediction does."""
        validate_data(self, X, reset=False, skip_check_array=True, ensure_2d=False)

    def _arranged(self, model: Model, table: Table) -> Table:
        return model.space.arranged(table, type(self).__name__)

    def _model_to_store(self) -> Model:
        return self._model

    def __getstate__(self) -> dict[str, Any]:
        """The parameters and the model file's document. The index is built again on loading."""
        if "_model" not in vars(self):
            return dict(super().__getstate__())  # type: ignore[call-overload]
        model = self._model_to_store()
        derived, state = {"_model", *self._attributes(model)}, dict(super().__getstate__())  # type: ignore[call-overload]
        kept = {name: value for name, value in state.items() if name not in derived}
        return kept | {"_document": document_of(model)}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        """Release 0.2 gave the document of one of :mod:`nearvote.neighbors` the model's name."""
        saved = ("_document", "_model")
        super().__setstate__({name: kept for name, kept in state.items() if name not in saved})  # type: ignore[misc]
        if document := state.get("_document") or state.get("_model"):
            self._adopt(self._restored(model_of(document)).ready())

    def _restored(self, model: Model) -> Model:
        return model
