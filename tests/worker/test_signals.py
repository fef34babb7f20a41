"""How tasks' processes start and end."""

import os
import resource
import signal
import socket
import sys

import pytest
from support import eventually, is_alive

# Each script writes its process id when it is ready for a signal.
LINGERER = """
    #!/bin/sh
    [ "$2" = stubborn ] && trap 'echo TERM >> $WITNESS' TERM
    echo $$ > $1.new && mv $1.new $1.pid
    until [ -e $GATES/go ]; do sleep 0.1; done
"""


def pids(project, *names):
    eventually(lambda: all((project / f"{name}.pid").exists() for name in names))
    return [project.read(f"{name}.pid") for name in names]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "SIGTERM"])
def test_an_interrupt_ends_every_process_of_every_task_before_we_exit(project, number):
    project.write("linger", LINGERER)
    project.write(
        "flow.py",
        """
        import subprocess

        def call():
            subprocess.run("./linger of_python; true", shell=True)

        async def main(node):
            node.add("(./linger grandchild; true) & wait")
            node.add("timeout 1000 ./linger in_another_group; true")
            node.add("trap 'exit 0' TERM; ./linger polite & wait", name="polite")
            node.add(call)
        """,
    )
    engine = project.start("run", "flow.py", "-j", 4)
    started = pids(project, "grandchild", "in_another_group", "polite", "of_python")
    engine.send_signal(number)
    assert engine.wait() == 130
    assert not any(map(is_alive, started))
    assert list(project.states().values()) == ["stopped"] * 4

    project.open_gate()
    project.run()


def test_a_task_that_ignores_term_is_killed_after_its_grace(project):
    project.write("linger", LINGERER)
    project.write("jobs.txt", "./linger a stubborn; true")
    engine = project.start("run", "jobs.txt")
    (pid,) = pids(project, "a")
    engine.send_signal(signal.SIGINT)
    assert engine.wait() == 130
    assert project.ran() == ["TERM"]
    assert not is_alive(pid)


def test_ctrl_c_again_and_again_leaves_nothing_running(project):
    project.write("linger", LINGERER)
    project.write("jobs.txt", "./linger a stubborn")
    engine = project.start("run", "jobs.txt")
    (pid,) = pids(project, "a")
    eventually(lambda: engine.send_signal(signal.SIGINT) or engine.poll() is not None)
    assert engine.returncode in (130, -signal.SIGINT)
    eventually(lambda: not is_alive(pid))
    assert project.json("status")["state"] == "stopped"


def test_ctrl_c_ends_tasks_while_a_flow_is_blocking_the_engine(project):
    project.write("linger", LINGERER)
    project.write(
        "flow.py",
        """
        import time

        async def main(node):
            node.add("./linger a")
            await node.add("until [ -e a.pid ]; do sleep 0.02; done")
            open("blocked", "w").close()
            time.sleep(1000)
        """,
    )
    engine = project.start("run", "flow.py", "-j", 2)
    (pid,) = pids(project, "a")
    eventually((project / "blocked").exists)
    engine.send_signal(signal.SIGINT)
    eventually(lambda: not is_alive(pid))
    eventually(lambda: engine.send_signal(signal.SIGINT) or engine.poll() is not None)
    assert project.json("status")["state"] == "stopped"


def test_nothing_of_a_task_is_left_when_the_next_one_starts(project):
    project.write("linger", LINGERER)
    project.write(
        "flow.py",
        """
        import os, psutil

        def leaving(name, how=""):
            return f"{how} ./linger {name} & until [ -e {name}.pid ]; do sleep 0.02; done"

        def call():
            os.system(leaving("python"))

        def check(name):
            pid = int(open(f"{name}.pid").read())
            try:
                assert psutil.Process(pid).status() == "zombie"
            except psutil.NoSuchProcess:
                pass

        async def main(node):
            node.add(check, "plain", after=node.add(leaving("plain")))
            node.add(check, "escaped", after=node.add(leaving("escaped", "timeout 1000")))
            node.add(check, "python", after=node.add(call))
        """,
    )
    project.run("-j", 3)
    eventually(lambda: not project.processes())


def test_a_time_limit_reaches_processes_in_groups_of_their_own(project):
    project.write(
        "flow.py",
        """
        async def main(node):
            node.add("timeout 1000 sleep 1000; true", time="1s")
        """,
    )
    project.run(expect=1)
    assert [task["cause"] for task in project.json("tasks")] == ["timeout"]
    eventually(lambda: not project.processes())


def test_tasks_do_not_read_our_input_and_outlast_a_hangup_under_nohup(project):
    project.write("linger", LINGERER)
    project.write(
        "flow.py",
        """
        import sys

        def read():
            assert sys.stdin.read() == ""

        async def main(node):
            await node.add('test -z "$(cat)"')
            await node.add(read)
            await node.add("./linger a")
        """,
    )
    never_closed, theirs = socket.socketpair()
    with never_closed, theirs:
        never_closed.send(b"not for tasks")
        as_nohup = {"preexec_fn": lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)}
        engine = project.start("run", "flow.py", stdin=theirs, start_new_session=True, **as_nohup)
        pids(project, "a")
        os.killpg(engine.pid, signal.SIGHUP)
        project.open_gate()
        assert engine.wait() == 0


def test_more_tasks_than_descriptors_allow_wait_instead_of_failing(project):
    project.write(
        "flow.py",
        """
        import time

        def nap(number):
            print(number)
            time.sleep(0.3)

        async def main(node):
            for number in range(130):
                node.add(f"echo {number}; echo {number} >&2; sleep 0.6")
            for number in range(60):
                node.add(nap, number)
        """,
    )
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))}
    project.run("-j", 200, **limit)
    assert project.json("status")["counts"]["done"] == 190


def test_thread_counts_follow_the_grant_unless_the_task_sets_them(project):
    project.env["OMP_NUM_THREADS"] = "128"
    project.write(
        "flow.py",
        """
        import os

        def check(count):
            assert os.environ["OMP_NUM_THREADS"] == os.environ["MKL_NUM_THREADS"] == count

        async def main(node):
            for cpus in (1, 3):
                await node.add(check, str(cpus), cpus=cpus)
                await node.add(f"test $OPENBLAS_NUM_THREADS = {cpus}", cpus=cpus)
            await node.add("test $OMP_NUM_THREADS = 7", env={"OMP_NUM_THREADS": "7"})
        """,
    )
    project.run("-j", 4)


def test_a_task_can_make_a_socket_in_tmpdir_however_long_the_project_path(project):
    project.write(
        "flow.py",
        """
        import socket, tempfile

        def bind():
            with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as it:
                it.bind(f"{folder}/socket")

        async def main(node):
            await node.add(bind)
        """,
    )
    project.run("--dir", "long" * 40)


def test_a_search_path_of_its_own_is_one_tasks_alone_even_if_we_have_none(project):
    del project.env["PATH"]
    project.write("bin/tool", f"#!{sys.executable}")
    project.write(
        "flow.py",
        """
        import os, sennit

        async def main(node):
            await node.add(["tool"], env={"PATH": os.path.abspath("bin")})
            await node.add(["true"])
            try:
                await node.add(["tool"], name="without")
            except sennit.TaskFailed as failure:
                print(failure)
        """,
    )
    assert "could not start: tool: No such file" in project.run().stdout


def test_a_command_is_not_limited_to_ascii_by_an_ascii_locale(project):
    project.env |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    (project / "jobs.txt").write_bytes("echo twö > out".encode())
    project.sennit("run", "jobs.txt")
    assert (project / "out").read_bytes() == "twö\n".encode()


def test_a_task_lasts_until_its_process_substitution_has_finished(project):
    project.write(
        "flow.py",
        """
        async def main(node):
            node.add("echo data > >(sleep 1.5; cat > out)", name="slow", outputs="out")
            node.add("echo data > >(sleep 600)", name="endless", time=0.5)
        """,
    )
    project.run("-j", 2, expect=1)
    assert project.read("out") == "data\n"
    assert [task["cause"] for task in project.json("tasks")] == [None, "timeout"]


@pytest.mark.parametrize(
    "change",
    [
        "os.environ = {**os.environ, 'LEFT': 'behind'}",
        "os.putenv('SENNIT_ATTEMPT', '9'); os.putenv('LEFT', 'behind'); os.unsetenv('GATES')",
        "os.environ.clear(); os.environ['LEFT'] = 'behind'",
        "os.environ.clear()",
    ],
)
def test_what_a_python_task_does_to_its_variables_reaches_no_later_one(project, change):
    project.write(
        "flow.py",
        f"""
        import os, subprocess, sennit

        def spoil():
            {change}
            return os.getpid()

        def look(pid):
            shown = subprocess.getoutput("echo $SENNIT_TASK $SENNIT_ATTEMPT $LEFT ${{GATES:+kept}}")
            return pid == os.getpid(), sennit.current().path, os.environ.get("LEFT"), shown

        async def main(node):
            print(*await node.add(look, node.add(spoil), name="next"))
        """,
    )
    assert project.run("-j", 1).stdout == "True next None next 1 kept\n"
