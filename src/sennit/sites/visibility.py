"""Waiting for what another host has written to show on this one."""

import os

from msgspec.structs import replace

from sennit.model.frames import ABSENT, Ended, Ref
from sennit.model.layout import Layout
from sennit.model.units import format_duration
from sennit.system import blobs, content
from sennit.system.slot import look_again


def once_visible(layout: Layout, ended: Ended, waited: float, file_wait: float) -> Ended | None:
    """A success, once its files show. If they never do, a failure. None in the meantime."""
    late = [
        file
        for file, written in (ended.outputs or {}).items()
        if written.signature != ABSENT and not _shows(layout.on_disk(file), written.signature)
    ]
    refs = (it for it in (ended.result, ended.stdout, ended.stderr) if type(it) is Ref)
    unread = [ref for ref in refs if not _is_whole(layout, ref)]
    if (late or unread) and waited < file_wait:
        return None
    lost = [f"output {file}" for file in late if not os.path.lexists(layout.on_disk(file))]
    if not lost and ended.result not in unread:
        return ended
    message = (
        f"its {lost[0] if lost else 'result'} did not appear here within "
        f"{format_duration(file_wait)}. Is it on a shared disk? If so, raise file_wait"
    )
    cause = "missing-output" if lost else "transfer"
    return replace(ended, cause=cause, message=message, result=b"")


def _shows(path: str, signature: str) -> bool:
    """Two hosts may disagree on a file's times for good, but not on its size."""
    if content.signature(path) == signature:
        return True
    look_again(path)
    found = content.signature(path)
    return found != ABSENT and content.size_in(found) == content.size_in(signature)


def _is_whole(layout: Layout, ref: Ref) -> bool:
    if blobs.intact(layout.state, ref):
        return True
    look_again(layout.at(ref.file))
    return blobs.intact(layout.state, ref)
