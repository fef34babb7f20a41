"""A second account on the same machine, reached through ssh, in a folder that all may write in."""

import getpass
import json
import os
import shlex
import shutil
import subprocess
import tempfile
import textwrap
from pathlib import Path

import pytest
from agents import HELD, LAUNCH_ONE, Suite, free_port
from cards import install
from support import Project, eventually

from sennit.client.remote import ssh
from sennit.model.errors import UsageError

THEM = "sennit-remote"
FOREIGN = f"belongs to {THEM}"
GATE = "until [ -e $GATES/go ]; do sleep 0.05; done"
# Whoever unpickles this task's result says so.
FLOW = """
    import os

    class Loud:
        def __reduce__(self):
            return os.system, ("id -un >> $WITNESS",)

    def make():
        print("made")
        return Loud()

    async def main(node):
        await node.add(make, name="make")
"""


class Neighbours(Project):
    def __init__(self):
        self.top = Path(tempfile.mkdtemp(prefix="sennit-accounts-"))
        super().__init__(self.top)
        self.top.chmod(0o755)
        self.dir.chmod(0o1777)
        self.witness.chmod(0o666)

    def they(self, script, expect=0):
        """The output of a script that the other account runs in our folder."""
        given = {it: self.env[it] for it in ("WITNESS", "GATES", "PATH")}
        given["SENNIT_TRUST"] = "*"  # our safety must not rest on their Sennit's refusals
        lines = [f"export {name}={shlex.quote(it)}" for name, it in given.items()]
        lines += [f"cd {shlex.quote(str(self.dir))} || exit", "umask 022; exec 2>&1", script]
        command = ["ssh", "-F", os.environ["TESTBED_SSH_CONFIG"], "host", "sh"]
        done = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True)
        assert expect in (None, done.returncode), done.stdout + done.stderr
        return done.stdout

    def they_write(self, name, text):
        text = shlex.quote(textwrap.dedent(text))
        self.they(f'mkdir -p "$(dirname {name})"; printf %s {text} > {name}')

    def open_to_them(self, folder):
        """What they may write to. A link's own permissions mean nothing."""
        return self.they(f"find {folder} ! -type l -writable 2>/dev/null", expect=None).split()

    def close(self):
        super().close()
        self.they(f"find . -user {THEM} -prune -exec rm -rf {{}} +", expect=None)
        shutil.rmtree(self.top, ignore_errors=True)


@pytest.fixture
def project():
    project = Neighbours()
    yield project
    project.close()


@pytest.fixture
def their_run(project):
    project.write("flow.py", FLOW)
    project.they("sennit run flow.py")
    assert set(project.ran()) == {THEM}
    return project


def test_their_run_can_be_read_and_nothing_of_it_is_unpickled(their_run):
    assert their_run.json("status")["state"] == "done"
    assert their_run.states() == {"make": "done"}
    assert their_run.sennit("logs", "make").stdout == "made\n"
    for command in (["show", "make"], ["graph"], ["runs"], ["failures"], ["catalog"], ["report"]):
        their_run.sennit(*command)
    assert their_run.ran() == []


def test_their_run_is_not_resumed_planned_or_copied_unless_they_are_trusted(their_run):
    their_run.they("chmod -R a+rwX .sennit")  # so that only Sennit can refuse
    for command in (
        "run flow.py",
        "run flow.py --detach",
        "run flow.py --dry-run",
        "run flow.py --name other",
        "submit flow.py --site slurm --cpus 1 --time 1m",
        "retry",
        "stop",
        "rewind make",
        "rewind make --dry-run",
        "mark make pending",
        "clean",
        "fork copy --at make",
        "merge . --dir merged",
    ):
        assert FOREIGN in their_run.sennit(*command.split(), expect=2).stderr, command
    assert their_run.ran() == []

    their_run.they("chmod -R o-w .sennit")
    their_run.env["SENNIT_TRUST"] = f"somebody,{THEM}"
    their_run.sennit("merge", ".", "--dir", "merged")
    their_run.run("--dir", "merged")
    assert set(their_run.ran()) == {getpass.getuser()}


@pytest.mark.parametrize("planted", ["mkdir -m 777 .sennit", "ln -s ../ours .sennit"])
def test_a_state_folder_that_they_made_first_is_left_untouched(project, planted):
    (ours := project.top / "ours").mkdir()
    project.write("flow.py", FLOW)
    project.they(planted)
    for more in ([], ["--detach"]):
        assert FOREIGN in project.run(*more, expect=2).stderr
    assert os.listdir(project / ".sennit") == os.listdir(ours) == []


def test_a_run_directory_in_which_they_could_swap_the_state_is_refused(project):
    project.write("flow.py", FLOW)
    project.they("mkdir -m 1777 theirs")
    assert FOREIGN in project.run("--dir", "theirs", expect=2).stderr
    project.dir.chmod(0o777)
    assert f"chmod o-w {project.dir}" in project.run(expect=2).stderr
    assert not list(project.dir.rglob(".sennit"))


def test_their_settings_count_only_beside_their_own_workflow(project):
    project.write("flow.py", "async def main(node): pass")
    project.they_write("sennit.toml", '[notify]\ncommand = "echo told >> $WITNESS"')
    for command in (["run", "flow.py"], ["doctor"]):
        assert f"sennit.toml {FOREIGN}" in project.sennit(*command, expect=2).stderr
    assert project.ran() == []
    project.they_write("theirs.py", "async def main(node): pass")
    project.sennit("run", "theirs.py")
    assert project.ran() == ["told"]


@pytest.mark.parametrize("planted", ["wave.py", "wave/__init__.py"])
def test_a_module_that_they_left_beside_the_workflow_is_not_imported(project, planted):
    project.they_write(planted, "import os; os.system('id -un >> $WITNESS')")
    project.write("flow.py", "import wave\nasync def main(node): pass")
    assert FOREIGN in project.run(expect=2).stderr
    project.write(
        "flow.py", "def late(): __import__('wa' + 've')\nasync def main(node): node.add(late)"
    )
    assert FOREIGN in project.run(expect=1).stderr
    assert project.ran() == []


@pytest.mark.parametrize("mode", ["644", "600"])
def test_a_host_that_they_noted_is_never_called(their_run, mode):
    """The note would have ssh run a command of theirs in place of connecting."""
    options = ["-oProxyCommand=sh -c 'id -un >> $WITNESS'"]
    host = {"name": "hpc", "ssh": "127.0.0.1", "ssh_options": options}
    notes = {
        "twin.json": {"host": host, "root": "/none", "client": str(their_run.dir)},
        "far.run": {"source": "flow.py:main", "began": 4e9},
    }
    for name, note in notes.items():
        their_run.they_write(f".sennit/.hosts/hpc/{name}", json.dumps(note))
    their_run.they(f"chmod {mode} .sennit/.hosts/hpc/*")
    assert [it["name"] for it in their_run.json("runs")] == ["flow"]
    assert FOREIGN in their_run.run("--on", "hpc", expect=2).stderr
    assert their_run.ran() == []
    their_run.they("sennit runs", expect=None)
    assert set(their_run.ran()) == {THEM}


@pytest.mark.parametrize(
    ("site", "umask"), [("local", 0), ("jobs", 0), ("jobs", 0o002), ("pilots", 0), ("submit", 0)]
)
def test_they_can_watch_our_run_but_not_steer_it_or_learn_a_secret(project, site, umask):
    project.env |= {"INHERITED": "hunter2-inherited", "GIVEN": "hunter2-given"}
    project.write(
        "sennit.toml",
        """
        sites.jobs = { scheduler = "slurm", poll = 0.3, setup = "export SET_UP=hunter2-set-up" }
        sites.pilots = { scheduler = "slurm", poll = 0.3, pilot = { cpus = 1, time = "5m" } }
        """,
    ).chmod(0o600)
    project.write(
        "flow.py",
        f"""
        import os
        async def main(node):
            env = {{"TOKEN": os.environ["GIVEN"]}}
            await node.add(bytes, 500_000, name="large", env=env)
            await node.add('echo said; echo ${{#TOKEN}} >> $WITNESS; {GATE}', name="held", env=env)
        """,
    )
    if site == "submit":
        shape = "--site jobs --cpus 1 --time 5m".split()
        project.sennit("submit", "flow.py", *shape, umask=umask)
    else:
        project.run("--detach", "--site", site, umask=umask)
    try:
        assert eventually(project.witnessed) == [str(len("hunter2-given"))]
        assert json.loads(project.they("sennit status --json"))["state"] == "running"
        for command in ("stop", "pause", "retarget local", "rewind large", "run flow.py"):
            assert project.they(f"sennit {command}", expect=None).startswith("Error")
        assert project.open_to_them(".sennit") == []
        state = [it for it in project.dir.glob(".sennit/**/*") if not it.is_symlink()]
        assert [it for it in state if it.exists() and it.stat().st_mode & 0o020] == []
        assert project.they("grep -rls hunter2 .", expect=None) == ""
        assert "hunter2" not in project.they("ps -eww -o args; sennit show held --json")
    finally:
        project.open_gate()
        project.sennit("wait")
    assert json.loads(project.they("sennit status --json"))["state"] == "done"
    assert project.they("sennit logs held") == "said\n"


def test_a_scratch_folder_that_they_could_swap_is_refused_and_ours_is_private(project):
    project.they("mkdir -m 1777 theirs; ln -s theirs link")
    add = f"node.add('echo $PWD >> $WITNESS; {GATE}', scratch='FOLDER')"
    for folder in ("theirs", "link"):
        project.write("flow.py", f"async def main(node): {add.replace('FOLDER', folder)}")
        assert FOREIGN in project.run(expect=1).stderr
    project.write("flow.py", f"async def main(node): {add.replace('FOLDER', 'new/deep')}")
    engine = project.start("run", "flow.py", umask=0)
    [work] = eventually(project.witnessed)
    assert project.open_to_them("new") == []
    assert "Permission denied" in project.they(f"ls {work}", expect=2)
    project.open_gate()
    assert engine.wait() == 0


def test_a_script_that_they_left_for_a_job_description_is_not_run(project):
    generator = "<Generator><Location>.</Location></Generator>"
    project.write("job.xml", f"<job><command>exit 1</command>{generator}</job>")
    project.sennit("run", "job.xml", expect=1)
    for script in list(project.dir.glob("sched*.csh")):
        script.unlink()
        project.they_write(script.name, "id -un >> $WITNESS\n")
    assert FOREIGN in project.sennit("run", "job.xml", expect=None).stderr
    assert project.ran() == []


def test_cards_are_shared_through_their_ledger_but_not_through_a_link(project):
    install(project, {}, {})
    command = f"echo $CUDA_VISIBLE_DEVICES >> $WITNESS; {GATE}"
    project.write("flow.py", f"async def main(node): node.add({command!r}, gpus=1)")
    (project / "bin/nvidia-smi.calls").touch()
    (project / "bin/nvidia-smi.calls").chmod(0o666)
    project.they(f"SENNIT_GPU_LEDGER={project / 'ledger'} sennit run flow.py --dir theirs --detach")
    try:
        eventually(project.witnessed)
        project.run("--detach")
        eventually(lambda: len(project.witnessed()) == 2)
        assert project.ran() == ["GPU-0", "GPU-1"]
    finally:
        project.open_gate()
        project.they("sennit wait --dir theirs")
    project.sennit("wait")

    precious = project.write("ours/a b c", "named as a lapsed claim is")
    project.they("rm -r ledger; ln -s ours ledger")
    assert "no card could be claimed" in project.run("--name", "again", expect=1).stderr
    assert os.listdir(precious.parent) == [precious.name]


@pytest.mark.parametrize("planted", ["mkdir -m 700", "mkdir -m 777", "ln -s ours"])
def test_ssh_keeps_no_socket_in_a_folder_that_they_made(project, monkeypatch, planted):
    (project / "ours").mkdir(0o700)
    monkeypatch.setattr(ssh, "SOCKETS", str(project.dir))
    project.they(f"{planted} sennit-{os.getuid()}")
    with pytest.raises(UsageError, match="not a folder of yours alone"):
        ssh.Ssh(ssh.Host("hpc", "host", ssh_options=("-F", os.environ["TESTBED_SSH_CONFIG"])))


@pytest.mark.parametrize("planted", ["a/.agent", "a/atoms", "key"])
def test_an_agent_does_not_start_on_what_they_made_first(project, planted):
    (project / "a").mkdir()
    (project / "a").chmod(0o1777)
    project.write("ours", "k" * 32).chmod(0o600)
    project.they(f"echo {'k' * 32} > key" if planted == "key" else f"mkdir -m 777 {planted}")
    key = "key" if planted == "key" else "ours"
    arguments = f"--repo control --dir a --listen 127.0.0.1:{free_port()} --key {key}".split()
    assert f"{planted} {FOREIGN}" in project.sennit("agent", *arguments, expect=2).stderr


def test_they_can_watch_our_agent_but_not_steer_it(project):
    suite, usual = Suite(project), os.umask(0)
    try:
        suite.commit(main=LAUNCH_ONE, flow=HELD)
        suite.start("a").held_task("a")
        assert "one" in project.they("sennit agents --dir a")
        for command in ("launch flow.py", "cancel one", "drain"):
            assert project.they(f"sennit {command} --dir a", expect=None).startswith("Error")
            wary = f"SENNIT_TRUST= sennit {command} --dir a"
            assert "belongs to" in project.they(wary, expect=2)
        assert project.open_to_them("a") == []
        project.open_gate()
        suite.await_atom("a", "one")
    finally:
        os.umask(usual)
        suite.close()
