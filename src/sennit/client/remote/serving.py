"""`sennit remote`: the host's end. It answers its client's requests until the client leaves."""

import base64
import functools
import io
import os
import sys
import threading
from collections.abc import Callable, Iterator
from types import GeneratorType
from typing import Any
lazy import select

import msgspec

import sennit
from sennit.client.finding import attach
from sennit.client.remote import wire
from sennit.client.run import Run
from sennit.client.views import View
from sennit.model.errors import SennitError, UsageError
from sennit.model.layout import Layout
from sennit.model.records import Param
from sennit.store.mailbox import Request
lazy from sennit.client import doctor
lazy from sennit.client.remote import holdings, hosting
lazy from sennit.client.remote.bulletin import Bulletin
lazy from sennit.formats.settings import expanded
lazy from sennit.system import files


class _Saying(io.TextIOBase):
    """What would be printed here is printed by the client."""

    def __init__(self, reply: Callable[..., None]) -> None:
        self._reply, self._begun = reply, ""

    def write(self, text: str) -> int:
        whole, newline, self._begun = (self._begun + text).rpartition("\n")
        if newline:
            self._reply("say", whole)
        return len(text)


def serve() -> None:
    requests, replies, lock = open(os.dup(0), "rb"), open(os.dup(1), "wb"), threading.Lock()  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    def reply(*parts: Any) -> None:
        with lock:
            replies.write(wire.encode(parts))
            replies.flush()

    sys.stdout = sys.stderr = _Saying(reply)
    replies.write(f"\nsennit speaks {sennit.__version__}\n".encode())
    replies.flush()
    desk = Desk(requests.fileno())
    try:
        for line in requests:
            action, *arguments = wire.decode(line)
            try:
                value = desk.answer(action, arguments)
                for item in value if isinstance(value, GeneratorType) else [value]:
                    reply("value", item)
            except SennitError as error:
                reply("error", wire.describe(error))
            except OSError as error:
                reply("error", wire.describe(SennitError(f"On the host: {error}")))
            else:
                reply("end")
    finally:
        sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__


class Desk:
    def __init__(self, client: int) -> None:
        self._client, self._run = client, functools.cache(Run)  # a run keeps what it has read
        self._bulletins: dict[Layout, Any] = {}

    def answer(self, action: str, arguments: list[Any]) -> Any:
        """Most requests begin with a run's directory and name."""
        if action in ("hello", "settle", "examine"):
            return getattr(self, action)(*arguments)
        root, name, *rest = arguments
        if not os.path.isdir(root):
            raise UsageError(f"{root} is gone from the host. `sennit run` starts there afresh.")
        return (getattr(self, action, None) or _elsewhere(action))(
            self._run(Layout(root, name)), *rest
        )

    def hello(self) -> View:
        return View(python=sys.executable, version=sys.version.split()[0])

    def settle(self, base: str, folder: str) -> str:
        root = os.path.join(os.path.expanduser("~"), expanded(base), folder)
        try:
            os.makedirs(root, 0o700, exist_ok=True)
        except OSError as error:
            raise UsageError(
                f"The host cannot make {root}: {error.strerror}. Set another `dir` for it in "
                "sennit.toml."
            ) from None
        return os.path.realpath(root)

    def examine(self, root: str, site: str, patience: float) -> None:
        os.chdir(root)
        try:
            doctor.examine(root, site, patience, lambda finding: print(f"ok  {finding}"))
        finally:
            files.remove_trees([root])

    def do(self, run: Run, method: str, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        return getattr(run, method)(*arguments, **keywords)

    def read_log(
        self, run: Run, path: str, stderr: bool, attempt: int | None, follow: bool, skip: int
    ) -> Iterator[str]:
        def leave_with_client() -> None:
            """It asks nothing more until this has ended, so all that can come is its leaving."""
            while not is_over.is_set():
                if select.select([self._client], [], [], 1)[0] and not is_over.is_set():
                    os._exit(0)

        is_over = threading.Event()
        threading.Thread(target=leave_with_client, daemon=True).start()
        try:
            for piece in run.read_log(path, stderr=stderr, attempt=attempt, follow=follow):
                yield base64.b64encode(piece[skip:]).decode()
                skip = max(0, skip - len(piece))
        finally:
            is_over.set()

    def news(self, run: Run, *asked: Any) -> View:
        bulletin = self._bulletins.pop(run.layout, None) or Bulletin(run)
        news: View = bulletin.next(*asked)
        self._bulletins.update({} if news.is_over else {run.layout: bulletin})
        return news

    def arrived(self, run: Run, names: list[str], problem: str) -> None:
        run._request(Request("arrived", names=list(map(os.fsencode, names)), problem=problem))

    def rewind(self, run: Run, path: str, params: Any, dry_run: bool) -> View:
        return run.rewind(path, msgspec.convert(params, dict[str, Param]), dry_run=dry_run)

    def fork(self, run: Run, root: str, path: str, params: Any) -> View | None:
        copy = run.fork(root, path, msgspec.convert(params, dict[str, Param]))
        os.chmod(copy.dir, 0o700)
        return copy.forked

    def merge(self, run: Run, root: str, name: str, under: str) -> View:
        return run.merge(attach(root, name), under)


def _elsewhere(action: str) -> Callable[..., Any]:
    """These are imported only when they are needed, for the sake of `status`."""
    if action in ("offers", "unpulled", "free", "compare"):
        return getattr(holdings, action)  # type: ignore[no-any-return]
    return getattr(hosting, action)  # type: ignore[no-any-return]
