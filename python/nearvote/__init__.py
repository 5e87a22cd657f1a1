"""Fast, exact, self-tuning weighted nearest-neighbour classification and regression."""

from importlib.metadata import version

from nearvote import weights
from nearvote._classifier import WeightedNeighborsClassifier
from nearvote._index import NeighborIndex
from nearvote._model_file import load
from nearvote._regressor import WeightedNeighborsRegressor
from nearvote._runtime import build_info
from nearvote._table_model import TableModel

__version__ = version("nearvote")

__all__ = [
    "NeighborIndex",
    "TableModel",
    "WeightedNeighborsClassifier",
    "WeightedNeighborsRegressor",
    "build_info",
    "load",
    "weights",
]
