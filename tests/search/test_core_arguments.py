"""Whatever a caller passes to ``_core``, the outcome is a result or an exception, never a crash."""

import gc
import inspect

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from nearvote import _core
from nearvote._learning.features import find_features
from nearvote._learning.recipe import Blueprint
from nearvote._learning.schedule import Round
from subprocesses import linux_only, run_isolated, within

CLASSES = [_core.Index, _core.Rule, _core.Electorate, _core.Source, _core.BoxTree, _core.Shortlists]
CLASSES += [_core.Embedding, _core.QuantizedEmbedding, _core.LocatedRows, _core.Trainer]
ROWS = np.random.default_rng(0).integers(0, 5, (40, 2)).astype(float)
LABELS = np.arange(40, dtype=np.int32) % 3
ONES = np.ones(40)
PLAIN, AUTO, FIRST = _core.DistanceForm.plain, _core.Algorithm.auto, _core.VoteTies.first


def valid_shard_calls(index):
    Shortlists, BoxTree, places = _core.Shortlists, _core.BoxTree, np.arange(40)
    source = _core.Electorate(index, 3, LABELS, None, None, ONES).query_batch(ROWS, 1, None)
    lists = _core.make_shortlists(source, 3, places, ONES, ONES)
    corners = np.sort(ROWS.reshape(20, 2, 2), axis=1)
    return [
        (_core.make_shortlists, source, 3, places, ONES, ONES),
        (Shortlists, 3, 0, places, ONES, ONES, ONES, ONES, LABELS, None, None),
        (Shortlists, 0, 1, places, ONES, ONES, None, None, None, ONES, ONES),
        (Shortlists.priorities, lists),
        (Shortlists.reaches, lists, 2),
        (Shortlists.source, lists, 0, 40, PLAIN),
        (_core.merge_shortlists, [lists, lists], 40, 3),
        (BoxTree, corners, 2, np.ones(2)),
        (BoxTree.queries_by_box, BoxTree(corners, 3, None), ROWS, ONES, 1, 3),
    ]


def valid_learning_calls():
    LocatedRows, Trainer, places = _core.LocatedRows, _core.Trainer, np.arange(40)
    plan = Blueprint.for_table(find_features(ROWS, [False, True], places), 40)
    features = (plan.columns, plan.is_category, plan.curve_counts, plan.slot_counts - 2)
    knots = np.concatenate([feature.knots for feature in plan.features])
    facts = (ONES, 0 * ONES, places, 1)
    data = LocatedRows(plan.architecture, ROWS, places, None, ONES, *facts)
    recipes = [plan.recipe(plan.features, data.split_gains([places], [0], 1, 1)[0], 0)]
    trainer, points = Trainer(data, recipes), np.tile(ROWS, 8)
    network = (plan.architecture, trainer.weights(0), np.eye(16))
    kinds = (_core.Embedding, _core.QuantizedEmbedding)
    return [
        (_core.Architecture, *features, knots, plan.layer_widths),
        *((kind, *network) for kind in kinds),
        *((kind.embed, kind(*network), ROWS[:, :1], ROWS, 3, 1) for kind in kinds),
        (LocatedRows, plan.architecture, ROWS, places, LABELS, None, *facts),
        (LocatedRows.split_gains, data, [places], [0], 1, 1),
        (LocatedRows.validate, data, places, 9, points),
        (Trainer, data, recipes),
        (Trainer.train, trainer, [places], Round(16, ONES[:3], 0.5, 2, 2), [(places, 9)], 1, None),
        (Trainer.parameters, trainer, 0),
        (Trainer.restore, trainer, 0, trainer.parameters(0)),
        (Trainer.weights, trainer, 0),
        (Trainer.differentiate, trainer, 0, places),
        (_core.principal_axes, points, 2),
    ]


def valid_text_calls():
    texts, tokens = (np.frombuffer(b"one two", np.uint8), np.array([0, 4, 7])), np.arange(40)
    problem = (np.arange(41), LABELS, ONES, ONES[:3], ONES, LABELS, ROWS.T, False, ONES[:2])
    return [
        (_core.hash_texts, texts, tokens[:2], 1),
        (_core.gather_texts, texts, tokens[1:2], 3),
        (_core.find_tokens, tokens, tokens),
        (_core.fit_token_weights, *problem, 1),
    ]


def valid_calls():
    index = _core.Index(ROWS, 2, None, PLAIN, AUTO, 3, 1)
    rule = _core.Rule(np.ones(3), 1)
    of_classes = _core.Electorate(index, 3, LABELS, None, None, None)
    of_targets = _core.Electorate(index, 0, None, ONES, ONES, None)
    voting = of_classes.query_batch(ROWS, 1, None)
    averaging = of_targets.leave_one_out(np.arange(40), ONES, 1, None)
    Index, Electorate, Source, Loss = _core.Index, _core.Electorate, _core.Source, _core.Loss
    batches = (ONES, LABELS, 3, FIRST)
    return [
        *valid_shard_calls(index),
        *valid_learning_calls(),
        *valid_text_calls(),
        (_core.require_finite, ROWS, 1),
        (_core.hash_rows, ROWS, 1),
        (_core.distinct_items, LABELS),
        (_core.distinct_objects, ("a", 1, "a")),
        (_core.are_within, ROWS, 9.0, True),
        (_core.cut_bins, ROWS.astype("f4"), ONES, 4, 1),
        (_core.map_rows, ROWS, np.eye(2), 1),
        (Index, ROWS, 2, np.ones(2), PLAIN, AUTO, 3, 1),
        (Index, np.tile(ROWS, 4), 2, None, PLAIN, AUTO, 3, 1),
        (Index.algorithm, index),
        (Index.simd_level, index),
        (Index.axis_count, index),
        (Index.memory_bytes, index),
        (Index.rows, index),
        (Index.neighbors, index, ROWS, 3, True, 1, None),
        (Index.neighbors, index, ROWS[:0], 3, False, 1, None),
        (_core.Rule, np.ones(3), 0),
        (Electorate, index, 3, LABELS, None, ONES, ONES),
        (Electorate, index, 0, None, ONES, ONES, None),
        (Electorate.query_batch, of_classes, ROWS, 1, None),
        (Electorate.leave_one_out, of_targets, np.arange(40), ONES, 1, None),
        (Electorate.leave_one_out, of_classes, np.arange(40), ONES, 1, None),
        (Source.classes, voting, rule, FIRST, np.ones(3)),
        (Source.probabilities, voting, rule, np.ones(3)),
        (Source.means, averaging, rule, True),
        (Source.rank_distances, voting, 3),
        (Electorate.leave_groups_out, of_targets, np.arange(40), LABELS, 1, None),
        (Source.losses, voting, [rule], Loss.error, LABELS, None, *batches, ONES[:3], ONES[:3]),
        (Source.losses, averaging, [rule], Loss.squared_error, None, ONES, *batches, None, None),
        (Source.answers, voting, [rule], np.ones(3)),
        (Source.row_shares, voting, rule, np.ones(3), 2),
        (Source.medians, averaging, [rule]),
        (Source.quantiles, averaging, rule, np.ones(2)),
        (Source.logging_distances, voting, 3),
    ]


def odd_values(calls):
    unborn = [kind.__new__(kind) for kind in CLASSES]
    numbers = [-1, 0, 1, 41, 2**31 - 1, 2**32, 2**61, 2**63, 2**64 - 1, 2**64]
    numbers += [np.nan, np.inf, -np.inf, 1e300, 1e150, 5e-324]
    shapes = [
        (),
        (0,),
        (1,),
        (2,),
        (3,),
        (40,),
        (0, 2),
        (2, 0),
        (1, 2),
        (40, 2),
        (40, 3),
        (2, 2, 2),
    ]
    objects = {id(value): value for call in calls for value in call if type(value) in CLASSES}
    return [
        *[None, "text", b"bytes", object(), [], [None], [[1], [1, 2]], *_core.Loss],
        *numbers,
        *unborn,
        *objects.values(),
        *([value] for value in unborn),
        *(np.full(shape, float(value)) for shape in shapes for value in numbers),
        *(ROWS.astype(kind) for kind in [">f8", ">f4", "f2", "g", "?", "O", "U3", "M8[s]"]),
        np.zeros((40, 2), "f8,f8"),
        ROWS[::-1, ::-1],
        np.frombuffer(bytes(641), offset=1).reshape(40, 2),  # misaligned
        np.broadcast_to(0.0, (2**40, 2)),
        np.empty((0, 2**40)),
    ]


def use(made):
    """An object that was accepted must also work."""
    if isinstance(made, _core.Rule):
        index = _core.Index(ROWS, 2, None, PLAIN, AUTO, 3, 1)
        voters = _core.Electorate(index, 3, LABELS, None, None, None)
        voters.query_batch(ROWS, 1, None).classes(made, FIRST, None)
    elif isinstance(made, _core.Index):
        made.neighbors(made.rows(), 1, True, 1, None)
        use(_core.Electorate(made, 1, np.zeros(len(made.rows())), None, None, None))
    elif isinstance(made, _core.Electorate):
        use(made.leave_one_out([0], [1], 1, None))
        use(made.leave_one_out(np.arange(40), ONES, 1, None))
    elif isinstance(made, _core.BoxTree):
        made.queries_by_box(ROWS, ONES, 0, 50)
    elif isinstance(made, _core.Shortlists):
        use(_core.merge_shortlists([made], 40, 3).source(0, 40, PLAIN))
    elif isinstance(made, _core.Source):
        made.rank_distances(50)
        rule = _core.Rule(np.ones(50), 1)
        try:
            made.means(rule, True)
        except ValueError:
            made.classes(rule, _core.VoteTies.nearest, None)


def try_every_odd_value_in_every_place():
    calls = valid_calls()
    values = odd_values(calls)
    for function, *arguments in calls:
        use(function(*arguments))
        for place in range(len(arguments)):
            for number, value in enumerate(values):
                print(function.__name__, "argument", place, "value", number, flush=True)
                try:
                    use(function(*arguments[:place], value, *arguments[place + 1 :]))
                except (TypeError, ValueError, RuntimeError, MemoryError):
                    continue
    return True


def try_odd_values_with_bounded_memory():
    assert within(2**30, try_every_odd_value_in_every_place)


@linux_only
def test_no_argument_crashes_the_interpreter():
    run_isolated(try_odd_values_with_bounded_memory)


def test_every_function_that_takes_arguments_is_tried():
    found = inspect.getmembers(_core, inspect.isbuiltin)
    names = {name for name, function in found if not function.__doc__.startswith(f"{name}()")}
    names |= {name for kind in CLASSES for name in vars(kind) if not name.startswith("_")}
    assert names <= {call[0].__name__ for call in valid_calls()}


@pytest.mark.parametrize("kind", CLASSES)
def test_an_object_that_skipped_its_constructor_is_refused(kind):
    for function, *arguments in valid_calls():
        if any(isinstance(value, kind) for value in arguments):
            swapped = [kind.__new__(kind) if isinstance(v, kind) else v for v in arguments]
            with pytest.raises(TypeError, match="constructor"):
                function(*swapped)


def test_a_source_keeps_alive_all_that_it_borrows():
    rows = np.arange(50_000.0)[:, None]
    index = _core.Index(rows.copy(), 2, None, PLAIN, AUTO, 1, 1)
    voters = _core.Electorate(index, 0, None, -rows, None, None)
    source = voters.query_batch(rows + 0.25, 1, lambda share: None)
    del index, voters
    gc.collect()
    assert_array_equal(source.means(_core.Rule(np.ones(1), 0), False)[0], -rows)
