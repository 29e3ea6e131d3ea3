from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.config.load import parse_settings
from monitor.errors import MonitorError
from monitor.events.faults import Faults, Refusal
from monitor.events.times import TimeReader
from tests.events.records import decode, reasons

INSTANT = datetime(2018, 9, 1, 8, 30, tzinfo=UTC).timestamp()


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.integers(2 * 10**11, 4 * 10**12), st.integers(-14 * 60, 14 * 60))
def test_every_spelling_is_the_same_instant(milliseconds, offset):
    moment = datetime.fromtimestamp(0, timezone(timedelta(minutes=offset))) + timedelta(
        milliseconds=milliseconds
    )
    numbers = [milliseconds / 1000, milliseconds, milliseconds * 1000, milliseconds * 10**6]
    spellings = [*numbers, *map(str, numbers), moment.isoformat(), moment.isoformat(" ")]
    reader = TimeReader()
    assert set(reader.read(spellings, Faults())) == {milliseconds / 1000}
    assert {reader.read([each], Faults())[0] for each in spellings} == {milliseconds / 1000}


@pytest.mark.parametrize(
    "text",
    [
        "2018-09-01T08:30:00Z",
        "2018-09-01t08:30:00z",
        "2018-09-01T10:30:00+0200",
        "2018-09-01 10:30:00+02",
        "2018-09-01 10:30:00 +02:00",
        "2018-09-01 08:30:00 UTC",
        "2018-09-01T08:30:00.000000000Z",
        "2018/9/1 8:30",
        " 20180901T083000Z ",
    ],
)
def test_common_text(text):
    assert TimeReader().read_one(text) == INSTANT


def test_a_time_with_no_zone_is_in_the_configured_one():
    events = [
        {"id": 1, "time": time}
        for time in ("2018-09-01T08:30:00", "2018-12-01 08:30:00", "2018-09-01T08:30:00Z")
    ]
    utc, paris = (decode(events, settings=text).rows["time"] for text in ("", 'timezone = "Europe/Paris"'))
    assert utc[0] == INSTANT
    assert (utc - paris).tolist() == [7200, 3600, 0]


@pytest.mark.parametrize("text", ["01-09-2018", "1/9/18 08:30", "01.09.2018"])
def test_day_and_month_are_never_guessed(text):
    batch = decode([{"id": 1, "time": text}])
    assert reasons(batch) == ["bad_time"]
    assert "ambiguous: day first or month first" in batch.notes[0].message
    assert "time_format" in batch.notes[0].message


@pytest.mark.parametrize(
    ("time_format", "value", "expected"),
    [
        ("%d-%m-%Y %H:%M", "01-09-2018 08:30", INSTANT),
        ("%m-%d-%Y %H:%M", "09-01-2018 08:30", INSTANT),
        ("%Y%m%d%H%M", 201809010830, INSTANT),
        ("milliseconds", 1500, 1.5),
        ("days", 17775, INSTANT - 8.5 * 3600),
    ],
)
def test_a_declared_format(time_format, value, expected):
    batch = decode([{"id": 1, "time": value}], mapping=f'time_format = "{time_format}"')
    assert batch.rows["time"].tolist() == [expected]


def test_a_time_that_does_not_fit_the_format_is_refused():
    with pytest.raises(Refusal, match="does not fit"):
        TimeReader(time_format="%d-%m-%Y").read_one("2018-09-01")


def test_bad_settings_are_named():
    with pytest.raises(MonitorError, match="Mars/Olympus"):
        parse_settings({"timezone": "Mars/Olympus"})
    with pytest.raises(MonitorError, match="dd-MM-yyyy"):
        TimeReader(time_format="dd-MM-yyyy")
