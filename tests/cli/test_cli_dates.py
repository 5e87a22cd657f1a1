"""Dates in text, against Python's own calendar."""

from datetime import datetime, timedelta, timezone

import numpy as np
import pyarrow as pa
import pytest

from nearvote.cli.tables.dates import has_two_readings, is_date, order_shown, parse_dates

MINUTES = np.random.default_rng(0).integers(0, 60 * 365 * 1440, 300).tolist()
MOMENTS = [datetime(1975, 1, 1) + timedelta(minutes=minutes) for minutes in MINUTES]


def column(texts):
    return pa.chunked_array([list(texts)], pa.string())


@pytest.mark.parametrize(
    "form",
    [
        *["%Y-%m-%d", "%Y/%m/%d %H:%M", "%Y-%m-%dT%H:%M:%S.%fZ", "%Y-%m-%d %H:%M:%S UTC"],
        *["%d.%m.%Y", "%d.%m.%y %H:%M", "%d/%m/%Y", "%m/%d/%y %I:%M %p", "%m-%d-%Y"],
        *["%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%d%b%Y"],
    ],
)
def test_each_form_is_read_as_strptime_reads_it(form):
    texts = [moment.strftime(form) for moment in MOMENTS]
    assert is_date(column(texts)).all()
    read = parse_dates(column([*texts, ""]), order_shown(column(texts)) or "dmy")
    assert read.tolist() == [*(datetime.strptime(text, form) for text in texts), None]


@pytest.mark.parametrize("minutes", [0, 330, -210])
def test_an_offset_gives_the_same_moment(minutes):
    zone = timezone(timedelta(minutes=minutes))
    texts = [m.replace(tzinfo=timezone.utc).astimezone(zone).isoformat() for m in MOMENTS]
    assert parse_dates(column(texts), "dmy").tolist() == MOMENTS


def test_what_no_calendar_has_is_no_date():
    texts = ["2023-02-29", "2024-13-01", "2024-01-00", "31.04.2024", "2024-01-01 25:00", "soon"]
    assert np.isnat(parse_dates(column(texts), "dmy")).all()


def test_only_some_dates_have_two_readings():
    texts = column(["1/2/2024", "2/2/2024", "1.2.2024"])
    assert order_shown(texts) is None
    assert has_two_readings(texts).tolist() == [True, False, False]
