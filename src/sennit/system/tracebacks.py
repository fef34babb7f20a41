"""Tracebacks that show the user's code and none of ours."""

import os
import traceback

from sennit.system.frozen import is_own

_OURS = (
    os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + "/",
    os.path.join(os.path.dirname(os.__file__), "asyncio/"),
    "<frozen importlib",
)


def user_traceback(error: BaseException) -> str:
    whole = traceback.TracebackException.from_exception(error)
    pending = [whole]
    while pending:
        part = pending.pop()
        part.stack[:] = [frame for frame in part.stack if not frame.filename.startswith(_OURS)]
        pending += filter(None, [part.__cause__, part.__context__, *(part.exceptions or ())])
    return "".join(whole.format())


def is_our_frame(line: str) -> bool:
    """In a stack that `faulthandler` printed."""
    return line.startswith(tuple(f'  File "{place}' for place in (*_OURS, "<string>")))


def flow_error(path: str, error: BaseException) -> str:
    return f"{path or 'The workflow'} raised an error:\n{user_traceback(error).rstrip()}"


def headline(error: BaseException) -> str:
    text = "".join(traceback.format_exception_only(error)).strip()[:2000]
    return text.encode(errors="backslashreplace").decode()


def place(error: BaseException) -> str:
    """The user's line from which the error came, as "file:line: ", if there is one."""
    frames = [
        frame for frame in traceback.extract_tb(error.__traceback__) if is_own(frame.filename)
    ]
    return f"{short(frames[-1].filename)}:{frames[-1].lineno}: " if frames else ""


def short(file: str) -> str:
    return file.removeprefix(os.getcwd() + "/")
