"""Real agents of a test's own, with a real Git repository, on loopback or in namespaces."""

import contextlib
import json
import os
import shutil
import socket
import subprocess

import psutil
from support import SENNIT, eventually

HOLD = "until [ -e $GATES/go ]; do sleep 0.02; done"
# $AGENT tells where a task ran.
HELD = f"""
    async def main(node, *, word="one"):
        await node.add(f"echo {{word}}-began@$AGENT >> $WITNESS", name="first")
        await node.add("echo $$ > $GATES/$AGENT.pid; {HOLD}", name="held")
        await node.add(f"echo {{word}}-ended@$AGENT >> $WITNESS", name="last")
        return word
"""
LAUNCH_ONE = """
    async def main(node):
        await node.launch("flow.py", atom="one")
"""


def free_port():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Suite:
    def __init__(self, project, network=None):
        self.project, self.network, self.agents, self.addresses = project, network, {}, {}
        self._used = []
        (project / "key").write_bytes(os.urandom(32))
        (project / "key").chmod(0o600)
        (project / "control").mkdir()
        self.git("init", "--quiet", "--initial-branch", "trunk")

    def git(self, *arguments):
        who = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
        command = ["git", *who, "-C", self.project / "control", *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    def commit(self, **files):
        """`main="..."` is main.py, and `toml="..."` sennit.toml."""
        for name, text in files.items():
            self.project.write(
                "control/" + ("sennit.toml" if name == "toml" else f"{name}.py"), text
            )
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "-m", "A change")
        return self.git("rev-parse", "HEAD")

    def address(self, name):
        if name not in self.addresses:
            self.addresses[name] = (
                f"{self.network.join(name)}:7420" if self.network else f"127.0.0.1:{free_port()}"
            )
        return self.addresses[name]

    def start(self, name, *options, peers=(), every="0.3s", key="key"):
        command = [*SENNIT, "agent", "--repo", "control", "--dir", name, "--name", name]
        command += ["--key", key, "--listen", self.address(name), "--every", every]
        command += [it for peer in peers for it in ("--peer", self.address(peer))]
        with open(self.project / f"{name}.log", "ab") as log:
            self.agents[name] = subprocess.Popen(
                [*(self.network.enter(name) if self.network else ()), *command, *map(str, options)],
                cwd=self.project.dir,
                env=self.project.env | {"AGENT": name},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self._used.append(self.agents[name])
        return self

    def log(self, name):
        return self.project.read(f"{name}.log")

    def view(self, name, *atom):
        """As `sennit agents --json`, without the cost of a process."""
        import msgspec

        from sennit.agent.home import Home
        from sennit.agent.overview import Overview

        overview = Overview(Home(str(self.project / name)))
        return json.loads(msgspec.json.encode(overview.atom(*atom) if atom else overview.whole()))

    def members(self, name):
        return {it["name"]: it["state"] for it in self.view(name)["members"]}

    def faults(self, name, of=None):
        members = self.view(name)["members"]
        return " ".join(
            it for member in members if member["name"] == (of or name) for it in member["faults"]
        )

    def await_atom(self, name, atom, state="done", **facts):
        wanted = {"atom": atom, "state": state, **facts}.items()
        return eventually(
            lambda: next((it for it in self.view(name)["atoms"] if wanted <= it.items()), None)
        )

    def await_commit(self, name, commit):
        eventually(
            lambda: any(
                it["is_self"] and it["commit"] == commit for it in self.view(name)["members"]
            )
        )

    def await_ticks(self, name, count=2):
        for _ in range(count + 1):
            last = self.view(name)["ticked"]
            eventually(lambda last=last: self.view(name)["ticked"] != last)

    def held_task(self, name):
        file = self.project.gates / f"{name}.pid"
        return int(eventually(lambda: file.exists() and file.read_text()))

    def kill(self, name):
        self.agents[name].kill()
        self.agents[name].wait()

    def lose(self, name):
        """As a power cut would: the agent, and all that it has started."""
        self.kill(name)
        while doomed := self._processes_of(name):
            for act in (psutil.Process.suspend, psutil.Process.kill):
                for process in doomed:
                    with contextlib.suppress(psutil.Error):
                        act(process)

    def _processes_of(self, name):
        found = []
        for process in self.project.processes():
            with contextlib.suppress(psutil.Error):
                found += [process] * (process.environ().get("AGENT") == name)
        return found

    def close(self):
        for name in self.agents:
            self.lose(name)
        for agent in self._used:
            agent.wait()
        for name in self.agents:
            print(f"--- {name}\n{self.log(name)}")
            assert "sennit/agent/" not in self.log(name), "a traceback"


class Network:
    """A namespace for each agent, joined by a bridge in one more. Nothing leads out of them."""

    def __init__(self):
        self._holders, self._addresses = {}, {}
        self._hold("switch")
        self.run("switch", "ip link add name bridge0 type bridge && ip link set bridge0 up")

    @staticmethod
    def is_possible():
        has_tools = all(map(shutil.which, ("unshare", "nsenter", "ip", "nft")))
        probe = ["unshare", "--net", "nft", "add", "table", "inet", "probe"]
        return has_tools and subprocess.run(probe, capture_output=True).returncode == 0

    def _hold(self, name):
        command = ["unshare", "--net", "sh", "-c", "echo; read line"]
        holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert holder.stdout.readline()
        self._holders[name] = holder

    def enter(self, name):
        return ["nsenter", "--net", "--target", str(self._holders[name].pid)]

    def run(self, name, script):
        subprocess.run([*self.enter(name), "sh", "-ec", script], check=True)

    def join(self, name):
        self._hold(name)
        number, pid = len(self._holders), self._holders[name].pid
        address = self._addresses[name] = f"192.0.2.{number}"
        self.run(
            "switch",
            f"ip link add name port{number} type veth peer name wire netns {pid}\n"
            f"ip link set port{number} master bridge0 up",
        )
        self.run(
            name,
            f"ip address add {address}/24 dev wire; ip link set wire up; ip link set lo up\n"
            "nft add table inet faults\n"
            "nft add chain inet faults arriving '{ type filter hook prerouting priority -500; }'",
        )
        return address

    def drop(self, name, match):
        self.run(name, f"nft 'add rule inet faults arriving {match} drop'")

    def cut(self, one, other):
        self.drop(one, f"ip saddr {self._addresses[other]}")
        self.drop(other, f"ip saddr {self._addresses[one]}")

    def lose_packets(self, percent):
        for name in self._addresses:
            self.drop(name, f"numgen random mod 100 < {percent}")

    def heal(self):
        for name in self._addresses:
            self.run(name, "nft flush chain inet faults arriving")

    def close(self):
        for holder in self._holders.values():
            holder.communicate()
