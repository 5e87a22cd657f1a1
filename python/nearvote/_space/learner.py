"""A scale for each column, in the place of a trained network."""

import numpy as np
from nearvote._space.learned import LearnedSpace


def learn_metric(cells, kinds, rows, *a):
    c = np.nan_to_num(cells[rows].astype(float))
    return LearnedSpace(np.ones(c.shape[1]) / c.shape[1], c.mean(0), c.std(0) + 1e-9)
