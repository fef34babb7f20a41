"""A project whose host is a real sshd, behind a relay that a test can cut or slow down."""

import contextlib
import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

from support import Project


class Relay:
    def __init__(self, port):
        self._target, self._listener = port, socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.is_down = False
        self.connections = 0  # also those that were refused
        self.bytes = 0
        self.on_bytes = None  # (a count, and what to call once it is passed)
        self._open = []
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while client := self._listener.accept()[0]:
                self.connections += 1
                if self.is_down:
                    client.close()
                    continue
                server = socket.create_connection(("127.0.0.1", self._target))
                for pair in ((client, server), (server, client)):
                    pair[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._open.append(pair[0])
                    threading.Thread(target=self._pump, args=pair, daemon=True).start()

    def _pump(self, source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 18):
                self.bytes += len(data)
                if self.on_bytes and self.bytes > self.on_bytes[0]:
                    (_, act), self.on_bytes = self.on_bytes, None
                    act()
                target.sendall(data)
        with contextlib.suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    def after(self, more_bytes, act):
        self.on_bytes = self.bytes + more_bytes, act

    def cut(self):
        self.is_down = True
        for end in self._open:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def mend(self):
        self.is_down = False

    def close(self):
        self.cut()
        self._listener.shutdown(socket.SHUT_RDWR)
        for end in (self._listener, *self._open):
            end.close()


class Laptop(Project):
    """Its gates and its witness are in a folder that the host's account can use too."""

    def __init__(self, top):
        super().__init__(top)
        self.relay = Relay(int(os.environ["TESTBED_SSH_PORT"]))
        self.common = self.gates = Path(tempfile.mkdtemp(prefix="sennit-common-"))
        self.witness = self.common / "witness"
        self.witness.touch()
        self.witness.chmod(0o666)
        self.common.chmod(0o777)
        self.env |= {"WITNESS": str(self.witness), "GATES": str(self.gates)}
        self.runs = f"runs {self.common.name}"
        self.configure()

    def configure(self, ssh="host", is_relayed=True, **more):
        self.account = "noisy" if ssh == "noisy" else "host"
        given = {
            k: v for k, v in self.env.items() if re.search("WITNESS|GATES|PATH|MPI|HYDRA|UCX", k)
        }
        given["XDG_CONFIG_HOME"] = self.common / "config"
        table = {
            "ssh": ssh,
            "ssh_options": ["-F", os.environ["TESTBED_SSH_CONFIG"]],
            "sennit": ["env", *(f"{k}={v}" for k, v in given.items()), shutil.which("sennit")],
            "dir": f"~/{self.runs}",
        } | more
        table["ssh_options"] += ["-p", str(self.relay.port)] * is_relayed
        lines = [f"{key} = {json.dumps(value)}" for key, value in table.items() if value]
        settings = Path(self.env["XDG_CONFIG_HOME"], "sennit/sennit.toml")
        settings.parent.mkdir(parents=True, exist_ok=True)
        settings.write_text("\n".join(["[hosts.hpc]", *lines]))

    def run(self, *arguments, **options):
        return super().run("--on", "hpc", *arguments, **options)

    def ssh(self, script):
        """A script's output. It goes past the relay, and starts in the account's home."""
        ssh = ["ssh", "-F", os.environ["TESTBED_SSH_CONFIG"], self.account, "sh"]
        done = subprocess.run(ssh, input=f"echo %%; {script}", capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.partition("%%\n")[2]

    def there(self, script):
        twin = json.loads(self.read(".sennit/.hosts/hpc/twin.json"))
        return self.ssh(f"cd {shlex.quote(twin['root'])} && {script}")

    def files_there(self):
        found = self.there(
            "find . -name '.sennit*' ! -name .sennit-client -prune -o -type f -print"
        )
        return sorted(it.removeprefix("./") for it in found.splitlines())

    def close(self):
        self.relay.close()
        mine = f"grep -lzx WITNESS={self.witness} /proc/[0-9]*/environ 2>/dev/null | cut -d/ -f3"
        self.ssh(
            f"kill -9 $({mine}) 2>/dev/null; rm -rf {shlex.quote(self.runs)} {self.common}/*/; true"
        )
        super().close()
        shutil.rmtree(self.common, ignore_errors=True)
