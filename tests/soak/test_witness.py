"""The soak's judge of repeats, on written histories."""

import pytest
from soak.witness import Testimony as Witnessed

FIRST, AGAIN = "began a 10 1 job7", "began a 20 2 job8"


@pytest.mark.parametrize(
    ("events", "verdict"),
    [
        ([FIRST, "hit job7", AGAIN], ""),
        ([FIRST, "hit 10", AGAIN], ""),
        ([FIRST, "ended a 10", "hit job7", AGAIN], ""),  # its report may not have been written
        ([FIRST, "full", "room", AGAIN], ""),
        ([FIRST, AGAIN], "no fault had touched it"),
        ([FIRST, "hit job6", AGAIN], "no fault had touched it"),
        (["full", "room", FIRST, AGAIN], "no fault had touched it"),
        ([FIRST, "full", "ended a 10", "room", AGAIN], "no fault had touched it"),
        ([FIRST, "ended a 10", "finished a", "hit job7", AGAIN], "after it had finished"),
        ([FIRST, "hit job7", AGAIN, "ended a 10"], "twice at once"),
    ],
)
def test_only_an_unfinished_task_that_a_fault_touched_may_run_again(events, verdict):
    repeats = Witnessed("\n".join([*events, ""])).repeats
    assert [verdict in it for it in repeats] == [True] * bool(verdict)
