"""On a host: the files of a run that its client may fetch, and those that may be freed."""

import os

from sennit import formats
from sennit.client import editing
from sennit.client.observers import warn
from sennit.client.run import LIVE, Run
from sennit.client.views import View
from sennit.core.history import History
from sennit.engine import cleaning
from sennit.model.errors import UsageError
from sennit.model.frames import ABSENT, FOLDER
from sennit.model.hosts import MIRROR, Offers, rough_mark
from sennit.model.layout import STATE_FOLDER, Layout, folders_above, within
from sennit.model.units import some
from sennit.store import journal
from sennit.store.versions import is_version
from sennit.system import content, files

SET_ASIDE = "set-aside"


def _is_for_client(name: str) -> bool:
    """Not a file outside the run directory, nor a temporary one."""
    return name[0] != "/" and (not name.startswith(STATE_FOLDER) or within(name, MIRROR))


def standing(
    layout: Layout, history: History, altered: list[str] | None = None
) -> tuple[Offers, list[str]]:
    """The outputs that are as a finished task left them, and those that one has removed."""
    offers, gone = {}, []
    for name, placed in history.placed.items():
        if not _is_for_client(name):
            continue
        writer = history.last_writer(name)
        if placed.digest == ABSENT:
            if any(map(history.last_writer, (name, *folders_above(name)))) and not (
                writer and writer.outputs and writer.outputs[name]
            ):
                gone.append(name)
        elif writer and writer.outputs and writer.outputs[name] == placed.digest:
            found = content.current(layout.on_disk(name), history.hashes.get(name))
            if found.digest == placed.digest and (
                is_version(found.digest) or found.digest == FOLDER
            ):
                offers[name] = found.digest, content.size_in(found.signature)
            elif found.digest not in (ABSENT, placed.digest) and altered is not None:
                altered.append(name)
    return offers, gone


def offers(
    run: Run, names: list[str], everything: bool, sent: dict[str, str]
) -> tuple[Offers, list[str]]:
    """Declared outputs, or all that is at the given paths."""
    history, altered = run.history(), list[str]()
    found, gone = standing(run.layout, history, altered)
    tops = ["" if it == "." else it for it in names]
    if everything or (not tops and _declares_too_little(run, history)):
        tops = tops or ["", MIRROR]
    for top in tops:
        if not os.path.lexists(run.layout.on_disk(top)) and top in names:
            raise UsageError(f"The host has no {top.removeprefix(MIRROR)}. Check the path.")
        for name in (top, *content.walk(run.dir, top, follow_links=False)):
            if name and name not in history.placed and _is_for_client(name):
                found |= _undeclared(run.layout, name, sent.get(name))
    if names:
        found = {name: it for name, it in found.items() if _is_under(name, tops)}
        gone, altered = ([it for it in part if _is_under(it, tops)] for part in (gone, altered))
    if altered:
        warn(
            f"Left out {some(altered)}: changed on the host since its task. `sennit run` redoes it."
        )
    return found, gone


def _is_under(name: str, tops: list[str]) -> bool:
    return any(within(name, top) for top in tops)


def _declares_too_little(run: Run, history: History) -> bool:
    began = history.latest_pass
    is_silent = began and formats.hides_outputs(run.layout.on_disk(began.workflow))
    return bool(is_silent) and run.status().state not in LIVE


def _undeclared(layout: Layout, name: str, as_sent: str | None) -> Offers:
    signature = content.signature(layout.on_disk(name))
    if " " not in signature or rough_mark(signature) == as_sent:
        return {}
    digest = content.read_content(layout.on_disk(name)).digest
    return {name: (digest, content.size_in(signature))} if is_version(digest) else {}


def compare(run: Run, expected: list[str], gone: list[str]) -> View:
    """Sets aside what the client has deleted, and says what is lacking of the rest."""
    layout, set_aside = run.layout, []
    for name in gone:
        if os.path.isfile(layout.on_disk(name)):
            files.make_folder(os.path.dirname(layout.at(SET_ASIDE, name)))
            os.replace(layout.on_disk(name), layout.at(SET_ASIDE, name))
            set_aside.append(name.removeprefix(MIRROR))
    lacking = [name for name in expected if not os.path.lexists(layout.on_disk(name))]
    if lacking and journal.current_file(layout.state):  # the run itself may have moved some
        placed = run.history().placed
        lacking = [name for name in lacking if name not in placed]
    return View(lacking=lacking, set_aside=set_aside, folder=layout.at(SET_ASIDE))


def unpulled(run: Run, on_client: dict[str, str], intermediates: bool) -> list[str]:
    history = run.history()
    waste = {it.file for it in cleaning.find(run.layout, history, intermediates)}
    return [
        name
        for name, (digest, _) in standing(run.layout, history)[0].items()
        if digest not in (FOLDER, on_client.get(name)) and name not in waste
    ]


def free(run: Run, on_client: dict[str, str], intermediates: bool, dry_run: bool) -> View:
    """`on_client` has the digest of each file that was pulled, and the mark of each one sent."""

    def copies(history: History) -> list[cleaning.Waste]:
        found = []
        code = {history.latest_pass.workflow} if history.latest_pass else set()
        for name, version in on_client.items():
            path = run.layout.on_disk(name)
            signature = content.signature(path)
            if " " in signature and name not in code and not name.endswith("sennit.toml"):
                here = (
                    content.current(path, history.hashes.get(name)).digest
                    if is_version(version)
                    else rough_mark(signature)
                )
                if here == version:
                    found.append(
                        cleaning.Waste(name, content.size_in(signature), "copy on the host")
                    )
        return found

    return editing.clean(run, intermediates, dry_run, copies)
