"""One DRMAA session, as a program: an action's arguments come in as JSON, and one line answers."""

import contextlib
import json
import os
import re
import sys
from typing import Any

from sennit.sites.schedulers.base import Busy, NoAnswer, Rejected, TooMany
from sennit.system import extras


def submit(drmaa: Any, session: Any, token: str, script: str, count: int, native: str) -> list[str]:
    is_grid_engine = re.search(r"GE\b|Grid Engine", session.drmsInfo)
    if count > 1 and not is_grid_engine:
        raise TooMany(f"Under {session.drmsInfo}, the jobs of an array cannot tell their indices.")
    try:
        template = session.createJobTemplate()
        template.jobName = token
        template.remoteCommand = "/bin/bash"
        template.args = [os.path.abspath(script)]
        template.workingDirectory = "/"
        template.outputPath = template.errorPath = ":/dev/null"
        template.blockEmail = True
        # Through DRMAA, Grid Engine checks a job against an idle cluster, and refuses good ones.
        template.nativeSpecification = f"-w n {native}" if is_grid_engine else native
        if count == 1:
            return [session.runJob(template)]
        return list(session.runBulkJobs(template, 1, count, 1))
    except drmaa.errors.TryLaterException as error:
        raise Busy(error) from None
    except drmaa.errors.DrmCommunicationException, drmaa.errors.InternalException:
        raise
    except drmaa.errors.DrmaaException as error:
        raise (TooMany if "tasks" in str(error) and count > 1 else Rejected)(error) from None


def poll(drmaa: Any, session: Any, *ids: str) -> list[tuple[str, str]]:
    states = []
    for id in ids:
        with contextlib.suppress(drmaa.errors.InvalidJobException):
            states.append((id, session.jobStatus(id)))
    return states


def cancel(drmaa: Any, session: Any, *ids: str) -> None:
    for id in ids:
        with contextlib.suppress(drmaa.errors.InvalidJobException):
            session.control(id, drmaa.JobControlAction.TERMINATE)


def answer(action: Any, arguments: list[Any]) -> Any:
    try:
        import drmaa
    except ModuleNotFoundError:
        raise Rejected(f"DRMAA needs a Python package. {extras.cure('drmaa')}") from None
    except (ImportError, OSError, RuntimeError) as error:
        raise Rejected(
            f"DRMAA cannot be loaded: {error}. Find the scheduler's libdrmaa, and "
            "set DRMAA_LIBRARY_PATH to it."
        ) from None
    session = drmaa.Session()
    try:
        session.initialize()
    except drmaa.errors.DrmCommunicationException as error:
        raise Busy(error) from None
    except drmaa.errors.DrmaaException as error:
        raise (Busy if re.search("qmaster|contact", str(error)) else Rejected)(error) from None
    try:
        return action(drmaa, session, *arguments)
    except drmaa.errors.DrmaaException as error:
        raise NoAnswer(error) from None
    finally:
        with contextlib.suppress(drmaa.errors.DrmaaException):
            session.exit()


def main() -> None:
    action = {"submit": submit, "poll": poll, "cancel": cancel}[sys.argv[1]]
    try:
        outcome = {"result": answer(action, json.load(sys.stdin))}
    except (Busy, NoAnswer, Rejected) as error:
        outcome = {"kind": type(error).__name__, "error": str(error)}
    print(f"\nanswer: {json.dumps(outcome)}")  # the library may have printed half a line


if __name__ == "__main__":
    main()
