"""Distilling some networks, the teachers, into one that is fast: the student.

The student starts with what the teachers' curves share and with their most useful hidden units. It
then learns to give the teachers' coordinates, and sees no outcome. Products here go through einsum,
because those of BLAS may round differently on another number of threads.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearvote import _core
from nearvote._base.types import Floats, Indices, Rows
from nearvote._learning.features import Feature
from nearvote._learning.learned import LearnedSpace, Singles
from nearvote._learning.recipe import Blueprint, padded
from nearvote._learning.schedule import Round

_SLOT = _core.CURVES_PER_SLOT
#: The student has this many hidden units for each of one teacher's.
_WIDENING = 1.5
#: The faintest curves are dropped while their variance, in coordinates, is below this in all. A
#: curve that moves even a rare cell by the second number is not faint.
_DROPPED_VARIANCE, _FAINT_MOVE = 0.01, 0.2
#: In choosing curves, the rarest slot counts at least as this share of an average one.
_LEAST_WEIGHT = 0.1
#: The student sees from this many to this many rows, and on a wide table up to this many cells.
_ROW_LIMITS, _MOST_CELLS = (12_000, 1 << 17), 1 << 24
#: Rows that the table lacks are made up, from real ones with this share of their cells taken from
#: others, up to this many cells.
_SWAPPED_SHARE, _MOST_MADE_UP_CELLS = 0.3, 1 << 22
_CENTRING_ROWS = 1000
_TINY = 1e-12


class _Layers(NamedTuple):
    """The layers of each teacher, with the projection folded in."""

    to_units: Floats  #: teachers x inputs x units
    biases: Floats  #: teachers x units
    from_inputs: Floats  #: teachers x inputs x coordinates
    from_units: Floats  #: teachers x units x coordinates


class _SharedCurves(NamedTuple):
    """The student's curves for one feature, and how they make up the teachers' own."""

    heights: Floats  #: slots x curves, of mean 0 and variance 1
    effects: Floats  #: about how far each moves a typical row
    mixtures: Floats  #: teachers x curves x the teacher's curves
    means: Floats  #: teachers x the teacher's curves


def distilled(
    teachers: LearnedSpace,
    blueprint: Blueprint,
    split_gains: Singles,
    cells: Rows,
    rows: Indices,
    course: Round,
    threads: int,
) -> LearnedSpace:
    """A quantized space of one network, with nearly the teachers' coordinates on the given rows."""
    layers = _layers_of(teachers, blueprint)
    shared = _shared_curves(teachers, blueprint, layers)
    counts = _useful_counts(shared)
    units = min(int(_WIDENING * blueprint.layer_widths[0]), layers.biases.size)
    student = Blueprint(
        [feature for feature, count in zip(blueprint.features, counts, strict=True) if count],
        counts[counts > 0],
        (padded(units), padded(teachers.dimensions)),
        blueprint.row_count,
    )
    gains = split_gains[np.repeat(counts > 0, blueprint.slot_counts)]
    recipe = student.imitation(*_start(layers, shared, counts, student.layer_widths[0]), gains)

    sample = _sample(cells, rows)
    first_space = student.space([student.first_weights(recipe)])
    targets = np.zeros((len(sample), first_space.dimensions), np.float32)
    coordinates = targets[:, : teachers.dimensions]
    coordinates[:] = teachers.embed(sample, threads)
    # The output layer has no bias, and distances do not need one.
    first = first_space.embed(sample[:_CENTRING_ROWS], threads, teachers.dimensions)
    coordinates += (first - coordinates[:_CENTRING_ROWS]).mean(axis=0)

    places, ones = np.arange(len(sample)), np.ones(len(sample))
    facts = (None, targets, ones, 0 * ones, places.astype(np.int32))
    lessons = _core.LocatedRows(student.architecture, sample, places, *facts, threads)
    trainer = _core.Trainer(lessons, [recipe])
    trainer.train([places], course, [], threads)
    return replace(
        first_space,
        weights=trainer.weights(0)[None],
        projection=first_space.projection[:, : teachers.dimensions].copy(),
        is_quantized=np.array([True]),
    )


def _layers_of(teachers: LearnedSpace, blueprint: Blueprint) -> _Layers:
    (hidden, inputs, units), (output, _, outputs) = blueprint.architecture.matrices
    count, used = len(teachers.weights), blueprint.curve_counts.sum()
    weights = teachers.weights.astype(float)
    first = weights[:, hidden:output].reshape(count, inputs + 1, units)
    second = np.einsum(
        "tio,toc->tic",
        weights[:, output:].reshape(count, -1, outputs),
        teachers.projection.reshape(count, outputs, -1),
    )
    return _Layers(first[:, :used], first[:, -1], second[:, :used], second[:, inputs:])


def _shared_curves(
    teachers: LearnedSpace, blueprint: Blueprint, layers: _Layers
) -> list[_SharedCurves]:
    through_units = np.einsum("tiu,tu->ti", layers.to_units**2, (layers.from_units**2).sum(axis=2))
    # A unit is active for about half of the rows.
    effects = np.sqrt((layers.from_inputs**2).sum(axis=2) + through_units / 2)
    slots = teachers.weights[:, : blueprint.slot_count * _SLOT].reshape(len(effects), -1, _SLOT)
    return [
        _principal_curves(feature, curves[:, :, : own.shape[1]].astype(float), own)
        for feature, curves, own in zip(
            blueprint.features,
            np.split(slots, np.cumsum(blueprint.slot_counts)[:-1], axis=1),
            np.split(effects, np.cumsum(blueprint.curve_counts)[:-1], axis=1),
            strict=True,
        )
    ]


def _principal_curves(feature: Feature, curves: Floats, effects: Floats) -> _SharedCurves:
    """`curves` is teachers x slots x curves, and `effects` what 1 on each does to a row."""
    others = max(0.0, 1 - feature.missing_share - feature.shares.sum())
    shares = np.concatenate([[feature.missing_share, others], feature.shares])
    shares += _LEAST_WEIGHT / len(shares)
    shares /= shares.sum()
    means = np.einsum("s,tsc->tc", shares, curves)
    curves = curves - means[:, None]
    moves = np.concatenate(curves * effects[:, None], axis=1)
    variances, axes = np.linalg.eigh(np.einsum("si,sj->ij", moves * shares[:, None], moves))
    leading = slice(-1, -1 - effects.shape[1], -1)
    spreads = np.sqrt(variances[leading].clip(_TINY))
    heights = np.einsum("si,ic->sc", moves, axes[:, leading] / spreads)
    mixtures = np.einsum("sj,tsc->tjc", heights * shares[:, None], curves)
    return _SharedCurves(heights, spreads, mixtures, means)


def _useful_counts(shared: list[_SharedCurves]) -> Indices:
    """How many curves the student keeps of each feature. It keeps at least one in all."""
    variances = np.concatenate([each.effects**2 for each in shared])
    is_kept = (
        np.concatenate([each.effects * np.abs(each.heights).max(axis=0) for each in shared])
        > _FAINT_MOVE
    )
    order = np.argsort(variances, kind="stable")
    is_kept[order] |= np.cumsum(variances[order]) > min(_DROPPED_VARIANCE, variances.sum() / 100)
    is_kept[order[-1]] = True
    owners = np.repeat(np.arange(len(shared)), [len(each.effects) for each in shared])
    counts = np.zeros(len(shared), int)
    np.maximum.at(
        counts, owners, is_kept * (np.arange(len(owners)) - np.searchsorted(owners, owners) + 1)
    )
    return counts


def _start(
    layers: _Layers, shared: list[_SharedCurves], counts: Indices, unit_count: int
) -> tuple[list[Floats], Floats, Floats, Floats]:
    """The student's first curves, hidden layer with its bias, and two parts of the output layer."""
    # Strong curves get larger heights and larger weights alike, so that both learn at their rates.
    sizes = [np.sqrt(each.effects[:count]) for each, count in zip(shared, counts, strict=True)]
    spreads = np.concatenate(sizes)
    typical = np.sqrt(np.square(spreads).sum() / np.count_nonzero(counts))
    spreads /= typical
    ends = np.cumsum([len(each.effects) for each in shared])[:-1]

    def on_shared_curves(matrix: Floats) -> Floats:
        parts = zip(shared, counts, np.split(matrix, ends, axis=1), strict=True)
        rows = [np.einsum("tjc,tcu->jtu", each.mixtures[:, :n], own) for each, n, own in parts]
        return np.concatenate(rows) / spreads[:, None, None]

    to_units = on_shared_curves(layers.to_units).reshape(len(spreads), -1)
    means = np.concatenate([each.means for each in shared], axis=1)
    biases = (layers.biases + np.einsum("ti,tiu->tu", means, layers.to_units)).ravel()
    from_units = np.concatenate(layers.from_units)
    deviations = np.sqrt(np.einsum("i,iu->u", spreads**2, to_units**2)) + _TINY
    margins = np.clip(biases / deviations, -5, 5)
    # A unit matters as far as it bends among the rows. The straight part of the others is kept.
    bends = (from_units**2).sum(axis=1) * deviations**2 * np.exp(-(margins**2))
    kept, dropped = np.split(np.argsort(-bends, kind="stable"), [unit_count])
    active = (1 + np.tanh(margins[dropped])) / 2
    from_inputs = on_shared_curves(layers.from_inputs).sum(axis=1)
    from_inputs += np.einsum("iu,uc->ic", to_units[:, dropped] * active, from_units[dropped])

    curves = [
        each.heights[:, : len(size)] * size / typical
        for each, size in zip(shared, sizes, strict=True)
        if len(size)
    ]
    hidden = np.vstack([to_units / deviations, margins])[:, kept]
    return curves, hidden, from_inputs, (from_units * deviations[:, None])[kept]


def _sample(cells: Rows, rows: Indices) -> Rows:
    """Real rows, and made-up ones near them that show the teachers' way between the real ones."""
    width = cells.shape[1]
    real = cells[rows[: int(np.clip(_MOST_CELLS // width, *_ROW_LIMITS))]]
    count = min(_ROW_LIMITS[0] - len(real), _MOST_MADE_UP_CELLS // width)
    if count <= 0:
        return real
    random = np.random.default_rng(0)
    made_up = real[random.integers(len(real), size=count)]
    swapped = random.integers(made_up.size, size=int(_SWAPPED_SHARE * made_up.size))
    made_up.flat[swapped] = real[random.integers(len(real), size=len(swapped)), swapped % width]
    return np.concatenate([real, made_up])
