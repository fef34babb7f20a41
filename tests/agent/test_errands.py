"""Forked errands, and their endings."""

import os
import selectors

from sennit.agent.errands import Errands


def test_an_errands_ending_may_itself_look_at_the_others():
    answers = []

    def then(answer):
        answers.append(answer)
        errands.look()

    with selectors.DefaultSelector() as selector:
        errands = Errands(selector)
        for name in ("tick", "fetch"):
            errands.start(name, name.upper, then, 60)
        for errand in errands.running.values():
            os.waitid(os.P_PID, errand.pid, os.WEXITED | os.WNOWAIT)
        errands.look()
    assert (answers, errands.running) == (["TICK", "FETCH"], {})
