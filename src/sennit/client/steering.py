"""The requests that change where a live run's tasks go, checked before they are sent."""

from sennit.formats import settings
from sennit.model.errors import UsageError
from sennit.model.layout import Layout
from sennit.model.options import whole
from sennit.model.sites import LOCAL, SiteSettings
from sennit.sites import choosing
from sennit.store import summary
from sennit.store.mailbox import Request


def limit(layout: Layout, site: str | None, given: dict[str, int | None]) -> Request:
    limits = {}
    for name, most in given.items():
        try:
            limits.update({} if most is None else {name: whole(0)(most)})
        except ValueError as wanted:
            raise UsageError(f"{name} must be {wanted}, not {most!r}.") from None
    if not limits:
        raise UsageError("Give a limit to change: --max-queued N or --max-running N.")
    if site == LOCAL and "max_queued" in limits:
        raise UsageError("This machine has no queue to limit. Use --max-running.")
    return Request("limit", site=site or "", settings=_find(layout, site), limits=limits)


def retarget(layout: Layout, site: str) -> Request:
    return Request("retarget", site=site, settings=_find(layout, site))


def _find(layout: Layout, site: str | None) -> SiteSettings | None:
    if site is None or site == LOCAL:
        return None
    brief = summary.read(layout)
    workflow = layout.on_disk(brief.workflow) if brief and brief.workflow else ""
    return choosing.find(site, settings.Settings(workflow, layout.root).sites)
