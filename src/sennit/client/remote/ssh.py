"""Calling the system's ssh, so that the user's own configuration applies."""

import os
import shlex
import stat
import subprocess
import zlib
lazy import tempfile

import sennit
from sennit.model.errors import UsageError
from sennit.model.hosts import Host
from sennit.system.shells import quote

MARK = "--- sennit begins here ---"  # all before it is what login scripts print
HOME = f".local/share/sennit/{sennit.__version__}"  # where `doctor` installs, under the user's
SOCKETS = "/tmp"  # not $TMPDIR, which may be too long for a socket
# Each applies only if the user's configuration leaves it at ssh's own default.
_DEFAULTS = {
    "ControlMaster": ("false", "auto"),
    "ConnectTimeout": ("none", "30"),
    "ServerAliveInterval": ("0", "15"),
}


def shell_path(path: str) -> str:
    return '"$HOME"/' + shlex.quote(path[2:]) if path.startswith("~/") else shlex.quote(path)


class Ssh:
    def __init__(self, host: Host) -> None:
        self.host = host
        self._options = [*host.ssh_options, *self._sharing(), "-T", "-oRemoteCommand=none"]

    def _sharing(self) -> list[str]:
        """One login serves every command and transfer, and those of the next ten minutes."""
        try:
            asked = subprocess.run(
                ["ssh", *self.host.ssh_options, "-G", "--", self.host.ssh],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
            )
        except FileNotFoundError:
            raise UsageError("There is no ssh on this machine. Install OpenSSH's client.") from None
        if asked.returncode:
            raise UsageError(
                f"ssh refuses the settings for {self.host.name}: {asked.stderr.strip():.500}\n"
                "Correct its ssh_options in sennit.toml, or ~/.ssh/config."
            )
        config = dict(line.partition(" ")[::2] for line in asked.stdout.splitlines())
        options = [
            f"-o{name}={ours}"
            for name, (usual, ours) in _DEFAULTS.items()
            if config.get(name.lower(), usual) == usual
        ]
        if "controlpath" not in config:
            said = asked.stdout.encode()
            socket = f"{_private_folder()}/{zlib.crc32(said):08x}{zlib.adler32(said):08x}"
            options += [f"-oControlPath={socket}", "-oControlPersist=10m"]
        return options

    def command(self, script: str, *options: str) -> list[str]:
        """To run one line of sh on the host. More arguments may follow, which it gets as "$@"."""
        setup = "".join(
            f"{{ {' ; '.join(it.splitlines())} ; }} </dev/null >&2 && " for it in self.host.setup
        )
        shell = "bash -l" if setup else "sh"  # `module` is a function of login shells
        whole = quote(f"{setup}{{ echo; echo {MARK}; {script}; }}")
        return ["ssh", *options, *self._options, "--", self.host.ssh, f"exec {shell} -c {whole} sh"]

    def sennit(self, arguments: str) -> str:
        """A line that starts the host's Sennit."""
        if self.host.sennit:
            return f"exec {' '.join(map(shell_path, self.host.sennit))} {arguments}"
        return f'PATH="$HOME/{HOME}/command:$PATH:$HOME/.local/bin" exec sennit {arguments}'

    def run(self, script: str) -> tuple[int, str]:
        """Its exit status, and what it printed, or else what ssh did."""
        with tempfile.TemporaryFile("w+", errors="replace") as file:  # a proxy would hold a pipe
            command = self.command(f"exec 2>&1; {script}")
            status = subprocess.call(command, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
            file.seek(0)
            return status, file.read().rpartition(f"{MARK}\n")[2].strip()


def _private_folder() -> str:
    folder = f"{SOCKETS}/sennit-{os.getuid()}"
    os.makedirs(folder, 0o700, exist_ok=True)
    status = os.lstat(folder)
    if status.st_uid != os.getuid() or status.st_mode & 0o077 or not stat.S_ISDIR(status.st_mode):
        raise UsageError(
            f"{folder} is not a folder of yours alone, so ssh cannot keep its connection there. "
            "Remove it, or set ControlPath in ~/.ssh/config."
        )
    return folder
