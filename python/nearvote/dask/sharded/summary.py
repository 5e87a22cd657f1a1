"""The first reading of the training partitions: totals, and samples of the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from nearvote._base.types import Floats, Hashes, Indices
from nearvote._base.validation import is_sparse
from nearvote._model import inputs
from nearvote._model.settings import Settings
from nearvote._search.index import hash_rows
from nearvote._space.columns import cells_of
from nearvote._space.space import require_valid_cells
from nearvote._space.table import read_table
from nearvote._tuning.cases import hash_values, runs_of_equal
from nearvote.dask._collections import blaming

#: A sample has at most this many rows,
MAX_SAMPLE_ROWS = 2**17
#: and on a wide table only as many as make this many cells, though never fewer rows than this.
_MAX_SAMPLE_CELLS = 2**23
_FEWEST_SAMPLE_ROWS = 2**12
#: Fewer would leave the shards uneven.
_FEWEST_PER_SHARD = 64
#: A key's last bits come from the label alone, so equal cells of all classes are sampled together.
_LABEL_BITS = np.uint64(2**16 - 1)


@dataclass(frozen=True, eq=False)
class Examples:
    """Examples are training rows as the user gave them: X is an array or a data frame."""

    X: Any
    y: NDArray[Any]
    weights: Floats

    def __len__(self) -> int:
        return len(self.y)

    def take(self, places: Indices) -> "Examples":
        X = self.X.iloc[places] if isinstance(self.X, pd.DataFrame) else self.X[places]
        return Examples(X, self.y[places], self.weights[places])


@dataclass(frozen=True, eq=False)
class Sample:
    """A sample is the examples with the least keys. Those of several parts merge into one."""

    examples: Examples
    keys: Hashes
    #: Whether every key is still there.
    is_complete: bool = True
    #: Whether some rows have handed their weight to a row with the same key.
    is_folded: bool = False

    @property
    def share(self) -> float:
        """About how much of all the keys it holds, since they are spread evenly."""
        return 1.0 if self.is_complete else float(self.keys.max()) / 2**64

    def thinned(self, size: int) -> "Sample":
        """At most ``size`` rows. If there are more, a key keeps two, so that a repeat shows."""
        if len(self.keys) <= size:
            return self
        order, starts = runs_of_equal(self.keys)
        seconds = starts[np.diff(starts, append=len(order)) > 1] + 1
        kept = np.sort(np.r_[starts, seconds])
        weights = np.add.reduceat(self.examples.weights[order], kept)
        rows = order[kept]
        if len(rows) > size:  # the cut does not part the two rows of a key
            rows = rows[: np.searchsorted(self.keys[rows], self.keys[rows[size]])]
        return Sample(
            replace(self.examples.take(rows), weights=weights[: len(rows)]),
            self.keys[rows],
            self.is_complete and len(rows) == len(kept),
            self.is_folded or len(kept) < len(order),
        )

    @classmethod
    def merged(cls, parts: Sequence["Sample"], size: int) -> "Sample":
        X = [part.examples.X for part in parts]
        join: Any = np.ma.concatenate if np.ma.isMaskedArray(X[0]) else np.concatenate
        examples = Examples(
            _joined_frames(X) if isinstance(X[0], pd.DataFrame) else join(X),
            np.concatenate([part.examples.y for part in parts]),
            np.concatenate([part.examples.weights for part in parts]),
        )
        keys = np.concatenate([part.keys for part in parts])
        is_complete = all(part.is_complete for part in parts)
        is_folded = any(part.is_folded for part in parts)
        return cls(examples, keys, is_complete, is_folded).thinned(size)


@dataclass(frozen=True, eq=False)
class Summary:
    """A summary describes the rows of some partitions that have any weight."""

    count: int
    total_weight: float
    lightest: float
    heaviest: float
    has_fractions: bool
    #: The distinct labels, and the total weight of each. Both are empty for regression.
    classes: NDArray[Any]
    class_weights: Floats
    #: Drawn at random, so it is dense where the rows are.
    rows: Sample
    #: Drawn by the rows' values, so it holds all the weight of each. None where nothing is chosen.
    cases: Sample | None

    @property
    def weight_of_one_row(self) -> float:
        """The rule of ``inputs.weight_of_one_row``, from totals."""
        if not self.has_fractions:
            return 1.0
        return self.heaviest if self.lightest == self.heaviest else self.total_weight / self.count

    def __sizeof__(self) -> int:
        samples = [each.examples for each in (self.rows, self.cases) if each]
        return sum(8 * len(each) * (each.X.shape[1] + 3) for each in samples)


def sample_size(width: int, partitions: int) -> int:
    size = min(MAX_SAMPLE_ROWS, max(_MAX_SAMPLE_CELLS // max(width, 1), _FEWEST_SAMPLE_ROWS))
    return max(size, _FEWEST_PER_SHARD * partitions)


def read_examples(X: Any, y: Any, sample_weight: Any) -> tuple[Examples, Indices]:
    """A partition's rows that have any weight, and their places in it."""
    if is_sparse(X):
        raise ValueError("A sharded estimator takes dense rows, but X is sparse.")
    for name, column in [("y", y), ("sample_weight", sample_weight)]:
        if column is not None and len(column) != len(X):
            raise ValueError(
                f"X and {name} have inconsistent numbers of samples: {len(X)} and {len(column)}. "
                "They must be partitioned alike."
            )
    weights = np.ones(len(X)) if sample_weight is None else np.asarray(sample_weight, float)
    if sample_weight is not None and weights.any():  # only the whole set needs some weight
        inputs.as_sample_weights(sample_weight, len(X))
    examples, kept = Examples(X, inputs.as_outcome_array(y, len(X)), weights), weights.nonzero()[0]
    return examples if len(kept) == len(X) else examples.take(kept), kept


def summarize(
    number: int, settings: Settings, size: int, X: Any, y: Any, sample_weight: Any
) -> tuple[tuple[int, int], Summary | None]:
    """How many rows the partition has and how many have weight; and a summary of those, if any."""
    with blaming(f"partition {number}"):
        examples, kept = read_examples(X, y, sample_weight)
        if len(kept) == 0:
            return (len(X), 0), None
        table, weights = read_table(X), examples.weights
        takes_missing = settings.metric in ("auto", "learned")
        # What a frame's columns are is inferred once, from the sample, and not for each partition.
        if is_plain := table.matrix is not None and table.names is None:
            require_valid_cells(cells := cells_of(table, None), table, takes_missing)
        classes, class_weights, outcome_keys = _read_outcomes(examples, kept, settings)

    lots, cases = np.random.PCG64(number).random_raw(len(kept)), None
    gap = kept[:0]
    if takes_missing and not settings.may_learn():
        # One missing cell changes what "auto" means here, so a least key puts it in the sample.
        has_gap: Any = np.isnan(cells) if is_plain else np.asarray(pd.isna(X))
        gap = np.flatnonzero(has_gap.any(axis=1)[kept])[:1]
    lots[gap] = number
    if not settings.candidates().is_named:
        # A category's place differs between partitions, so text is hashed as it is.
        keys = (hash_rows(cells, 1) if is_plain else _hash_frame(pd.DataFrame(X)))[
            kept
        ] ^ outcome_keys
        keys[gap] = number
        cases = Sample(examples, keys).thinned(size)
    drawn = np.argpartition(lots, min(size, len(lots) - 1))[: size + 1]
    rows = Sample(examples.take(drawn), lots[drawn]).thinned(size)
    totals = (float(weights.sum()), float(weights.min()), float(weights.max()))
    has_fractions = bool((weights != np.floor(weights)).any())
    summary = Summary(len(kept), *totals, has_fractions, classes, class_weights, rows, cases)
    return (len(X), len(kept)), summary


def merge_summaries(found: Sequence[Summary | None], size: int) -> Summary | None:
    if not (parts := [part for part in found if part]):
        return None
    classes, class_weights = parts[0].classes, parts[0].class_weights
    if len(classes):
        classes, places = inputs.encode_labels(np.concatenate([part.classes for part in parts]))
        by_part = np.concatenate([part.class_weights for part in parts])
        class_weights = np.bincount(places, by_part).astype(float)
    cases = [part.cases for part in parts if part.cases]
    return Summary(
        sum(part.count for part in parts),
        sum(part.total_weight for part in parts),
        min(part.lightest for part in parts),
        max(part.heaviest for part in parts),
        any(part.has_fractions for part in parts),
        classes,
        class_weights,
        Sample.merged([part.rows for part in parts], size),
        Sample.merged(cases, size) if cases else None,
    )


def _read_outcomes(
    examples: Examples, kept: Indices, settings: Settings
) -> tuple[NDArray[Any], Floats, Hashes]:
    """The classes, their weights, and what each row's outcome adds to its key."""
    if not settings.classifies:
        # Halved, the hash cannot cancel that of cells which equal the target.
        keys = hash_values(inputs.as_targets(examples.y, kept), 1) >> np.uint64(1)
        return np.empty(0), np.empty(0), keys
    if examples.y.size > len(examples):
        raise ValueError(f"A sharded classifier takes one label column, not {examples.y.shape[1]}.")
    classes, labels = inputs.encode_labels(examples.y.reshape(-1))
    keys = _hash_frame(pd.DataFrame([*map(str, classes)])) & _LABEL_BITS
    return classes, np.bincount(labels, examples.weights).astype(float), keys[labels]


def _joined_frames(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """pandas would turn categories that differ between the frames into plain numbers."""
    joined = pd.concat(frames)
    for place, dtypes in enumerate(zip(*(frame.dtypes for frame in frames), strict=True)):
        if len(set(dtypes)) > 1 and any(isinstance(each, pd.CategoricalDtype) for each in dtypes):
            # As objects, long integers beside a missing cell do not pass through floats.
            cells = pd.concat([frame.iloc[:, place].astype(object) for frame in frames])
            joined.isetitem(place, cells.astype("category").array)
    return joined


def _hash_frame(frame: pd.DataFrame) -> Hashes:
    try:
        return pd.util.hash_pandas_object(frame, index=False).to_numpy()
    except (TypeError, ValueError):  # pandas cannot hash a vector
        return _hash_frame(
            frame.map(lambda cell: np.array(cell, float).tobytes() if np.ndim(cell) else str(cell))
        )
