"""Numbers and dates in text, against Python's own formatting and calendar."""

from datetime import datetime, timedelta, timezone

import numpy as np
import pytest

from nearvote._base.notation import (
    DoubtError,
    date_in,
    date_order_shown,
    decimal_mark_shown,
    has_date_form,
    number_in,
)

RNG = np.random.default_rng(0)
MOMENTS = [datetime(1975, 1, 1) + timedelta(minutes=int(m)) for m in RNG.integers(3e7, size=300)]
AMOUNTS = (RNG.lognormal(6, 3, 300) * RNG.choice([-1, 1], 300)).round(2).tolist()


@pytest.mark.parametrize("marks", [",.", ".,", " ,", "'.", "\N{NARROW NO-BREAK SPACE},"])
@pytest.mark.parametrize(
    ("form", "negative", "unit"),
    [
        ("{}", "-{}", ""),
        ("{}", "{}-", ""),
        ("${}", "(${})", "$"),
        ("R$ {}", "R$ -{}", "R$"),
        ("{} €", "\N{MINUS SIGN}{} €", "€"),
        ("CHF {}", "-CHF {}", "CHF"),
        ("{}km/h", "-{}km/h", "km/h"),
        ("{} °C", "-{} °C", "°C"),
    ],
)
def test_an_amount_comes_back_exactly(marks, form, negative, unit):
    digits = [f"{abs(amount):,.2f}".translate(str.maketrans(",.", marks)) for amount in AMOUNTS]
    texts = [(negative if a < 0 else form).format(d) for a, d in zip(AMOUNTS, digits, strict=True)]
    assert decimal_mark_shown(texts) == marks[1]
    assert [number_in(text, marks[1]) for text in texts] == [(a, unit) for a in AMOUNTS]


@pytest.mark.parametrize(
    ("text", "number"),
    [
        *[("83.7%", 0.837), ("1,23,456.5", 123456.5), ("1e3", 1000), ("TRUE", 1)],
        *[("9:30 pm", 77400), ("2 days 01:00:00.5", 176400.5), ("-1 days +23:00:00", -3600)],
    ],
)
def test_other_ways_to_write_a_number(text, number):
    assert number_in(text, None)[0] == number


@pytest.mark.parametrize("text", ["1_12", "<0.1", "2-", "1,2,3", "(5", "--5", "nan", "1.2.3", "2²"])
def test_what_only_looks_like_a_number_is_none(text):
    found = number_in(text, None)
    assert found is None or found[1]


@pytest.mark.parametrize(
    "form",
    [
        *["%Y-%m-%d", "%Y/%m/%d %H:%M", "%Y-%m-%dT%H:%M:%S.%f", "%d.%m.%Y", "%d.%m.%y %H:%M"],
        *["%d/%m/%Y", "%m/%d/%y %I:%M %p", "%m-%d-%Y", "%d %b %Y", "%d-%b-%y", "%d%b%Y"],
        *["%B %d, %Y", "%a, %d %b %Y %H:%M:%S"],
    ],
)
def test_a_date_is_read_as_strptime_reads_it(form):
    texts = [moment.strftime(form) for moment in MOMENTS]
    order = date_order_shown(texts)
    assert all(map(has_date_form, texts))
    assert [date_in(text, order) for text in texts] == [datetime.strptime(t, form) for t in texts]


@pytest.mark.parametrize("form", ["%Y-%m-%dT%H:%M%z", "%d %b %Y %H:%M:%S %z"])
@pytest.mark.parametrize("minutes", [0, 330, -210])
def test_an_offset_gives_the_same_moment(form, minutes):
    moments = [moment.replace(tzinfo=timezone.utc) for moment in MOMENTS]
    texts = [m.astimezone(timezone(timedelta(minutes=minutes))).strftime(form) for m in moments]
    assert [date_in(text, None) for text in texts] == moments


@pytest.mark.parametrize(
    "text", ["2023-02-29", "2024-13-01", "31.04.2024", "2024-01-01 25:00", "20240131", "soon"]
)
def test_what_no_calendar_has_is_no_date(text):
    assert date_in(text, "dmy") is None


def test_only_some_cells_have_two_readings():
    for read, text in [(date_in, "1/2/2024"), (date_in, "5 May 50"), (number_in, "1,250")]:
        with pytest.raises(DoubtError):
            read(text, None)
    assert date_in("2/2/2024", None) == datetime(2024, 2, 2)
    assert date_in("5 May 50", None, (1920, 2009)).year == 1950
