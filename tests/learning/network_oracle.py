"""The learned metric's networks and loss in plain float64 NumPy, a row at a time."""

import numpy as np

SLOT, FIRST_KNOT, STEP = 4, 2, 16
LEAST_SHARE, LEAST_SQUARED_ERROR = 0.015, 1e-4


def padded(count):
    return -(-count // STEP) * STEP


def slot_ranges(shape):
    ends = np.cumsum(shape.knot_counts + FIRST_KNOT)
    return [
        range(end - count - FIRST_KNOT, end)
        for end, count in zip(ends, shape.knot_counts, strict=True)
    ]


def outputs(shape, weights, cells):
    """Those of one network with these weights, and the features and layers of the space `shape`."""
    ranges, inputs = slot_ranges(shape), []
    slots = weights[: ranges[-1].stop * SLOT].reshape(-1, SLOT)
    all_knots = np.split(shape.knots, np.cumsum(shape.knot_counts)[:-1])
    for feature, knots in enumerate(all_knots):
        values = cells[:, shape.feature_columns[feature]]
        for missing, unknown, *curve in slots[ranges[feature]].T[: shape.curve_counts[feature]]:
            if shape.is_category[feature]:
                known = dict(zip(knots, curve, strict=True))
                heights = [known.get(value, unknown) for value in values]
            else:
                heights = np.interp(values, knots, curve)
            inputs.append(np.where(np.isnan(values), missing, heights))
    layer = np.zeros((len(cells), padded(len(inputs))))
    layer[:, : len(inputs)] = np.transpose(inputs)
    layers, rest = [layer], weights[padded((len(slots) + 1) * SLOT) :]
    for width in shape.layer_widths[:-1]:
        matrix, rest = np.split(rest, [(layers[-1].shape[1] + 1) * width])
        matrix = matrix.reshape(-1, width)
        layers.append(np.maximum(layers[-1] @ matrix[:-1] + matrix[-1], 0))
    return np.hstack(layers) @ rest.reshape(-1, shape.layer_widths[-1])


def weights_of(shape, architecture, recipe, parameters):
    count, ranges = architecture.weight_count, slot_ranges(shape)
    weights, scales = parameters[:count].copy(), np.exp(parameters[count:])
    slots = weights[: ranges[-1].stop * SLOT].reshape(-1, SLOT)
    for feature, own in enumerate(ranges):
        changes = slots[own] * recipe.slot_gains[own, None]
        if not shape.is_category[feature]:
            rises = changes[FIRST_KNOT:].cumsum(axis=0)
            changes[FIRST_KNOT:] = rises - recipe.slot_shares[own][FIRST_KNOT:] @ rises
        slots[own] = (recipe.start_curves[own] + changes) * scales[feature]
    weights[architecture.matrices[-1][0] :] *= scales[len(ranges)]
    return weights


def soft_vote_loss(points, outcomes, masses, repeat_masses, groups):
    distances = np.sqrt(1 + np.square(points[:, None] - points).sum(axis=2))
    votes = np.exp(-distances) * (masses * (groups[:, None] != groups) + np.diag(repeat_masses))
    votes /= votes.sum(axis=1, keepdims=True)
    if outcomes.ndim == 2:
        errors = np.square(votes @ outcomes - outcomes).mean(axis=1)
        return np.log(np.average(errors, weights=masses) + LEAST_SQUARED_ERROR) / 2
    right = (votes * (outcomes[:, None] == outcomes)).sum(axis=1)
    return -np.average(np.log((right + LEAST_SHARE) / (1 + LEAST_SHARE)), weights=masses)
