"""From a model file to the public class that stands for it."""

from os import PathLike
from pathlib import Path

from nearvote._classifier import WeightedNeighborsClassifier
from nearvote._regressor import WeightedNeighborsRegressor
from nearvote._storage.file import read_model
from nearvote._table_model import TableModel, estimator_around


def load(
    path: str | PathLike[str],
) -> WeightedNeighborsClassifier | WeightedNeighborsRegressor | TableModel:
    """Reads a model written by ``model.save`` or by ``nearvote fit``.

    No code from the file is run, nothing is tuned again, and the predictions are those of the model
    that was saved.

    Returns
    -------
    model : WeightedNeighborsClassifier, WeightedNeighborsRegressor or TableModel
        The last for a file made by the command.

    Raises
    ------
    ValueError
        If the file is not a model, or is truncated, damaged, oversized or of a newer version.
    """
    with Path(path).open("rb") as file:
        model = read_model(file, str(path))
    return estimator_around(model) if model.origin is None else TableModel(model)
