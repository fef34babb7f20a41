"""An engine in a process of its own. It tells its starter whether the run was accepted."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import time
from typing import BinaryIO

from sennit import formats
from sennit.client import starting
from sennit.client.observers import Quiet, warn
from sennit.client.run import Run
from sennit.flow.canonical import Roots
from sennit.flow.code import CodeWalk
from sennit.flow.shipping import Shipper
from sennit.flow.sources import Sources
from sennit.formats import python
from sennit.model.errors import SennitError, TaskFailed
from sennit.model.launch import Launch
from sennit.model.layout import ENGINE_FILES, Layout
from sennit.store.summary import Summary
from sennit.system import files, spawning
lazy from sennit.client.remote import wire

OUTCOME, RESULT = "outcome.json", "result.pickle"
_SERVE = "import sys; sys.path[:] = sys.argv[2:]; from sennit.client.detached import serve; serve()"


def start(source: formats.Source, launch: Launch) -> Run:
    order = pickle.dumps((_portable(source), pickle.dumps(launch)))
    answers, answer_end = os.pipe()
    with open(answers, "rb") as answer:
        try:
            starter = subprocess.Popen(
                [sys.executable, "-c", _SERVE, str(answer_end), *sys.path],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=spawning.environment_outside_tasks(),
                pass_fds=[answer_end],
                start_new_session=True,
            )
        finally:
            os.close(answer_end)
        starter.communicate(order)
        try:
            error = pickle.load(answer)
        except EOFError:
            error = SennitError("The engine died as it started. Run without --detach to see why.")
    if error:
        raise error
    return Run(launch.layout)


def _portable(source: formats.Source) -> str | tuple[bytes, dict[str, bytes]]:
    """A file's name, or a function with the source from which it is fingerprinted."""
    if not callable(source):
        return os.fspath(source)
    with formats.load(source) as workflow:
        sources, roots = Sources(workflow.sources), Roots(())
        walk = CodeWalk(sources, roots, ())
        walk.walk([source])
        script = vars(sys.modules["__main__"])
        own = {it.__qualname__: it for it in walk.definitions if it.__module__ == "__main__"}
        own |= {name: value for holder, name, value in walk.constants if holder is script}
        own |= {"__file__": script["__file__"]} if "__file__" in script else {}
        shipper = Shipper(sources, roots, [sys.modules["__main__"]])
        return shipper.pickle(
            (source, own), "The flow, or something it uses,"
        ), workflow.sources.texts


def log_to_file(layout: Layout) -> None:
    """A client on another machine is told apart what flows print."""
    output, log = ENGINE_FILES
    for stream, name in ((1, output if os.path.exists(layout.at(output)) else log), (2, log)):
        fd = files.open_to_append(layout.at(name))
        os.dup2(fd, stream)
        os.close(fd)
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]


class Logging(Quiet):
    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def notice(self, text: str) -> None:
        log_to_file(self._layout)
        warn(f"{time.strftime('%F %T')} {text}")

    def failed(self, failure: TaskFailed) -> None:
        self.notice("\n".join([str(failure), *failure.notes]))


class _Answering(Logging):
    def __init__(self, layout: Layout, answer: BinaryIO) -> None:
        super().__init__(layout)
        self._answer = answer

    def progress(self, summary: Summary) -> None:
        if not self._answer.closed:
            log_to_file(self._layout)
            self.reply(None)

    def reply(self, error: SennitError | None) -> None:
        if self._answer.closed:
            self.notice(str(error))
            return
        with contextlib.suppress(BrokenPipeError), self._answer:  # the starter may have left
            self._answer.write(pickle.dumps(error))


def serve() -> None:
    source, pickled = pickle.load(sys.stdin.buffer)
    if os.fork():  # so that the starter has no child to reap
        os._exit(0)
    os.set_inheritable(int(sys.argv[1]), False)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    launch = pickle.loads(pickled)
    observer = _Answering(launch.layout, open(int(sys.argv[1]), "wb"))  # noqa: SIM115
    if launch.client:
        os.close(files.open_to_append(launch.layout.at(ENGINE_FILES[0])))
        log_to_file(launch.layout)
    try:
        if not isinstance(source, str):
            source = python.revive(*source)
        result = starting.execute(source, launch, observer)
    except SennitError as error:
        observer.reply(error)
        _leave_word(launch, error)
    else:
        _leave_word(launch, result.failure, result.interrupted, result.value)


def _leave_word(
    launch: Launch, error: SennitError | None, is_interrupted: bool = False, value: object = None
) -> None:
    """For a client that attends the run from another machine."""
    if not launch.client:
        return
    if value is not None:
        try:
            pickled = pickle.dumps(value)
        except Exception as problem:
            pickled = f"it cannot be pickled: {problem}".encode()
        files.replace(launch.layout.at(RESULT), pickled, 0o600)
    outcome = {"error": error and wire.describe(error), "is_interrupted": is_interrupted}
    files.replace(launch.layout.at(OUTCOME), wire.encode(outcome))
