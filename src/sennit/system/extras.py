"""What to tell somebody who lacks an optional library."""

import shlex
import sys

LIBRARIES = {  # as in pyproject.toml, which a copy that `doctor` installs does not have
    "drmaa": "drmaa>=0.7.9",
    "mpi": "mpi4py>=4.0",
    "galaxy": "galaxy-tool-util>=26.0 galaxy-util[template]>=26.0",
    "web": "argon2-cffi>=23.1 jinja2>=3.1 python-multipart>=0.0.18 starlette>=0.47 uvicorn>=0.30",
}


def cure(extra: str) -> str:
    """Not `sennit[extra]`: a pip that does not see us would fetch whoever has that name."""
    command = [sys.executable, "-m", "pip", "install", *LIBRARIES[extra].split()]
    return f"Install Sennit's extra `{extra}` with: {shlex.join(command)}"
