"""The accuracy and R² of lazy predictions, from a few sums for each partition."""

# mypy: allow-untyped-calls

from typing import Any

import numpy as np
from dask.delayed import delayed
from distributed import Client

from nearvote._base.types import Floats
from nearvote._model import inputs
from nearvote.dask._collections import Collection, blaming, partitions_beside, partitions_of
from nearvote.dask.sharded.summary import read_examples


def score(
    client: Client, predicted: Collection, y: Any, sample_weight: Any, classifies: bool
) -> float:
    beside = (
        partitions_beside(predicted, *each) for each in [("y", y), ("sample_weight", sample_weight)]
    )
    partitions = enumerate(zip(partitions_of(predicted), *beside, strict=True))
    tasks = [delayed(_moments)(number, classifies, *parts) for number, parts in partitions]
    if not (found := [each for each in client.compute(tasks, sync=True) if each is not None]):
        raise ValueError("There is no row with any weight to score.")
    weights, errors, means, variances = np.stack(found, axis=1)
    error = np.average(errors, 0, weights)
    if classifies:
        return float(1 - error[0])
    shifts = means - means[0]  # so that a constant target has a variance of exactly 0
    variance = np.average(variances + (shifts - np.average(shifts, 0, weights)) ** 2, 0, weights)
    # As in scikit-learn, a constant target scores 1 if it is predicted exactly, and otherwise 0.
    return float(1 - np.divide(error, variance, out=np.sign(error), where=variance > 0).mean())


def _moments(
    number: int, classifies: bool, predicted: Any, y: Any, sample_weight: Any
) -> Floats | None:
    """By target: the weight, the mean loss, and the mean and variance of the true values."""
    with blaming(f"partition {number}"):
        examples, kept = read_examples(np.asarray(predicted), y, sample_weight)
        if len(kept) == 0:
            return None
        truth = examples.y if classifies else inputs.as_targets(examples.y, kept)
        found, truth = (each.reshape(len(kept), -1) for each in (examples.X, truth))
        if found.shape != truth.shape:
            raise ValueError(f"y has {truth.shape[1]} columns, but the model has {found.shape[1]}.")
        if classifies:  # refuses missing labels, and text where the model has numbers
            labels = [found[0], inputs.encode_labels(truth[:, 0])[0]]
            inputs.encode_labels(np.concatenate(labels, dtype=object))

    def mean(values: Any) -> Floats:
        return np.average(values, 0, examples.weights)

    weight = np.full(truth.shape[1], examples.weights.sum())
    if classifies:
        return np.array([weight, mean(found != truth), [0], [0]])
    center = truth[0] + mean(truth - truth[0])
    return np.array([weight, mean((found - truth) ** 2), center, mean((truth - center) ** 2)])
