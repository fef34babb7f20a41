from sennit.cli.progress import Sample, forecast


def samples(ran, known):
    return [Sample(second, done, known, known - done) for second, done in enumerate(ran)]


def test_a_slow_start_does_not_spoil_the_time_left():
    *earlier, now = samples([0, 0, 0, 0, 100, 200, 300], 1000)
    assert forecast(earlier, now) == ["100.0 tasks/s", "about 7s left"]


def test_one_ending_is_too_little_to_go_by():
    *earlier, now = samples([0, 0, 1], 1000)
    assert forecast(earlier, now) == []


def test_slow_tasks_are_counted_by_the_hour():
    assert forecast([Sample(0, 0, 9, 9)], Sample(7200, 3, 9, 6)) == [
        "1.5 tasks/h",
        "about 4h00m left",
    ]


def test_while_flows_still_add_tasks_the_time_left_is_a_lower_bound():
    assert forecast([Sample(0, 0, 5, 5)], Sample(10, 10, 15, 5))[1] == "at least 5s left"
