"""Labels, parameters and weight schemes as JSON, and back.

What JSON lacks becomes an object with one key, which names the type. Only the types listed here
are ever constructed: a file cannot name a class or a function.
"""

import datetime
import math
from collections.abc import Callable, Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from nearvote._storage.archive import PLAIN_KINDS
from nearvote.weights import Bagged, Geometric, HigherOrder, Optimal, RankWeights, Uniform

_SCHEMES: dict[str, tuple[type, list[str]]] = {
    "uniform": (Uniform, ["distance_power"]),
    "optimal": (Optimal, ["dim", "distance_power"]),
    "bagged": (Bagged, ["resample_size", "replace"]),
    "geometric": (Geometric, ["fraction"]),
    "higher_order": (HigherOrder, ["order", "dim"]),
}

#: Each type, what stands for a value of it, and the way back. A datetime is a date, so it is first.
_SCALARS: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "float": (float, float.__repr__, float),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (Decimal, str, Decimal),
    "fraction": (Fraction, lambda f: [f.numerator, f.denominator], lambda f: Fraction(f[0], f[1])),
    "uuid": (UUID, str, UUID),
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
    "duration": (
        datetime.timedelta,
        lambda span: [span.days, span.seconds, span.microseconds],
        lambda parts: datetime.timedelta(*parts),
    ),
    "range": (range, lambda r: [r.start, r.stop, r.step], lambda parts: range(*parts)),
}


class ValueWriter:
    """Turns values into JSON, and collects the arrays that the JSON refers to."""

    def __init__(self) -> None:
        self.arrays: dict[str, NDArray[Any]] = {}

    def write(self, value: Any, name: str) -> Any:
        """``name`` says what the value is, in errors and in the names of its arrays."""
        if isinstance(value, np.datetime64 | np.timedelta64):
            return {"scalar": self._array(np.asarray(value), name)}
        if isinstance(value, np.generic):
            value = float(value) if isinstance(value, np.floating) else value.item()
        if isinstance(value, int | str | None) or (type(value) is float and math.isfinite(value)):
            return value
        if isinstance(value, list | tuple):
            items = [self.write(item, name) for item in value]
            return items if isinstance(value, list) else {"tuple": items}
        if isinstance(value, Mapping):
            return {"mapping": [self.write([*pair], name) for pair in value.items()]}
        if hasattr(value, "__array__"):
            return self._array(np.asarray(value), name)
        if name.endswith("/metric") and (callable(value) or hasattr(value, "pairwise")):
            raise ValueError(
                f"A model file holds no code, so it cannot hold the metric "
                f"{value!r}. Pickle the model."
            )
        if hasattr(value, "rank_weights") or callable(value):
            return self._scheme(value, name)
        if type(value).__name__ == "Interval" and type(value).__module__.startswith("pandas"):
            return {"interval": self.write([value.left, value.right, value.closed], name)}
        for tag, (kind, to_json, from_json) in _SCALARS.items():
            # A subclass may hold more than its base, as pandas' timestamps hold nanoseconds.
            if isinstance(value, kind) and (kind is float or from_json(to_json(value)) == value):
                return {tag: to_json(value)}
        raise ValueError(
            f"A model file cannot hold the {type(value).__name__} {value!r} in {name}. Use "
            "numbers or text."
        )

    def _array(self, array: NDArray[Any], name: str) -> Any:
        if array.dtype.kind not in PLAIN_KINDS:
            if array.ndim != 1:
                return self.write(array.tolist(), name)
            return {"objects": self.write(array.tolist(), name)}
        member = f"{name}.npy"
        if member in self.arrays:
            member = f"{name}-{len(self.arrays)}.npy"
        self.arrays[member] = np.asarray(array, order="C")
        return {"array": member}

    def _scheme(self, scheme: Any, name: str) -> Any:
        if type(scheme) is RankWeights:
            return {"rank_weights": self._array(np.array(scheme.values), name)}
        for tag, (kind, fields) in _SCHEMES.items():
            if type(scheme) is kind:
                return {tag: {field: self.write(getattr(scheme, field), name) for field in fields}}
        raise ValueError(
            f"A model file holds no code, so it cannot hold the callable or custom scheme "
            f"{scheme!r} in {name}. Fit with a scheme from nearvote.weights or an array of rank "
            "weights."
        )


def read_value(node: Any, array_named: Callable[[str], NDArray[Any]]) -> Any:
    """The inverse of :meth:`ValueWriter.write`."""
    if isinstance(node, list):
        return [read_value(item, array_named) for item in node]
    if not isinstance(node, dict):
        return node
    ((tag, content),) = node.items()
    if tag == "array":
        return array_named(content)
    if tag in _SCALARS:
        return _SCALARS[tag][2](content)
    if tag in _SCHEMES:
        kind, fields = _SCHEMES[tag]
        return kind(**{field: read_value(content[field], array_named) for field in fields})
    if tag not in _COMPOUNDS:
        raise ValueError(f"{tag!r} is not a type of value")
    return _COMPOUNDS[tag](read_value(content, array_named))


def _interval(parts: list[Any]) -> Any:
    import pandas

    left, right, closed = parts
    if isinstance(left, datetime.timedelta):
        left, right = pandas.Timedelta(left), pandas.Timedelta(right)
    elif isinstance(left, datetime.date):
        # The file has each end's offset, which summer time changes, and pandas wants one zone.
        left = pandas.Timestamp(left)
        right = pandas.Timestamp(right.astimezone(left.tzinfo) if left.tzinfo else right)
    return pandas.Interval(left, right, closed)


# list.copy takes nothing but a list: a range in its place could be of any length.
_COMPOUNDS: dict[str, Callable[[Any], Any]] = {
    "tuple": lambda items: tuple(list.copy(items)),
    "mapping": lambda pairs: dict(map(list.copy, list.copy(pairs))),
    "objects": lambda items: np.fromiter(list.copy(items), object),
    "scalar": lambda array: array.reshape(())[()],
    "rank_weights": lambda array: RankWeights(array.astype(float)),
    "interval": _interval,
}
