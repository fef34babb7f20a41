"""Text files of shell commands."""

import pytest


def test_each_line_is_a_task_and_a_failure_spares_the_others(project):
    project.write(
        "jobs.txt",
        r"""
        # A comment, and a blank line

        echo one >> $WITNESS
          exit 3
        echo twin >> $WITNESS  # identical lines all run
        echo twin >> $WITNESS  # identical lines all run
        echo two\
            words >> $WITNESS
        """,
    )
    project.sennit("run", "jobs.txt", "-j1", expect=1)
    assert project.witnessed() == ["one", "twin", "twin", "two", "words"]
    assert sorted(project.states().values()) == ["done"] * 4 + ["failed"]

    project.ran()
    project.edit("jobs.txt", "exit 3", "echo mended >> $WITNESS")
    project.edit("jobs.txt", "# A comment", "echo inserted >> $WITNESS\n#")
    project.sennit("run", "jobs.txt")
    assert project.ran() == ["inserted", "mended"]


def test_a_file_saved_on_windows_gives_the_same_tasks(project):
    (project / "jobs.txt").write_bytes(b"\xef\xbb\xbftouch a\r\n\r\ntouch \xc3\xa9")
    project.sennit("run", "jobs.txt")
    assert {it.name for it in project.dir.iterdir()} == {".sennit", "jobs.txt", "a", "é"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"# nothing\n", "jobs.txt has no commands"),
        (b"true\necho caf\xe9\n", "jobs.txt:2: this is not UTF-8"),
        ("true\n".encode("utf-16-le"), "as UTF-16 does"),
        ("true\necho\xa0hi\n".encode(), "jobs.txt:2: there is a no-break space"),
    ],
)
def test_a_file_that_would_be_misread_is_refused(project, content, message):
    (project / "jobs.txt").write_bytes(content)
    assert message in project.sennit("run", "jobs.txt", expect=2).stderr
    assert not (project / ".sennit").exists()
