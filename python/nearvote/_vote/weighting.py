"""From an estimator's ``weights`` parameter to the rules that the core applies."""

from collections.abc import Callable, Iterator, Sequence
from numbers import Number
from typing import Any

import numpy as np

from nearvote import _core
from nearvote._base.types import Floats
from nearvote._base.validation import require_choice
from nearvote.weights import Bagged, Geometric, HigherOrder, Optimal, RankWeights, Scheme, Uniform

#: A scheme, or a function from an array of distances to an array of weights.
Weights = Scheme | Callable[[Floats], Any]

#: Makes the core's source for a slice of a batch of queries.
SourceOf = Callable[[slice], _core.Source]

NAMED_SCHEMES: dict[str, Scheme] = {
    "uniform": Uniform(),
    "distance": Uniform(distance_power=1),
    "optimal": Optimal(),
    "bagged": Bagged(),
    "geometric": Geometric(),
    "higher_order": HigherOrder(),
}

#: What "auto" chooses from. Of two that score the same, the earlier wins. High powers serve data of
#: many dimensions, whose neighbours' distances differ little.
AUTO_SCHEMES: tuple[Scheme, ...] = (
    Optimal(),
    *(Uniform(distance_power=power) for power in (0, 1, 2, 4)),
    *(Optimal(distance_power=power) for power in (2, 4, 8, 16)),
)

# A callable sees at most about this many distances at a time.
_DISTANCES_PER_CALL = 2**20


def parse_weights(weights: Any) -> list[Weights]:
    """The candidates that a ``weights`` parameter stands for."""
    if weights is None:  # as in scikit-learn
        return [Uniform()]
    if isinstance(weights, str):
        require_choice("weights", weights, ["auto", *NAMED_SCHEMES])
        return list(AUTO_SCHEMES) if weights == "auto" else [NAMED_SCHEMES[weights]]
    if isinstance(weights, type):
        raise ValueError(f"weights must be an instance: write {weights.__name__}().")
    if hasattr(weights, "rank_weights") or callable(weights):
        return [weights]
    is_list = isinstance(weights, list | tuple) and len(weights) > 0
    if isinstance(weights, np.ndarray) or (is_list and all(isinstance(w, Number) for w in weights)):
        return [RankWeights(weights)]
    if is_list:
        return [candidate for entry in weights for candidate in parse_weights(entry)]
    raise ValueError(
        "weights must be a scheme, its name, a list of those, a 1-D array of rank weights or a "
        f"callable, not {weights!r}."
    )


def implied_k(weights: Weights, n: int, d: float) -> int | None:
    return weights.implied_k(n, d) if isinstance(weights, Scheme) else None


class Weighting:
    """A weighting is a scheme or a callable at one k. ``rank_weights`` is None for a callable.

    Under a distance power, an exact match takes the whole vote. Where the weighting
    ``tempers_matches``, as a tuned one does, it counts as being only as near as the next row.
    """

    def __init__(
        self, weights: Any, k: int, rank_weights: Floats | None, tempers_matches: bool = False
    ) -> None:
        self.weights = weights
        self.k = k
        self.rank_weights = rank_weights
        self.tempers_matches = tempers_matches
        self.rule: _core.Rule | None = None
        if rank_weights is not None:
            power = getattr(weights, "distance_power", 0)
            self.rule = _core.Rule(rank_weights, power, tempers_matches)

    @classmethod
    def for_data(
        cls, weights: Weights, k: int, n: int, d: float, tempers_matches: bool = False
    ) -> "Weighting":
        if not hasattr(weights, "rank_weights"):
            return cls(weights, k, None)
        values = np.array(weights.rank_weights(k, n, d), float)
        if values.ndim != 1 or len(values) > n:
            raise ValueError(f"{weights!r} must give a 1-D array of at most n = {n} rank weights.")
        return cls(weights, k, values, tempers_matches)

    def for_size(self, n: int, d: float) -> "Weighting":
        """The same scheme and k among n rows in d dimensions."""
        return self.for_data(self.weights, self.k, n, d, self.tempers_matches)

    def __reduce__(self) -> tuple[Any, ...]:
        """The core's rule cannot be pickled, so it is made again."""
        return Weighting, (self.weights, self.k, self.rank_weights, self.tempers_matches)

    @property
    def ranks(self) -> int:
        """How far a search must go."""
        return self.k if self.rank_weights is None else len(self.rank_weights)

    def batches(
        self, source_of: SourceOf, count: int, step: int | None = None, numbers: Any = None
    ) -> Iterator[tuple[slice, _core.Source, _core.Rule]]:
        """Covers ``count`` queries in order, in parts of at most ``step``.

        An error names a query by its entry in ``numbers``, or else by its place.
        """
        numbers = range(count) if numbers is None else numbers
        if self.rule is None:
            step = min(step or count, max(1, _DISTANCES_PER_CALL // self.k))
        for start in range(0, count or 1, step or count or 1):
            part = slice(start, min(start + (step or count), count))
            source = source_of(part)
            yield part, source, self.rule or self._called_rule(source, numbers[part])

    def _called_rule(self, source: _core.Source, numbers: Sequence[int]) -> _core.Rule:
        distances = source.rank_distances(self.k)
        if len(distances) == 0:
            return _core.Rule(np.ones(1), 0)
        with np.errstate(divide="ignore", over="ignore"):
            values = np.array(self.weights(distances), float)
        if values.shape != distances.shape:
            raise ValueError(
                f"The weights function got distances of shape {distances.shape}, but returned "
                f"shape {values.shape}."
            )
        infinite = np.isinf(values)
        faults = {
            "a NaN or negative weight": ~(values >= 0).all(axis=1),
            "no weight but 0": ~values.any(axis=1),
            "an infinite weight at a distance above 0": (infinite & (distances > 0)).any(axis=1),
        }
        for fault, is_faulty in faults.items():
            if is_faulty.any():
                query = is_faulty.argmax()
                raise ValueError(
                    f"The weights function returned {fault} for row {numbers[query]}, whose "
                    f"distances run from {distances[query, 0]:g} to {distances[query, -1]:g}."
                )
        # As with 1 / distance, exact matches of infinite weight share the whole vote.
        values = np.where(infinite.any(axis=1, keepdims=True), infinite, values)
        return _core.Rule(values / values.max(axis=1, keepdims=True), 0)
