"""`sennit.toml`: in the user's config folder, beside the workflow, then in the run directory."""

import os
from typing import NamedTuple

from sennit.formats import text
from sennit.model.errors import UsageError, suggest
from sennit.model.units import parse_duration


class Settings(NamedTuple):
    ask_above: float = 3600


def config_folder() -> str:
    import platformdirs

    return platformdirs.user_config_dir("sennit")


def read(workflow_file: str, root: str) -> Settings:
    settings = Settings()
    for folder in filter(None, (config_folder(), os.path.dirname(workflow_file), root)):
        file = os.path.join(folder, "sennit.toml")
        if os.path.isfile(file):
            settings = _apply(settings, file)
    return settings


def _apply(settings: Settings, file: str) -> Settings:
    for name, value in text.parse_toml(file, text.read(file)).items():
        if name not in Settings._fields:
            cure = (
                suggest(name, Settings._fields) or f" There is only {', '.join(Settings._fields)}."
            )
            raise UsageError(f"{file}: unknown setting {name!r}.{cure}")
        try:
            settings = settings._replace(ask_above=parse_duration(value))
        except ValueError as wanted:
            raise UsageError(f"{file}: {name} must be {wanted}, not {value!r}.") from None
    return settings
