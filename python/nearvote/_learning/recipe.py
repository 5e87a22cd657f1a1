"""The shape of the learned metric's networks, and where their training starts.

The constants were set by bench/accuracy.py on the tables that docs/accuracy.md names.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nearvote import _core
from nearvote._base.types import Floats, Indices
from nearvote._learning.features import Feature
from nearvote._learning.learned import LearnedSpace, Singles

_SLOT = _core.CURVES_PER_SLOT
_FIRST_KNOT = _core.FIRST_KNOT_SLOT

#: The features share about this many curves, which are the networks' inputs.
_CURVE_BUDGET = 96
_LEAST_CATEGORY_CURVES = 3
#: The hidden units on most tables, and on one of at least this many rows.
_HIDDEN_UNITS, _LONG_TABLE = (64, 96), 30_000
#: A network's outputs on a narrow table of fewer than this many rows, and on any other.
_OUTPUTS, _TINY_TABLE = (16, 32), 500
#: The metric's most dimensions, and those where there are more features than the budget.
_MOST_DIMENSIONS = (32, 48)

#: A number's first curve starts as its standard score, softly clipped here, mixed with its rank.
_CLIP, _RANK_SHARE = 4.5, 0.35
#: Its other curves start as waves of this height along its rank.
_WAVE = 0.3
#: A category with this many rows starts half as far from the centre as a common one.
_HALF_TRUSTED_ROWS = 10
#: With more categories than this, their first points are mere noise and each learns slowly. Their
#: scale then moves slowly too, lest it switch them off too soon, and their penalty grows.
_FEW_CATEGORIES = 32
#: At the start, rows lie about this far from their centre.
_START_SIZE = 4.0
#: With more features than rows, each starts at a scale of its gain in the trees, relative to the
#: mean gain, plus this.
_LEAST_SCALE = 0.2
#: The spreads of the first weights into the hidden units, of their biases, and out of them.
_START_IN, _START_BIAS, _START_OUT = 1.2, 0.25, 0.3

#: Adam's step sizes, and the penalties on squares, which are divided by the number of rows.
_LAYER_RATE, _CURVE_RATE, _CATEGORY_RATE, _SCALE_RATE = 0.01, 0.024, 0.03, 0.04
_HIDDEN_PENALTY, _OUTPUT_PENALTY = 0.6, 12.0
_CURVE_PENALTY, _CATEGORY_PENALTY, _SCALE_PENALTY = 2.0, 10.0, 1.0
#: A long table takes many steps, so the layers' rate falls with this power of its rows.
_RATE_DECAY = 0.3
#: Those of a layer hold for this many inputs. With more, each weight is smaller and moves less.
_UNIT_FAN_IN = 4
#: How much more a curve may vary at the trees' cuts than along all the rest of its length.
_CUT_VARIANCE = 4.0
#: A feature whose cuts have this share of the best feature's strength gets half of that freedom.
_WEAK_CUTS = 0.1
#: The penalty on each unit of a feature's scale, which switches useless features off.
_SPARSITY = 6.0
#: A student's curves start nearly right, and move at this share of their usual rate.
_STUDENT_CURVE_RATE = 0.3


@dataclass(frozen=True)
class Recipe:
    """A recipe is the starting point of one network. cpp/include/nearvote/learning.hpp has more."""

    start_curves: Floats
    slot_shares: Floats
    slot_gains: Floats
    parameters: Singles
    rates: Singles
    penalties: Singles
    sparsity: float = 0.0
    dropout: float = 0.0
    seed: int = 0
    imitates: bool = False


class Blueprint:
    """A blueprint is the shape that some networks share, for a table of `row_count` rows."""

    def __init__(
        self,
        features: Sequence[Feature],
        curve_counts: Indices,
        layer_widths: tuple[int, int],
        row_count: int,
    ) -> None:
        self.features, self.curve_counts, self.row_count = features, curve_counts, row_count
        self.layer_widths = np.array(layer_widths)
        self.columns = np.array([feature.column for feature in features])
        self.is_category = np.array([feature.is_category for feature in features])
        knot_counts = np.array([len(feature.knots) for feature in features])
        self.slot_counts = knot_counts + _FIRST_KNOT
        self.slot_count = int(self.slot_counts.sum())
        self.most_dimensions = _MOST_DIMENSIONS[len(features) > _CURVE_BUDGET]
        knots = np.concatenate([feature.knots for feature in features])
        self._shape = (
            self.columns,
            self.is_category,
            curve_counts,
            knot_counts,
            knots,
            self.layer_widths,
        )
        self.architecture = _core.Architecture(*self._shape)
        self._owners = np.repeat(np.arange(len(features)), self.slot_counts)
        self._is_knot = (
            np.arange(self.slot_count) - np.searchsorted(self._owners, self._owners) >= _FIRST_KNOT
        )
        self._is_rise = self._is_knot & ~self.is_category[self._owners]

    @classmethod
    def for_table(cls, features: Sequence[Feature], row_count: int) -> "Blueprint":
        most = int(np.clip(_CURVE_BUDGET // len(features), 1, _SLOT))
        limits = [max(most, _LEAST_CATEGORY_CURVES) if f.is_category else most for f in features]
        curve_counts = np.clip([feature.level_count - 1 for feature in features], 1, limits)
        units = _HIDDEN_UNITS[row_count >= _LONG_TABLE]
        outputs = _OUTPUTS[row_count >= _TINY_TABLE or len(features) > _CURVE_BUDGET]
        return cls(features, curve_counts, (units, outputs), row_count)

    def space(self, weights: Sequence[Singles]) -> LearnedSpace:
        """The outputs of some networks side by side."""
        identity = np.eye(len(weights) * self.layer_widths[-1], dtype=np.float32)
        return LearnedSpace(*self._shape, np.stack(weights), identity)

    def recipe(
        self, features: Sequence[Feature], split_gains: Singles, seed: int, dropout: float = 0.0
    ) -> Recipe:
        """The start of a network. Its `features` have the shares of its own training rows."""
        random = np.random.default_rng(seed)
        start_curves = np.concatenate(
            [
                _category_start(feature, count, self.row_count, np.random.default_rng(number))
                if feature.is_category
                else _number_start(feature, count)
                for number, (feature, count) in enumerate(
                    zip(features, self.curve_counts, strict=True)
                )
            ]
        )
        slot_shares, slot_gains = self._slot_shares_and_gains(features, split_gains)
        feature_gains = np.bincount(self._owners, split_gains).astype(float)
        rates, penalties = self._restraints()
        return Recipe(
            start_curves=start_curves,
            slot_shares=slot_shares,
            slot_gains=slot_gains,
            parameters=self._first_parameters(feature_gains, random),
            rates=rates,
            penalties=penalties,
            sparsity=_SPARSITY / self.row_count,
            dropout=dropout,
            seed=seed,
        )

    def imitation(
        self,
        curves: Sequence[Floats],
        to_units: Floats,
        from_inputs: Floats,
        from_units: Floats,
        split_gains: Singles,
    ) -> Recipe:
        """The start of a student with these curves and layers. `to_units` ends with the bias."""
        (hidden, inputs, units), (output, _, outputs) = self.architecture.matrices
        parameters = np.zeros(self.architecture.parameter_count, np.float32)
        first = parameters[hidden:output].reshape(-1, units)
        first[: len(from_inputs)], first[-1] = to_units[:-1], to_units[-1]
        second = parameters[output : self.architecture.weight_count].reshape(-1, outputs)
        second[: len(from_inputs), : from_inputs.shape[1]] = from_inputs
        second[inputs:, : from_units.shape[1]] = from_units
        start_curves = np.zeros((self.slot_count, _SLOT))
        for own, slots in zip(
            curves, np.split(start_curves, np.cumsum(self.slot_counts)), strict=False
        ):
            slots[:, : own.shape[1]] = own
        shares, gains = self._slot_shares_and_gains(self.features, split_gains)
        rates, penalties = self._restraints()
        rates[:hidden] *= _STUDENT_CURVE_RATE
        return Recipe(start_curves, shares, gains, parameters, rates, 0 * penalties, imitates=True)

    def first_weights(self, imitation: Recipe) -> Singles:
        """The weights of a student that has taken no step."""
        weights = imitation.parameters[: self.architecture.weight_count].copy()
        weights[: imitation.start_curves.size] = imitation.start_curves.ravel()
        return weights

    def _slot_shares_and_gains(
        self, features: Sequence[Feature], split_gains: Singles
    ) -> tuple[Floats, Floats]:
        shares = np.zeros(self.slot_count)
        shares[self._is_knot] = np.concatenate([*map(_among_present, features)])
        # A category of one row could only be learned by heart, so it stays where it starts.
        rows = [part for each in features for part in ([np.inf, 0], each.shares * each.row_count)]
        may_move = np.concatenate(rows).round() > 1
        # A curve departs from its start as a random walk, with longer steps where trees cut.
        cuts = np.sqrt(split_gains)
        totals = np.bincount(self._owners, cuts)
        cut_shares = cuts / (totals + (_WEAK_CUTS * totals.max() or 1.0))[self._owners]
        even_shares = 1 / (self.slot_counts - _FIRST_KNOT)[self._owners]
        spreads = np.sqrt(even_shares + _CUT_VARIANCE * cut_shares)
        return shares, np.where(self._is_rise, spreads, may_move)

    def _restraints(self) -> tuple[Singles, Singles]:
        """The rate and the penalty of each parameter."""
        is_rise = self._is_rise
        excess = np.where(self.is_category, self.slot_counts / _FEW_CATEGORIES, 1).clip(min=1)
        for_categories = _CATEGORY_PENALTY * np.sqrt(excess)[self._owners]
        rates, penalties = np.zeros((2, self.architecture.parameter_count), np.float32)
        curves = slice(0, len(is_rise) * _SLOT)
        rates[curves] = np.where(is_rise, _CURVE_RATE, _CATEGORY_RATE).repeat(_SLOT)
        penalties[curves] = np.where(is_rise, _CURVE_PENALTY, for_categories).repeat(_SLOT)
        (hidden, inputs, units), (output, _, outputs) = self.architecture.matrices
        bias, from_units = hidden + inputs * units, output + inputs * outputs
        scales = self.architecture.weight_count
        layer_rate = _LAYER_RATE * min(1, _LONG_TABLE / 2 / self.row_count) ** _RATE_DECAY
        for block, fan_in, penalty in (
            (slice(hidden, bias), len(self.features), _HIDDEN_PENALTY),
            (slice(bias, output), _UNIT_FAN_IN, 0.0),
            (slice(output, from_units), len(self.features), _OUTPUT_PENALTY),
            (slice(from_units, scales), units, _OUTPUT_PENALTY),
        ):
            spread = np.sqrt(_UNIT_FAN_IN / fan_in)
            rates[block], penalties[block] = layer_rate * spread, penalty / spread**2
        rates[scales:] = _SCALE_RATE
        rates[scales : scales + len(self.features)] /= excess
        penalties[scales : scales + len(self.features)] = _SCALE_PENALTY
        return rates, penalties / np.float32(self.row_count)

    def _first_parameters(self, feature_gains: Floats, random: np.random.Generator) -> Singles:
        """The hidden units count for little at first, so the metric starts near a plain one."""
        parameters = np.zeros(self.architecture.parameter_count, np.float32)
        (hidden, inputs, units), (output, _, outputs) = self.architecture.matrices
        used, feature_count = int(self.curve_counts.sum()), len(self.features)
        for start, count, spread in (
            (hidden, used * units, _START_IN / np.sqrt(feature_count)),
            (output - units, units, _START_BIAS),
            (output + inputs * outputs, units * outputs, _START_OUT / np.sqrt(units)),
        ):
            parameters[start : start + count] = random.standard_normal(count, np.float32) * spread
        is_started = np.repeat(self.is_category, self.curve_counts)
        is_started[np.cumsum(self.curve_counts) - self.curve_counts] = True
        started = np.flatnonzero(is_started)
        direct = parameters[output : output + inputs * outputs].reshape(inputs, outputs)
        if len(started) <= outputs:
            direct[started] = np.eye(len(started), outputs)
        else:
            direct[started] = random.standard_normal((len(started), outputs)) / np.sqrt(outputs)
        if feature_count > self.row_count and feature_gains.any():
            # Training would learn the rows by heart before it found the features that matter.
            scales = _LEAST_SCALE + feature_gains / feature_gains.mean()
            scales /= np.sqrt(np.mean(scales**2))
            parameters[self.architecture.weight_count :][:feature_count] = np.log(scales)
        log_size = np.log(_START_SIZE / np.sqrt(feature_count))
        parameters[self.architecture.weight_count + feature_count] = log_size
        return parameters


def padded(width: int) -> int:
    """The least width of a layer that has room for this one."""
    return -(-width // _core.LAYER_STEP) * _core.LAYER_STEP


def _among_present(feature: Feature) -> Floats:
    return feature.shares / (feature.shares.sum() or 1.0)


def _number_start(feature: Feature, curve_count: int) -> Floats:
    """The first curve rises with the number. The last one marks a missing cell."""
    shares = _among_present(feature)
    scores = feature.knots - (feature.knots * shares).sum()
    scores /= np.abs(scores).max() or 1.0  # so that the squares cannot underflow
    scores /= np.sqrt((scores**2 * shares).sum()) or 1.0
    scores /= np.sqrt(1 + (scores / _CLIP) ** 2)
    ranks = np.cumsum(shares) - shares / 2
    curve = (1 - _RANK_SHARE) * scores + _RANK_SHARE * np.sqrt(12) * ranks
    slots = np.zeros((_FIRST_KNOT + len(curve), _SLOT))
    slots[_FIRST_KNOT:, 0] = curve - (curve * shares).sum()
    half_periods = np.arange(2, curve_count + 1 - (feature.missing_share > 0))
    waves = _WAVE * np.cos(np.pi * ranks[:, None] * half_periods)
    slots[_FIRST_KNOT:, half_periods - 1] = waves - (waves * shares[:, None]).sum(axis=0)
    slots[0, curve_count - 1] = feature.missing_share > 0
    return slots


def _category_start(
    feature: Feature, curve_count: int, row_count: int, random: np.random.Generator
) -> Floats:
    """The categories lie on orthogonal cosines in random order, and rare ones near the centre."""
    slots = np.zeros((_FIRST_KNOT + len(feature.knots), _SLOT))
    rows = np.concatenate([[feature.missing_share, 0], feature.shares]) * row_count
    seen = np.flatnonzero(rows)
    if len(seen):
        angles = np.pi * (random.permutation(len(seen)) + 0.5) / len(seen)
        points = np.cos(angles[:, None] * np.arange(1, curve_count + 1)) * np.sqrt(2 / curve_count)
        points *= (rows / (rows + _HALF_TRUSTED_ROWS))[seen, None]
        slots[seen, :curve_count] = points - np.average(points, axis=0, weights=rows[seen])
    return slots
