"""From the name of a site to its settings. A scheduler's name is a site that needs none."""

import shutil
from collections.abc import Mapping

from sennit.model.errors import UsageError, suggest
from sennit.model.sites import LOCAL, SiteSettings
from sennit.sites import schedulers


def why_unknown(name: str, settings: Mapping[str, SiteSettings]) -> str:
    if name in settings or name in schedulers.BUILT_IN or name in schedulers.names():
        return ""
    known = list(dict.fromkeys([LOCAL, *settings, *schedulers.names()]))
    near = suggest(name, known) or f" There are {', '.join(known)}."
    return f"there is no site {name!r}.{near} Others are described in sennit.toml, as [sites.NAME]"


def check_known(name: str, settings: Mapping[str, SiteSettings]) -> None:
    if problem := why_unknown(name, settings):
        raise UsageError(f"{problem[0].upper()}{problem[1:]}.")


def find(name: str, settings: Mapping[str, SiteSettings]) -> SiteSettings:
    """A batch site that can be used from here."""
    check_known(name, settings)
    site = settings.get(name) or SiteSettings(name, name)
    if missing := [it for it in schedulers.load(site.scheduler).programs if not shutil.which(it)]:
        raise UsageError(
            f"The site {name} needs {', '.join(missing)} on PATH. Run on a machine from which "
            f"{site.scheduler} jobs can be submitted, or choose another site."
        )
    return site
