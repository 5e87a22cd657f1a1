"""Fast, exact, self-tuning weighted nearest-neighbour classification and regression."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# Not deferred: threadpoolctl can only limit an OpenMP runtime that is already loaded.
from nearvote._base.runtime import build_info

__all__ = [
    "NeighborIndex",
    "TableModel",
    "WeightedNeighborsClassifier",
    "WeightedNeighborsRegressor",
    "build_info",
    "load",
    "weights",
]

if TYPE_CHECKING:
    from nearvote import weights
    from nearvote._classifier import WeightedNeighborsClassifier
    from nearvote._index import NeighborIndex
    from nearvote._load import load
    from nearvote._regressor import WeightedNeighborsRegressor
    from nearvote._table_model import TableModel

    __version__: str
else:
    # These import scikit-learn, which takes a second that `nearvote --help` need not wait.
    _HOMES = {
        "NeighborIndex": "_index",
        "TableModel": "_table_model",
        "WeightedNeighborsClassifier": "_classifier",
        "WeightedNeighborsRegressor": "_regressor",
        "load": "_load",
        "weights": "weights",
    }

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            # Importing this takes a tenth of a short run of the command.
            return import_module("importlib.metadata").version("nearvote")
        if name not in _HOMES:
            raise AttributeError(f"module 'nearvote' has no attribute {name!r}")
        home = import_module(f"nearvote.{_HOMES[name]}")
        return home if name == "weights" else getattr(home, name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__, "__version__"})
