"""What kind each column of a training table is taken for, and what is refused as doubtful."""

import uuid

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from nearvote import WeightedNeighborsClassifier as Classifier
from nearvote._space.columns import cells_of
from nearvote._space.inference import infer_columns
from nearvote._space.table import read_table
from nearvote._space.training import TrainingCells, is_all_numbers

ROWS = 600
RNG = np.random.default_rng(0)
PRICES = RNG.lognormal(7, 1, ROWS).round(2)
COUNTS = RNG.integers(100, 200, ROWS)
DAYS = pd.Timestamp("2019-01-01") + pd.to_timedelta(RNG.integers(2000, size=ROWS), "D")
WORDS = ["".join(RNG.choice([*"gilmnoprstu"], 6)) for _ in range(900)]


def phrases(words, different):
    made = [" ".join(RNG.choice(WORDS, words)) for _ in range(different)]
    return np.resize(made, ROWS).tolist()


def read(cells, kind=None):
    table = read_table(pd.DataFrame({"x": cells}))
    columns = infer_columns(table, None, kind and {"x": kind})
    return columns[0].kind, cells_of(table, columns)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ([f"${price:,.2f}" for price in PRICES], PRICES),
        ([f"${price:,.0f}" for price in PRICES], PRICES.round()),
        ([f"{price:.2f} kg".replace(".", ",") for price in PRICES], PRICES),
        ([f"{price:.2f}%" for price in PRICES], PRICES / 100),
        ([f"{count - 99} day{'s' * int(count > 100)}" for count in COUNTS], COUNTS - 99),
        ([f"${count}/month" for count in COUNTS], COUNTS),
        ([f"Rs. {count}" for count in COUNTS], COUNTS),
        ([f"{price} m2" for price in PRICES], PRICES),
        ([f"{count} sq ft" for count in COUNTS], COUNTS),
        (["?", *map(str, COUNTS[1:])], [np.nan, *COUNTS[1:]]),
        ([f"{count // 60}:{count % 60:02}" for count in COUNTS], COUNTS * 60),
        (["true", "FALSE", "unknown"] * 200, [1, 0, np.nan] * 200),
    ],
)
def test_numbers_as_people_type_them(cells, values):
    kind, found = read(cells)
    assert kind == "number"
    assert_allclose(found[:, 0], values, rtol=1e-15)


@pytest.mark.parametrize(
    "form", ["%m/%d/%Y", "%d/%m/%y", "%d.%m.%Y", "%b %d, %Y", "%Y-%m-%d", "%c"]
)
def test_dates_as_people_type_them(form):
    kind, found = read(["0000-00-00 00:00:00", *DAYS.strftime(form)[1:]])
    assert kind == "date"
    assert_allclose(found[:, 0], [np.nan, *(day.timestamp() for day in DAYS[1:])], rtol=0)


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["1", "2", "more"] * 200, "category"),
        (["1.1", "1.10", "1.2"] * 200, "category"),
        (DAYS.strftime("%Y-%m"), "date"),
        (DAYS.strftime("%b-%Y"), "date"),
        (["2010-11", "2011-12", "2012-13"] * 200, "category"),
        ([f"Store {count}" for count in COUNTS], "category"),
        ([uuid.UUID(bytes=RNG.bytes(16)) for _ in range(ROWS)], "ignored"),
        (["1_12", "11_2"] * 300, "category"),
        ([f"{count:05}" for count in COUNTS], "category"),
        ([f"V{count}" if count < 108 else f"{count}.1" for count in COUNTS], "category"),
        (phrases(1, 100), "category"),
        (phrases(2, 30), "category"),
        (pd.Categorical(phrases(9, ROWS)), "category"),
        (phrases(9, ROWS), "text"),
        (phrases(9, 60), "text"),
        (phrases(2, 200), "text"),
        (phrases(1, ROWS), "text"),
        (["".join(map(chr, RNG.integers(0x4E00, 0x5000, 12))) for _ in range(ROWS)], "text"),
        ([f"C-{row}" for row in range(ROWS)], "ignored"),
        ([str(uuid.UUID(bytes=RNG.bytes(16))) for _ in range(ROWS)], "ignored"),
        ([str(10**18 + row) for row in range(ROWS)], "ignored"),
        ([None] * ROWS, "ignored"),
    ],
)
def test_text_that_is_no_number(cells, kind):
    assert read(cells)[0] == kind


@pytest.mark.parametrize(
    ("cells", "odd", "cause"),
    [
        (PRICES.astype(str), "<0.1", "is not a number"),
        (COUNTS.astype(str), "lots", "is not a number"),
        ([f"{price} kg" for price in PRICES], "3 lb", "is not a number in kg"),
        ([f"${price}" for price in PRICES], "€3", r"is not a number in \$"),
        ([f"{count},000" for count in COUNTS], "1,250", "may have a decimal mark"),
        ([f"about {price}" for price in PRICES], "about 1.5", "is not a number"),
        (DAYS.astype(str), "2024-01-01 10:00 CST", "names its time zone in letters"),
        (DAYS.astype(str), "soon", "is not a date"),
        (DAYS.astype(str), "2024-01-01 10:00Z", "has a time zone"),
        (DAYS.strftime("%d-%b-%y"), "05-May-52", "leaves its century open"),
        (DAYS.strftime("%m/01/%Y"), "03/01/2024", "may have the day or the month first"),
    ],
)
def test_doubt_names_the_column_and_the_cell(cells, odd, cause):
    with pytest.raises(ValueError, match=f"Column 'x' .* row 0, '{odd}' {cause}"):
        read([odd, *cells[1:]])
    assert read([odd, *cells[1:]], "category")[0] == "category"


def test_a_rare_spelling_of_a_category_is_a_slip():
    assert read(["Red", "red.", *["red", "blue"] * 50])[1][:4, 0].tolist() == [1, 1, 1, 0]
    assert read(["Red", "red", "blue"] * 50)[1][:3, 0].tolist() == [1, 2, 0]
    assert read(["Red", *["red", "blue"] * 50], "category")[1][:3, 0].tolist() == [1, 2, 0]


def test_another_column_may_show_the_notation():
    texts = {"first": DAYS.strftime("%m/01/%Y"), "any": DAYS.strftime("%m/%d/%Y")}
    texts |= {"round": [f"{count}.000" for count in COUNTS], "fine": ["1,5"] * ROWS}
    table = read_table(pd.DataFrame(texts))
    cells = cells_of(table, infer_columns(table))
    assert cells[:, 0].tolist() == [day.replace(day=1).timestamp() for day in DAYS]
    assert cells[:, 2].tolist() == (1000 * COUNTS).tolist()


def test_digits_are_a_date_only_when_they_are_named_as_one():
    digits = DAYS.strftime("%Y%m%d").astype(int)
    assert read(digits)[0] == "number"
    assert read(digits, "date")[1].tolist() == read(DAYS)[1].tolist()
    with pytest.raises(ValueError, match=r"time must hold .* is not a date"):
        Classifier().fit(PRICES[:, None], COUNTS % 2, time=DAYS.strftime("%d%m%Y"))


def test_the_model_says_how_it_read_each_column():
    X = pd.DataFrame({"fee": [f"{n} €" for n in COUNTS], "zip": COUNTS % 4, "day": DAYS})
    X = X.assign(fee=X.fee.mask(np.arange(ROWS) < 60), note=[{"a": 1}] * ROWS)
    model = Classifier(3, metric="learned", column_kinds={"zip": "category", 3: "ignored"})
    assert pd.DataFrame(model.fit(X, COUNTS % 2).columns_).to_numpy().tolist() == [
        ["fee", "number", 0.1, 0, "in €"],
        ["zip", "category", 0, 4, ""],
        ["day", "date", 0, 0, ""],
        ["note", "ignored", 0, 0, "column_kinds names it"],
    ]


@pytest.mark.parametrize(
    ("kinds", "cause"),
    [({"y": "number"}, "names 'y', but"), ({"x": "float"}, "must be one of"), (["x"], "a dict")],
)
def test_a_slip_in_column_kinds_is_named(kinds, cause):
    with pytest.raises(ValueError, match=f"column_kinds.*{cause}"):
        Classifier(column_kinds=kinds).fit({"x": PRICES}, COUNTS % 2)


def test_a_fixed_metric_does_not_see_an_ignored_column():
    X, y = pd.DataFrame({"a": PRICES, "who": phrases(1, 9), "b": COUNTS}), COUNTS % 3
    model = Classifier(5, weights="uniform", metric="correlation")
    expected = model.fit(X[["a", "b"]], y).kneighbors(X[["a", "b"]])[0]
    found = model.set_params(column_kinds={"who": "ignored"}).fit(X, y).kneighbors(X)[0]
    assert found.tolist() == expected.tolist()


def test_which_tables_a_fixed_metric_takes_as_they_are():
    for cells, kinds, expected in [
        ([f"{price} kg" for price in PRICES], None, True),
        (pd.Categorical(COUNTS), None, True),
        (COUNTS, {"x": "category"}, False),
        (DAYS, None, False),
        (DAYS, {"x": "ignored"}, True),
        ([np.nan, *PRICES[1:]], None, True),
    ]:
        assert is_all_numbers(read_table({"x": cells, "y": PRICES}), kinds) == expected


def test_the_plain_rival_measures_the_numbers_with_gaps_at_their_middle():
    table = read_table({"day": DAYS, "price": np.r_[np.nan, PRICES[1:]], "who": phrases(9, ROWS)})
    cells = TrainingCells.of(table, None, None, learns=True, takes_missing=True, encodes=False)
    space, rows = cells.plain(np.arange(ROWS))
    assert rows[1:].tolist() == [[0, price, 0] for price in PRICES[1:]]
    assert rows[0, 1] == pytest.approx(np.median(PRICES), rel=0.01)
    assert rows[0, 1] not in PRICES
    assert space.rows(table).tolist() == rows.tolist()
