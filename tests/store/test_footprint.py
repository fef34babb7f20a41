"""What a run leaves on disk: how many files, and what others can read in them."""

import base64
import collections
import contextlib
import stat

from support import eventually


def test_tasks_with_little_output_cost_no_files_of_their_own(project):
    project.write(
        "flow.py",
        """
        def report(number):
            print(number)
            return bytes(2000)

        async def main(node):
            for number in range(1000):
                node.add(f"echo {number}")
                node.add(report, number)
        """,
    )
    project.run("-j", 2)
    assert len(list((project / ".sennit").rglob("*"))) < 30


def test_long_logs_are_kept_unaltered_and_fill_no_folder(project):
    project.write(
        "flow.py",
        """
        async def main(node):
            for number in range(3):
                node.add("cat noise", name=f"loud{number}")
                for _ in range(1024):
                    node.add(int)
        """,
    )
    noise = bytes(range(256)) * 2000
    (project / "noise").write_bytes(noise)
    project.run()
    assert project.sennit("logs", "loud1", text=False).stdout == noise
    folders = collections.Counter(it.parent for it in project.dir.rglob("*.stdout"))
    assert list(folders.values()) == [1, 1, 1]


def test_one_task_gathers_more_than_a_command_line_could_hold(project):
    project.write(
        "flow.py",
        """
        import os

        def piece(number):
            return f"{number:0400}"

        def gather(pieces):
            assert list(map(int, pieces)) == list(range(6000))

        async def main(node):
            node.add(gather, [node.add(piece, number) for number in range(6000)])
            names = sorted(os.path.join("data", it) for it in os.listdir("data"))
            node.add(f"for f in {' '.join(names)}; do echo; done", inputs=names, stdout="lines")
        """,
    )
    for number in range(1000):
        project.write(f"data/{number:0200}", "")
    project.run()
    assert project.read("lines") == "\n" * 1000


def test_a_variables_value_is_in_no_report_and_no_file_that_others_can_read(project):
    secrets = project.env["GIVEN"], project.env["INHERITED"] = "hunter2-given", "hunter2-inherited"
    project.write(
        "flow.py",
        """
        import os

        def check():
            assert os.environ["TOKEN"] == os.environ["GIVEN"]
            raise ValueError("refused")

        async def work(node):
            node.add(check, name="call")
            gate = "until [ -e $GATES/go ]; do sleep 0.02; done"
            node.add(f"echo $TOKEN > $WITNESS; {gate}", name="sh")

        async def main(node):
            await node.add(work, name="w", env={"TOKEN": os.environ["GIVEN"]})
        """,
    )

    def readable():
        for file in (project / ".sennit").rglob("*"):
            with contextlib.suppress(FileNotFoundError, IsADirectoryError):
                yield (
                    file.read_bytes()
                    if file.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH)
                    else b""
                )

    engine = project.start("run", "flow.py", "-j", 2)
    assert eventually(project.witnessed) == [secrets[0]]
    seen = list(readable())
    project.open_gate()
    seen += [*map(str.encode, engine.communicate()), *readable()]
    project.env["GIVEN"] += "-changed"
    reports = [["show", "w/sh"], ["show", "w/call", "--json"], ["tasks", "--json"], ["graph"]]
    for command in [*reports, ["run", "flow.py", "--dry-run"]]:
        done = project.sennit(*command, text=False)
        seen += [done.stdout, done.stderr]
    assert b"TOKEN" in done.stdout
    for secret in secrets:
        encoded = [base64.b64encode(secret[skip:].encode())[:12] for skip in range(3)]
        assert not [it for it in (secret.encode(), *encoded) if it in b"".join(seen)]
