"""`fork` and `merge` of runs on a host, where both directories have their twins."""

import os
import shutil
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from sennit.client.finding import attach
from sennit.client.naming import Folder
from sennit.client.remote.exchanges import Copy, Exchanges
from sennit.client.remote.place import Place
from sennit.client.remote.run import RemoteRun
from sennit.client.run import Run
from sennit.client.views import View
from sennit.core.history import History
from sennit.engine import copying, forking
from sennit.model.errors import UsageError
from sennit.model.hosts import MIRROR
from sennit.model.layout import within
from sennit.system import content, files


def fork(run: RemoteRun, root: str, at: str, params: Mapping[str, Any]) -> RemoteRun:
    """The new directory gets all but the outputs, of which `pull` fetches those that stand."""
    forking.refuse_unless_empty(root)
    there = os.path.join(os.path.dirname(run.twin.root), Place(root, run.place.name).twin_name())
    forked = run.call("fork", there, at, params)
    courier = run.courier()
    known = courier.exchanges.copies()
    current = {name for name, copy in known.items() if courier.is_as_noted(name, copy)}
    draft = Place(files.beside(root), run.place.name)
    files.make_folder(draft.root)
    try:
        outputs = {name for name in current if known[name].way == "pulled"}
        copying.copy_contents(run.dir, History(), draft.root, skip=root, leave_out=outputs)
        source = run.last_start()[0]
        visit = replace(run.visit, source=run.visit.source if within(source, run.dir) else source)
        draft.note_visit(run.name, visit)
        sent = {name: Copy("sent", "") for name, copy in known.items() if copy.way == "sent"}
        for name in current.intersection(sent):
            is_shared = within(name, MIRROR)
            signature = content.signature(
                courier.here(name) if is_shared else f"{draft.root}/{name}"
            )
            sent[name] = Copy("sent", signature)
        Exchanges(draft).note(sent)
        Exchanges(draft).mirror(courier.exchanges.mirrored())
        draft.settle(run.link.host, there)
        os.rename(draft.root, root)
    except BaseException:
        shutil.rmtree(draft.root, ignore_errors=True)
        raise
    place = Place(root, run.place.name)
    copy = RemoteRun(
        place, place.settle(run.link.host, there), run.name, visit, {place.name: run.link}
    )
    copy.forked = forked
    return copy


def merge(run: RemoteRun, other: Folder | Run, under: str) -> View:
    other = other if isinstance(other, Run) else attach(other)
    if not isinstance(other, RemoteRun) or other.link.host.ssh != run.link.host.ssh:
        raise UsageError(
            f"The run {run.name} is on {run.host}, and the other is on "
            f"{other.host or 'this machine'}. Only runs on one machine can be merged."
        )
    return run.call("merge", other.twin.root, other.name, under)  # type: ignore[no-any-return]
