"""Random lives of a model, in which every output must agree with the oracle and with the others.

A seed draws a table, a model, and a sequence of updates and copies. To try more of them, set
NEARVOTE_LIVES to a range such as 100:400.
"""

import os
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import nearvote
import oracle
from nearvote import WeightedNeighborsClassifier as Classifier
from nearvote import WeightedNeighborsRegressor as Regressor
from nearvote.weights import Optimal

SEEDS = range(*map(int, os.environ.get("NEARVOTE_LIVES", "12:36").split(":")))
TASKS = ["classes", "target", "classes", "targets", "classes", "label columns"]
NUMBERS = ["amount", "count", "flag", "constant"]
OTHERS = ["gappy", "price", "day", "written day", "region", "shop", "size", "note", "id", "empty"]
SIZES = ["tiny", "small", "large", "huge"]
WORDS = np.array(["broken", "late", "dull", "plain", "fair", "neat", "prompt", "superb"])
ROWS, QUERIES = 900, 6

pytestmark = pytest.mark.filterwarnings("ignore:In column")


def draw_table(rng):
    """Every kind of column, and a risk that depends on most of them."""
    n = ROWS + QUERIES
    days = pd.Timestamp("2021-03-01") + pd.to_timedelta(np.arange(n) // 3, "D")
    shops, sizes, moods = rng.zipf(1.4, n) % 60, rng.integers(4, size=n), rng.integers(7, size=n)
    X = pd.DataFrame(
        {
            "amount": rng.normal(size=n),
            "count": rng.poisson(2, n),
            "flag": rng.random(n) < 0.3,
            "constant": 7.0,
            "gappy": np.where(rng.random(n) < 0.2, np.nan, rng.normal(size=n)),
            "price": [f"${value:,.2f}" for value in rng.lognormal(7, 1, n)],
            "day": days,
            "written day": rng.permutation(days.strftime("%Y-%m-%d")),
            "region": rng.choice(np.array(["coast", "hills", "Köln", None]), n),
            "shop": [f"shop{shop}" for shop in shops],
            "size": pd.Categorical.from_codes(sizes, SIZES, ordered=True),
            "note": [
                f"it was {WORDS[mood]} and {WORDS[mood + 1]} or {' '.join(rng.choice(WORDS, 2))}"
                for mood in moods
            ],
            "id": [f"C-{number}" for number in 1000 + rng.permutation(n)],
            "empty": np.nan,
        }
    )
    X.loc[rng.random(n) < 0.05, "note"] = None
    risk = X["amount"] + X["count"] / 2 + (X["region"] == "coast") + sizes / 2 + moods / 2
    return X, (risk + shops % 2 - 4 + rng.normal(size=n) / 2).to_numpy()


def draw_outcomes(task, risk):
    grades = np.array(["low", "mid", "high"])[np.digitize(risk, [-0.7, 0.9])]
    return {
        "classes": grades,
        "label columns": np.c_[risk > 0, np.digitize(risk, [-1, 1])],
        "target": np.exp(risk / 2),
        "targets": np.c_[risk, 9 - risk**2],
    }[task]


def draw_parameters(rng, task, form):
    named = {"n_neighbors": int(rng.integers(1, 12)), "weights": Optimal(distance_power=2)}
    parameters = [{}, {}, named, named | {"weights": "uniform"}][rng.integers(4)] | {
        "plain": {"metric": "euclidean"},
        "auto": {},
        "learned": {"metric": "learned", "voter_bins": None},
        "binned": {"metric": "learned", "voter_bins": int(rng.integers(8, 60))},
    }[form]
    if task == "classes" and rng.random() < 0.3:
        parameters["class_weight"] = "balanced"
    return parameters


class Life:
    """A life is a model, and beside it a plain record of the rows that it should hold."""

    def __init__(self, seed, folder):
        self.rng = rng = np.random.default_rng(seed)
        self.path, self.task = folder / "model.nv", TASKS[seed // 4 % len(TASKS)]
        form = ["plain", "auto", "learned", "binned"][seed % 4]
        X, risk = draw_table(rng)
        names = NUMBERS if form == "plain" else NUMBERS + OTHERS
        X = X[rng.permutation(names)[: rng.integers(1, len(names) + 1)]]
        order = np.sort(rng.integers(ROWS, size=ROWS)) if rng.random() < 0.2 else np.arange(ROWS)
        self.X, self.Q = X.iloc[order], X[ROWS:]
        self.y = draw_outcomes(self.task, risk)[order]
        weights = [np.ones(ROWS), rng.integers(4, size=ROWS), rng.random(ROWS).round(1)]
        self.weights = weights[rng.integers(3)]
        self.count = n = int(rng.choice([60, 150, 300, 680]))
        self.is_kept = np.arange(ROWS) < n
        apart = {"groups": np.arange(n) % (n // 4), "time": np.arange(n) // 3}
        self.apart = {name: values for name, values in apart.items() if rng.random() < 0.25}
        make = Regressor if "target" in self.task else Classifier
        self.model = make(n_jobs=1, **draw_parameters(rng, self.task, form))
        self.model.fit(self.X[:n], self.y[:n], self.weights[:n], **self.apart)

    @property
    def voters(self):
        return np.flatnonzero(self.is_kept & (self.weights > 0))

    @property
    def lists_the_largest(self):
        """Of a bin's rows ``explain`` takes the nearest, which need not be the heaviest."""
        is_even = (self.weights == 1).all() and getattr(self.model, "class_weight", None) is None
        return is_even or self.model.n_bins_ is None

    def add(self):
        new = slice(self.count, self.count + int(self.rng.choice([1, 5, 50])))
        if self.task == "classes" and self.rng.random() < 0.4:
            self.y[new][:3] = "late"
        self.model.partial_fit(self.X[new], self.y[new], sample_weight=self.weights[new])
        self.is_kept[new], self.count = True, new.stop

    def remove(self):
        kept = np.flatnonzero(self.is_kept)
        rows = self.rng.choice(kept, self.rng.choice([1, 3, len(kept) // 6]), replace=False)
        if self.task == "classes" and self.rng.random() < 0.5:
            rows = np.union1d(rows, kept[self.y[kept] == "late"])
        self.model.remove(rows)
        self.is_kept[rows] = False

    def save(self):
        self.model.save(self.path)
        self.go_on_with(nearvote.load(self.path))

    def pickle(self):
        self.go_on_with(pickle.loads(pickle.dumps(self.model)))

    def go_on_with(self, copy):
        assert_equal(self.answers(copy), self.answers(self.model))
        assert_equal(self.evidence(copy), self.evidence(self.model))
        self.model = copy.set_params(n_jobs=1)

    def answers(self, model):
        """All that a model gives without its rows."""
        methods = {"classes": ["predict_proba", "predict_set"], "label columns": ["predict_proba"]}
        names = ["predict", "embed", "drift", *methods.get(self.task, ["predict_interval"])]
        found = {name: getattr(model, name)(self.Q) for name in names}
        return found | {"columns": model.columns_, "estimate": getattr(model, "estimate_", None)}

    def evidence(self, model):
        names = ["typicality", "explain", "kneighbors"]
        found = {name: getattr(model, name)(self.Q) for name in names}
        return found | {"held out": model.predict(None), "why": model.contributions(self.Q[:1])}

    def check(self):
        model, Q = self.model, self.Q
        shares = oracle.model_shares(model, Q)
        assert_allclose(model.vote_shares(Q).toarray(), shares, atol=1e-9)
        self.check_rows()
        self.check_vote(Q, shares)
        self.check_neighbours(shares)
        self.check_held_out()
        self.check_columns()
        self.check_other_forms()
        if model.n_bins_:
            model.save(self.path, rows=False)
            small = pickle.loads(pickle.dumps(nearvote.load(self.path)))
            assert_equal(self.answers(small), self.answers(model))

    def check_rows(self):
        model, voters = self.model, self.voters
        held = model.training_targets_ if "target" in self.task else model.training_labels_
        is_masked = np.ma.getmaskarray(held).reshape(self.count, -1)[:, 0]
        assert_array_equal(np.flatnonzero(~is_masked), voters)
        assert_array_equal(held[voters], self.y[voters])
        masses = model.fitted_model().facts.row_masses()
        assert_allclose(masses * model.weight_unit_, self.weights[voters])

    def check_vote(self, Q, shares):
        """Q may be None."""
        model, y = self.model, self.y[: self.count]
        assert_allclose(shares.sum(axis=1), 1)
        if "target" in self.task:
            means, spreads = model.predict(Q, return_std=True)
            assert_allclose([means, model.predict(Q)], [shares @ y] * 2, atol=1e-9)
            assert_allclose(spreads**2, shares @ y**2 - means**2, atol=1e-8)
            low, high = model.predict_interval(Q, 0.8)
            assert ((low <= means) & (means <= high)).all()
            assert self.task == "targets" or low.min() >= 0
            first = y.reshape(len(y), -1)[:, 0]
            found = model.predict_quantiles(Q, [0.37]).reshape(len(shares), -1)[:, :1]
            assert ((shares * (first < found)).sum(axis=1) < 0.37 + 1e-9).all()
            assert ((shares * (first <= found)).sum(axis=1) > 0.37 - 1e-9).all()
            return
        labels, found, task = model.predict(Q), model.predict_proba(Q), model.fitted_model().task
        if self.task == "classes":
            narrow, wide = (model.predict_set(Q, coverage) for coverage in (0.5, 0.85))
            assert ((labels[:, None] == model.classes_) <= narrow).all()
            assert (narrow <= wide).all()
            assert (np.where(wide, found, 1).min(axis=1) > (found * ~wide).max(axis=1) - 1e-8).all()
            by_column = [(task, y, labels, found)]
        else:
            by_column = zip(task.columns, y.T, labels.T, found, strict=True)
        for column, truth, predicted, probabilities in by_column:
            assert_array_equal(column.classes, np.unique(truth[self.voters]))
            votes = shares @ (truth[:, None] == column.classes)
            expected = (1 - column.smoothing) * votes + column.smoothing / len(column.classes)
            assert_allclose(probabilities, expected, atol=1e-9)
            assert_array_equal(predicted, column.classes[oracle.first_leader(votes)])

    def check_neighbours(self, shares):
        model, voters = self.model, self.voters
        points, queries = model.embed(self.X.iloc[voters]), model.embed(self.Q)
        table = np.full(shares.shape, np.inf)
        table[:, voters] = [oracle.distances(points, query) for query in queries]
        distances, rows = model.kneighbors(self.Q, 7)
        assert_allclose(distances, np.sort(table)[:, :7])
        assert_allclose(distances, np.take_along_axis(table, rows, axis=1))
        listed = model.explain(self.Q, top=3)
        pairs = listed["query"], listed["row"]
        assert_allclose([listed["share"], listed["distance"]], [shares[pairs], table[pairs]])
        largest = -np.sort(-shares)[:, :3]
        if self.lists_the_largest:
            assert_allclose(listed["share"], largest[largest > 0], atol=1e-9)

    def check_held_out(self):
        numbers, shares = np.flatnonzero(self.is_kept), self.model.vote_shares(None).toarray()
        self.check_vote(None, shares)
        queries, voters = shares.nonzero()
        queries = numbers[queries]
        assert np.isin(voters, self.voters).all()
        assert (queries != voters).all()
        listed = self.model.explain(None, top=1)
        assert_array_equal(listed["query"], numbers)
        assert_allclose(listed["share"], shares[np.arange(len(numbers)), listed["row"]])
        if self.lists_the_largest:
            assert_allclose(listed["share"], shares.max(axis=1))
        if (groups := self.apart.get("groups")) is not None:
            groups = np.r_[groups, np.arange(len(groups), ROWS)]
            assert (groups[queries] != groups[voters])[self.weights[queries] > 0].all()

    def check_columns(self):
        model, Q = self.model, self.Q[:2]
        answers = model.predict(Q) if "target" in self.task else model.predict_proba(Q)
        parts = model.contributions(Q)
        if self.task == "label columns":
            answers, parts = np.hstack(answers), np.hstack(parts)
        assert_allclose(parts.sum(axis=-1), answers, atol=1e-9)
        is_ignored = model.columns_["kind"] == "ignored"
        assert not parts[..., :-1][..., is_ignored].any()
        assert not model.feature_importances_[is_ignored].any()
        if (self.weights % 1 == 0).all():
            own = np.arange(ROWS).repeat((self.weights * self.is_kept).astype(int))
            assert model.drift(self.X.iloc[own])["p_value"].min() > 0.2
        p_values = model.typicality(self.X.iloc[self.voters])
        assert 0 < p_values.min() <= p_values.max() <= 1
        assert np.mean(p_values < 0.05) < 0.2

    def check_other_forms(self):
        """A record, or a frame with only the columns that are read, gets the same answer."""
        model, Q = self.model, self.Q
        expected = model.embed(Q)
        assert_array_equal([model.embed(each)[0] for each in Q.to_dict("records")], expected)
        is_read = model.columns_["kind"] != "ignored"
        if is_read.any():
            assert_array_equal(model.embed(Q.loc[:, is_read]), expected)
        assert model.typicality(Q[-1:]) == model.typicality(Q)[-1]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_life(seed, tmp_path, monkeypatch):
    if seed % 3 == 0:  # a short table then takes the ways of a long one
        monkeypatch.setattr("nearvote._model.training._FEWEST_TO_SPARE", 100)
        monkeypatch.setattr("nearvote._learning.category_scores._LEAST_ROWS", 100)
    life = Life(seed, tmp_path)
    life.check()
    steps = [life.add, life.add, life.remove, life.remove, life.save, life.pickle]
    for step in life.rng.permutation(steps)[:4]:
        step()
        life.check()
