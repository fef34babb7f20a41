"""What a workflow can count on at any site. A subclass gives the `site` fixture: a table's text."""

import os
import signal

import pytest
from support import eventually, is_alive

HOLD = "echo $SENNIT_TASK >> $WITNESS; until [ -e $GATES/$SENNIT_TASK ]; do sleep 0.1; done"


class SiteContract:
    name, jobs_for_four_tasks = "cluster", 4

    @pytest.fixture(autouse=True)
    def _settings(self, project, site):
        project.dir = project.dir / "a&b 100%, 'c'"
        project.write("sennit.toml", site and f"[sites.cluster]\npoll = 0.2\n{site}\n")
        self.at = ("--site", self.name)

    def tasks(self, project):
        return {task["path"]: task for task in project.json("tasks")}

    def test_commands_python_tasks_and_files_work_and_are_not_rerun(self, project):
        project.env["PHRASE"] = "two words, $(false) \"'\n%j"
        project.write("helper.py", "def square(x): return x * x")
        project.write(
            "flow.py",
            """
            import os, helper, sennit

            def square(x):
                print(x, file=open(os.environ["WITNESS"], "a"))
                return helper.square(x), sennit.current().cpus

            async def main(node):
                say = 'printf %s "$PHRASE|$OWN" > said; echo out; echo err >&2; echo say >>$WITNESS'
                node.add(say, name="chr1/part%j|x", outputs="said", env={"OWN": "a b"}, cwd="in")
                node.add(["cp", "in/said", "copy"], inputs="in/said", outputs="copy")
                squares = [node.add(square, x, cpus=2, memory="200M", time="5m") for x in (2, 3)]
                print([await it for it in squares])
            """,
        )
        assert project.run(*self.at, "-j", 2).stdout == "[(4, 2), (9, 2)]\n"
        assert project.read("copy") == project.env["PHRASE"] + "|a b"
        assert project.sennit("logs", "chr1/part%j|x").stdout == "out\n"
        assert project.sennit("logs", "chr1/part%j|x", "--stderr").stdout == "err\n"
        tasks = self.tasks(project).values()
        assert all(task["host"] and task["attempts"] == 1 for task in tasks)
        ids = {task["job_id"] for task in tasks}
        assert len(ids - {None}) == self.jobs_for_four_tasks
        assert not list(project.dir.glob(".sennit/flow/jobs/*"))
        assert project.ran() == ["2", "3", "say"]
        project.run()
        assert project.ran() == []

    def test_failures_have_their_causes_and_block_only_their_branch(self, project):
        project.write(
            "flow.py",
            """
            async def main(node):
                node.add("true", name="blocked", after=[node.add("exit 100", name="exit")])
                node.add("kill -9 $$", name="signal")
                node.add(divmod, 1, 0, name="exception")
                node.add("sleep 60", name="timeout", time="3s")
                node.add("test $SENNIT_ATTEMPT = 2", name="retried", retries=1)
                node.add("[ $SENNIT_ATTEMPT = 2 ] || sleep 60", name="longer", time=["3s", "1m"])
            """,
        )
        project.run(*self.at, "-j", 4, expect=1)
        tasks = self.tasks(project)
        assert {path: (it["state"], it["cause"], it["attempts"]) for path, it in tasks.items()} == {
            **{cause: ("failed", cause, 1) for cause in ("exit", "signal", "exception", "timeout")},
            "blocked": ("blocked", None, 0),
            "retried": ("done", None, 2),
            "longer": ("done", None, 2),
        }
        assert tasks["exit"]["exit_code"] == 100

    def test_a_new_engine_collects_what_ended_and_adopts_what_runs(self, project):
        project.write(
            "flow.py",
            f"""
            async def main(node):
                held = [node.add({HOLD!r}, name=name) for name in ("early", "late")]
                node.add("echo last >> $WITNESS", after=held)
            """,
        )
        engine = project.start("run", "flow.py", *self.at, "-j", 2)
        eventually(lambda: len(project.witnessed()) == 2)
        engine.kill()
        engine.wait()
        project.open_gate("early")
        eventually(lambda: project.states()["early"] == "done")
        engine = project.start("run", "flow.py", *self.at, "-j", 2)
        eventually(lambda: (it := project.json("status"))["owner"] and it["counts"]["done"] == 1)
        project.open_gate("late")
        assert engine.wait() == 0
        assert project.ran() == ["early", "last", "late"]

    def test_ctrl_c_ends_the_tasks_and_the_next_run_starts_them_again(self, project):
        command = "[ -e $GATES/go ] || { sleep 600 & echo $! >> $WITNESS; wait; }"
        project.write("flow.py", f"async def main(node): node.add({command!r}, name='task')")
        engine = project.start("run", "flow.py", *self.at)
        [grandchild] = eventually(project.witnessed)
        engine.send_signal(signal.SIGINT)
        assert engine.wait() == 130
        assert not is_alive(grandchild)
        assert project.states() == {"task": "stopped"}
        project.open_gate()
        project.run(*self.at)

    @pytest.mark.parametrize("task", ["COMMAND", "function"])
    def test_a_task_does_not_outlive_a_worker_that_is_killed(self, project, task):
        project.write(
            "flow.py",
            f"""
            import os, time, sennit

            COMMAND = "echo $$ $PPID >> $WITNESS; [ $SENNIT_ATTEMPT = 2 ] || exec sleep 600"

            def function():
                print(os.getpid(), os.getppid(), file=open(os.environ["WITNESS"], "a"), flush=True)
                time.sleep(600 * (sennit.current().attempt == 1))

            async def main(node):
                node.add({task})
            """,
        )
        engine = project.start("run", "flow.py", *self.at)
        first, worker = eventually(project.witnessed)
        os.kill(int(worker), signal.SIGKILL)
        assert engine.wait() == 0
        assert len(project.witnessed()) == 4
        assert not is_alive(first)

    def test_doctor_finds_the_site_ready_and_leaves_nothing(self, project):
        assert f"The site {self.name} is ready" in project.sennit("doctor", *self.at).stdout
        assert [it.name for it in project.dir.iterdir()] == ["sennit.toml"]


class BatchContract(SiteContract):
    """A subclass also gives `cancel`, which ends a job behind the engine's back."""

    def test_a_job_that_somebody_else_cancels_is_lost_and_runs_again(self, project, cancel):
        # It takes the signal and exits with 0, which must not pass for success.
        command = "trap 'exit 0' TERM; echo x >> $WITNESS; [ $SENNIT_ATTEMPT = 2 ] || sleep 600"
        project.write("flow.py", f"async def main(node): node.add({command!r}, name='task')")
        engine = project.start("run", "flow.py", *self.at)
        eventually(project.witnessed)
        cancel(eventually(lambda: self.tasks(project)["task"]["job_id"]))
        assert engine.wait() == 0
        assert [it["cause"] for it in project.json("show", "task")["history"]] == ["lost", None]
        assert project.ran() == ["x", "x"]

    def test_a_wrong_setting_fails_at_once_with_its_line(self, project, wrong_setting):
        project.edit("sennit.toml", "poll = 0.2\n", f"poll = 0.2\n{wrong_setting}\n")
        project.write("flow.py", "async def main(node): node.add('true', name='task', retries=3)")
        for done in project.run(*self.at, expect=1), project.sennit("doctor", *self.at, expect=1):
            assert "refused its job: " in done.stderr
            assert "sennit.toml:3: " in done.stderr
        task = self.tasks(project)["task"]
        assert (task["cause"], task["attempts"]) == ("rejected", 1)

    @pytest.fixture
    def wrong_setting(self):
        return 'queue = "nowhere"'
