import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sennit


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.integers(0, 300), st.integers(1, 40), st.integers(0, 20))
def test_both_limits_are_met_whenever_they_can_be(count, least, more):
    most = least + more
    shares = sennit.split(range(count), min_files=least, max_files=most)
    assert [it for share in shares for it in share] == list(range(count))
    assert len(shares) == -(-count // most)
    assert all(len(it) <= most for it in shares)
    if any(n * least <= count <= n * most for n in range(count + 1)):
        assert all(len(it) >= least for it in shares)


def test_events_groups_and_order():
    events = {"b1": 5, "a2": 9, "a1": 3, "a3": 1, "a4": 30}
    shares = sennit.split(events, max_events=10, events=events.get, by=lambda it: it[0], order=str)
    assert shares == [["a1"], ["a2", "a3"], ["a4"], ["b1"]]
    assert list(map(len, sennit.split(range(11), min_files=3))) == [4, 4, 3]


@pytest.mark.parametrize(
    "limits", [{"max_files": 0}, {"min_files": 3, "max_files": 2}, {"max_events": 5}]
)
def test_bad_limits_are_refused(limits):
    with pytest.raises(sennit.UsageError):
        sennit.split(["a"], **limits)
