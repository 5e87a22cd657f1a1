"""The columns that the learned metric derives from dates, categories and free text."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import nearvote
from nearvote import WeightedNeighborsClassifier, WeightedNeighborsRegressor
from nearvote._learning.metric import DerivedColumns, LearnedMetric
from nearvote._learning.texts import TextRows, Texts

LATIN = "abcdefghijklmnopqrstuvwxyz"


def letters(first, count):
    return "".join(map(chr, range(first, first + count)))


def words(rng, count, alphabet=LATIN, length=6):
    return np.array([*map("".join, rng.choice([*alphabet], (count, length)))])


def sentences(rng, topics, alphabet=LATIN, length=6, space=" "):
    """Each has two of its topic's eight words, among four words of no topic."""
    own = words(rng, 8 * (topics.max() + 1), alphabet, length).reshape(-1, 8)
    common = rng.choice(words(rng, 200, alphabet, length), (len(topics), 4))
    chosen = np.c_[own[topics[:, None], rng.integers(8, size=(len(topics), 2))], common]
    return [*map(space.join, rng.permuted(chosen, axis=1))]


def noisy_reviews(rng, count):
    """A quarter of the labels go against the text."""
    topics = rng.integers(2, size=count)
    X = pd.DataFrame({"review": sentences(rng, topics), "age": rng.normal(size=count)})
    return X, topics ^ (rng.random(count) < 0.25)


def metric_of(model):
    return model.fitted_model().space.geometry.learned


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("other_dates", [0, 6])
def test_the_time_between_two_dates_is_learned(rng, other_dates, tmp_path):
    days = np.datetime64("2015-03-01") + rng.integers(3000, size=(1 + other_dates, 1200))
    X, stay = pd.DataFrame(days.T).add_prefix("day"), rng.integers(1, 15, 1200)
    X["left"] = days[0] + stay
    X.loc[::50, "left"] = pd.NaT
    y = (stay > 7) & X["left"].notna().to_numpy()
    model = WeightedNeighborsClassifier().fit(X[:800], y[:800])
    assert model.score(X[800:], y[800:]) > 0.97
    assert model.feature_importances_[[0, -1]].min() > 0.3
    model.save(tmp_path / "model")
    assert_array_equal(nearvote.load(tmp_path / "model").embed(X), model.embed(X))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_cycles_of_a_date_are_its_exact_remainders(rng, dtype):
    day = 86400.0
    seconds = np.r_[rng.uniform(-4e9, 4e9, 500), day * rng.integers(-9e4, 9e4, 500), np.nan]
    cells = np.asfortranarray(np.c_[seconds, np.nextafter(seconds, 0)], dtype)[::-1]
    found = DerivedColumns(("date", "date"), np.array([[0, 1]]), ()).of(cells, 1)
    phases = np.mod(cells[:, :, None], np.array([1, 7, 365.2425]) * day) // [1, day, day]
    gaps = np.diff(cells.astype(float))
    assert_array_equal(found, np.c_[phases.reshape(-1, 6), gaps])


@pytest.mark.parametrize(
    ("alphabet", "length", "space"),
    [
        pytest.param(LATIN, 6, " ", id="Latin"),
        pytest.param(letters(0x430, 32), 6, ", ", id="Cyrillic"),
        pytest.param(letters(0x4E00, 80), 2, "", id="Chinese"),
        pytest.param(letters(0xE01, 40), 5, "", id="Thai"),
    ],
)
def test_bare_texts_are_classified_in_any_script_and_case(rng, alphabet, length, space):
    y = rng.integers(4, size=700)
    texts = sentences(rng, y, alphabet, length, space)
    model = WeightedNeighborsClassifier().fit(texts[:500], y[:500])
    assert model.score([text.upper() for text in texts[500:]], y[500:]) > 0.95


def test_more_classes_than_scores_are_told_apart(rng):
    y = rng.integers(140, size=2300)
    texts = sentences(rng, y)
    model = WeightedNeighborsClassifier().fit(texts[:2000], y[:2000])
    assert model.score(texts[2000:], y[2000:]) > 0.85


def test_repeated_texts_are_learned_as_categories_are(rng):
    titles = rng.integers(40, size=1000)
    X, y = pd.DataFrame({"title": words(rng, 40)[titles]}), titles % 3
    noisy = (y + (rng.random(1000) < 0.1)) % 3
    model = WeightedNeighborsClassifier(column_kinds={"title": "text"}).fit(X[:800], noisy[:800])
    assert model.score(X[800:], y[800:]) > 0.97


def test_a_text_and_a_number_add_up_and_a_name_is_not_read(rng):
    topics = rng.integers(5, size=1200)
    names = [*map(" ".join, rng.choice(words(rng, 300), (1200, 2)))]
    X = pd.DataFrame({"note": sentences(rng, topics), "name": names, "x": rng.normal(size=1200)})
    X.loc[::40, "name"] = None
    y = topics + X["x"].to_numpy()
    model = WeightedNeighborsRegressor(column_kinds={"name": "text"}).fit(X[:900], y[:900])
    assert model.score(X[900:], y[900:]) > 0.88
    assert model.feature_importances_[1] < 0.01
    assert_array_equal(model.embed(X.assign(name="someone else")[1:40]), model.embed(X[1:40]))


def test_a_training_text_does_not_give_its_label_away(rng):
    X, y = noisy_reviews(rng, 3000)
    model = WeightedNeighborsClassifier().fit(X[:1500], y[:1500])
    on_new_rows = model.score(X[1500:], y[1500:])
    assert on_new_rows > 0.68
    assert model.estimate_.error == pytest.approx(1 - on_new_rows, abs=0.04)
    for again in (X[:1500], X[:1500].assign(age=X["age"] + 0.1, review=X["review"].str.title())):
        assert model.score(again, y[:1500]) < on_new_rows + 0.06


def test_the_words_of_one_author_do_not_teach_that_authors_rows(rng):
    authors = np.arange(300).repeat(8)
    y = rng.integers(2, size=300)[authors]
    habits = words(rng, 300)[authors]
    X = pd.DataFrame({"x": y + rng.normal(size=2400), "post": sentences(rng, 0 * y)})
    X["post"] += np.char.add(" ", habits)
    model = WeightedNeighborsClassifier(metric="learned").fit(
        X[:1200], y[:1200], groups=authors[:1200]
    )
    assert model.feature_importances_[1] < 0.05
    assert model.estimate_.error == pytest.approx(1 - model.score(X[1200:], y[1200:]), abs=0.06)


def test_pairs_of_categories_and_single_days_are_learned(rng):
    shops, items, days = rng.integers([[40], [30], [700]], size=(3, 9000))
    X = pd.DataFrame({"shop": pd.Categorical(shops), "item": pd.Categorical(items)})
    X["day"] = np.datetime64("2020-01-01T00") + 24 * days + rng.integers(24, size=9000)
    y = rng.normal(size=(40, 30))[shops, items] + rng.normal(size=700)[days]
    model = WeightedNeighborsRegressor().fit(X[:8000], y[:8000])
    assert model.score(X[8000:], y[8000:]) > 0.8


def test_later_days_keep_the_weekday_and_the_season(rng):
    days = np.sort(rng.integers(1100, size=9000))
    cycles = 1.5 * (days % 7 < 2) + np.sin(2 * np.pi * days / 365.25)
    X = pd.DataFrame({"day": np.datetime64("2020-01-01") + days, "x": rng.normal(size=9000)})
    expected = cycles + X["x"].to_numpy()
    y = expected + rng.normal(0, 0.5, 1100)[days] + rng.normal(0, 0.3, 9000)
    model = WeightedNeighborsRegressor().fit(X[:7000], y[:7000])
    assert model.estimate_.error < 0.5
    assert model.score(X[7100:], expected[7100:]) > 0.88


def test_categories_that_say_nothing_get_no_score(rng):
    X = pd.DataFrame(rng.integers([300, 80, 5], size=(6000, 3))).astype("category")
    X[3] = rng.normal(size=6000)
    model = WeightedNeighborsClassifier(metric="learned").fit(X, X[3] + rng.normal(size=6000) > 0)
    assert "scorers" not in metric_of(model).entries()


@pytest.mark.parametrize("kind", ["category", "text"])
def test_scores_do_not_flatter_the_estimate_of_a_small_table(rng, kind):
    shops = rng.integers(150, size=5500)
    X = pd.DataFrame({"shop": words(rng, 150)[shops], "x": rng.normal(size=5500)})
    y = rng.normal(size=150)[shops] + X["x"].to_numpy() + rng.normal(0, 1.3, 5500)
    model = WeightedNeighborsRegressor(column_kinds={"shop": kind}).fit(X[:1500], y[:1500])
    error = np.sqrt(np.mean((model.predict(X[1500:]) - y[1500:]) ** 2))
    assert error < 1.5
    assert model.estimate_.error == pytest.approx(error, rel=0.06)


@pytest.fixture(scope="module")
def reviews():
    rng = np.random.default_rng(1)
    X, y = noisy_reviews(rng, 6100)
    shops = rng.integers(600, size=6100)
    X["shop"], y = pd.Categorical(shops), y | (shops % 3 == 0)
    model = WeightedNeighborsClassifier(n_jobs=1).fit(X[:6000], y[:6000])
    assert len(metric_of(model).entries()["scorers"]) == 2
    return X, y, model


def test_scores_are_the_same_for_any_order_threads_and_batch(rng, reviews):
    X, y, model = reviews
    order = rng.permutation(6000)
    other = WeightedNeighborsClassifier(n_jobs=3).fit(X.iloc[order], y[order])
    assert_array_equal(other.embed(X), model.embed(X))
    singly = [model.embed(X[row : row + 1])[0] for row in range(5990, 6010)]
    assert_array_equal(singly, model.embed(X)[5990:6010])


def test_scores_are_stored_and_a_removed_text_is_not(reviews, tmp_path):
    X, _, model = reviews
    copy = pickle.loads(pickle.dumps(model))
    copy.remove([7])
    copy.save(tmp_path / "model")
    assert_array_equal(nearvote.load(tmp_path / "model").embed(X), model.embed(X))
    for content in ((tmp_path / "model").read_bytes(), pickle.dumps(copy)):
        assert X["review"][8].encode() in content
        assert X["review"][7].encode() not in content


@pytest.mark.parametrize(
    ("scorer", "place", "damage"),
    [
        (0, 0, lambda column: column + 1),
        (0, 0, lambda column: None),
        (1, 1, lambda columns: (*columns, 3)),
        (1, 1, lambda columns: (-1, *columns)),
        (1, 2, lambda terms: ((0, 99),)),
        (1, 2, lambda terms: ()),
        (0, 3, lambda tokens: tokens[::-1]),
        (0, 3, lambda tokens: tokens.astype(float)),
        (0, 4, lambda values: values[1:]),
        (0, 5, lambda units: units * np.float32(np.inf)),
        (1, 6, lambda keys: keys[1:]),
        (1, 8, lambda units: units[:0]),
        (0, 9, lambda gain: np.nan),
    ],
)
def test_damaged_scores_are_refused(reviews, scorer, place, damage):
    metric = metric_of(reviews[2])
    entries = metric.entries()
    entries["scorers"][scorer][place] = damage(entries["scorers"][scorer][place])
    with pytest.raises(ValueError, match=r"score|token"):
        LearnedMetric.of_entries(metric.kinds, entries)


def test_texts_are_gathered_and_hashed_by_their_bytes():
    cells = [b"", b"one two three", b"\xff", b"one two three", b"one two threE", b"\0"]
    starts = np.cumsum([2, *map(len, cells)])
    texts = Texts(np.frombuffer(b"".join([b"..", *cells]), np.uint8), starts)
    rows = TextRows(np.zeros((6, 1)), {0: texts})
    hashes = rows.text_hashes(1)
    assert hashes[1] == hashes[3]
    assert len(set(hashes)) == 5
    places = np.array([4, 0, -4, 4])
    assert rows[places].texts[0].utf8.tobytes() == b"".join(cells[place] for place in places)
    assert_array_equal(rows[places].text_hashes(1), hashes[places])
