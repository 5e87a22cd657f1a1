"""Short names of weight schemes, for the report and for legends."""

from dataclasses import fields, is_dataclass

from nearvote._vote.weighting import Weights
from nearvote.weights import RankWeights


def short_name(weights: Weights) -> str:
    """A scheme as it is written, without the parameters that have their default values."""
    name = getattr(weights, "__name__", type(weights).__name__)
    if isinstance(weights, RankWeights) or not is_dataclass(weights):
        return name
    changed = [
        f"{field.name}={value!r}"
        for field in fields(weights)
        if repr(value := getattr(weights, field.name)) != repr(field.default)
    ]
    return f"{name}({', '.join(changed)})" if changed else name
