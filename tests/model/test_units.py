from datetime import timedelta

import pytest

from sennit.model.units import format_duration, format_size, parse_duration, parse_size


@pytest.mark.parametrize(
    ("text", "size"),
    [("4G", 4 << 30), ("500 MB", 500 << 20), ("1.5GiB", 3 << 29), (" 2k ", 2048), (4e9, 4 * 10**9)],
)
def test_a_size_is_read_with_its_unit(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("text", [4, "4", "4000", "G", "-1G", "0M", "1,5G", True, None])
def test_a_size_that_could_mean_two_things_or_nothing_is_refused(text):
    with pytest.raises(ValueError, match="a size with its unit"):
        parse_size(text)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("2h", 7200),
        ("1h 30min", 5400),
        ("250ms", 0.25),
        ("01:30:00", 5400),
        ("2-00:00:01", 172801),
        (1.5, 1.5),
        (timedelta(minutes=2), 120),
    ],
)
def test_a_duration_is_read_as_people_and_schedulers_write_it(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["10:00", "10", "2 weeks", "", -1, float("nan"), True])
def test_a_duration_that_could_mean_two_things_or_nothing_is_refused(text):
    with pytest.raises(ValueError, match="a duration such as"):
        parse_duration(text)


def test_sizes_and_durations_are_shown_briefly():
    assert [format_size(it) for it in (0, 1536, 4 << 30)] == ["0 B", "1.5 KB", "4 GB"]
    assert [format_duration(it) for it in (0.02, 2.54, 90, 5400)] == [
        "20ms",
        "2.5s",
        "1m30s",
        "1h30m",
    ]
