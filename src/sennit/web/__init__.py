"""The web pages: of a directory's runs, and of a collaboration's portal."""

import importlib.util

from sennit.model.errors import UsageError
from sennit.system import extras


def require() -> None:
    if not all(
        map(
            importlib.util.find_spec,
            ("starlette", "uvicorn", "jinja2", "argon2", "python_multipart"),
        )
    ):
        raise UsageError(f"The web pages need more libraries. {extras.cure('web')}")
