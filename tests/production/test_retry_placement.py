"""When and where a task runs again after a bad host has failed it, by seeded simulation."""

import pytest
from production.test_black_holes import Farm


@pytest.mark.parametrize("seed", range(5))
def test_a_task_that_a_bad_host_failed_is_held_back_and_then_runs_elsewhere(seed):
    farm = Farm(seed, 16, lambda _, host, __: host == "n2").run()
    victims = [it.attempts for it in farm.history.entries.values() if it.attempts[0].host == "n2"]
    assert len(victims) == 4
    for first, *_, last in victims:
        assert last.began - first.began > 10 * first.ended.seconds
        assert (last.host == "n2", last.ended.succeeded) == (False, True)
