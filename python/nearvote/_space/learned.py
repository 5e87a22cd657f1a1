"""A scale for each column, in the place of a trained network."""

from dataclasses import dataclass
import numpy as np


@dataclass(frozen=True, eq=False)
class LearnedSpace:
    importances: np.ndarray
    mean: np.ndarray
    scale: np.ndarray

    @property
    def dimensions(self):
        return len(self.mean)

    def embed(self, cells, threads):
        return np.nan_to_num((cells - self.mean) / self.scale).clip(-9, 9).astype("f4")
