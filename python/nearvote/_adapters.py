"""The way from anything that a user holds to the model inside it, for the plots and Dask."""

from typing import Any

from sklearn.pipeline import Pipeline

from nearvote._estimator import NeighborsEstimator
from nearvote._model.model import Model
from nearvote._table_model import TableModel


def model_inside(holder: Any) -> Model:
    """Takes a fitted estimator, a TableModel, or a Pipeline that ends in one."""
    if isinstance(holder, Pipeline):
        return model_inside(holder[-1])
    if not isinstance(holder, NeighborsEstimator | TableModel):
        raise ValueError(f"model must be a nearvote estimator, not a {type(holder).__name__}.")
    return holder.fitted_model()


def input_of_last_step(holder: Any, X: Any) -> Any:
    """X as the model inside ``holder`` takes it."""
    if isinstance(holder, Pipeline):
        return input_of_last_step(holder[-1], holder[:-1].transform(X) if len(holder) > 1 else X)
    return X
