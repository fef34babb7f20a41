"""Follows docs/tutorial.md: writes its files, makes its edits and types its commands."""

import re
import shlex
import subprocess

from support import REPOSITORY, SENNIT

BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PROGRESS = re.compile(r"^\[[\d.]+[ms][^\]]*\] .*\n", re.MULTILINE)  # only when a run is slow


def type_in(project, command):
    script = f'sennit() {{ {shlex.join(SENNIT)} "$@"; }}\n{command}'
    done = subprocess.run(
        ["bash", "-c", script],
        cwd=project.dir,
        env={**project.env, "PYTHONUNBUFFERED": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, f"{command}\n{done.stdout}"
    return PROGRESS.sub("", done.stdout)


def as_pattern(shown):
    """A line of `...` is any number of lines. In a line, it is any text."""
    return "".join(
        r"(?:.*\n)*" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + "\n"
        for line in shown.splitlines()
    )


def test_the_tutorial_does_what_it_shows(project):
    blocks = BLOCK.findall((REPOSITORY / "docs/tutorial.md").read_text())
    assert {language for language, _ in blocks} == {"python", "diff", "console"}
    for language, text in blocks:
        if language == "python":
            project.write(text.split()[1], text)
        elif language == "diff":
            header, old, new = text.splitlines()
            project.edit(header.removeprefix("--- "), old[1:], new[1:])
        else:
            for exchange in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
                command, _, shown = exchange.partition("\n")
                printed = type_in(project, command)
                assert re.fullmatch(as_pattern(shown), printed), f"$ {command}\n{printed}"
