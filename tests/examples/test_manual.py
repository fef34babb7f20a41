"""The manual's code blocks work, and its references leave nothing out.

The programs that a block starts are stand-ins. No block's host or webhook is ever called.
"""

import ast
import pkgutil
import re
import shlex
import subprocess
import sys
import textwrap
import tomllib
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import click
import pytest
from support import REPOSITORY, eventually

import sennit
from sennit.cli.main import cli
from sennit.formats import checks
from sennit.formats.settings import Settings
from sennit.model import rules
from sennit.model.launch import Notify
from sennit.model.options import OPTIONS
from sennit.model.sites import PilotShape
from sennit.requests import offering
from sennit.sites import schedulers

PAGES = {
    str(file.relative_to(REPOSITORY)): file.read_text()
    for pattern in ("README.md", "docs/*.md", "examples/**/README.md")
    for file in sorted(REPOSITORY.glob(pattern))
}
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    page: str
    text: str


def blocks(*languages):
    return [
        Block(page, text)
        for page in PAGES.keys() - {"docs/tutorial.md"}  # which has a test of its own
        for language, text in FENCED.findall(PAGES[page])
        if language in languages
    ]


def each(*languages):
    return pytest.mark.parametrize("block", sorted(blocks(*languages)), ids=lambda it: it.page)


def code_in(text):
    return re.findall(r"`([^`]+)`", FENCED.sub("", text))


def words_in(text):
    return set(re.findall(r"[\w-]+", " ".join(code_in(text))))


def section(page, heading):
    return re.search(rf"(?ms)^## {heading}\n(.*?)(?=^## |\Z)", PAGES[page])[1]


def test_every_block_is_in_a_language_that_is_checked_here():
    languages = {language for text in PAGES.values() for language, _ in FENCED.findall(text)}
    of_the_tutorial, printed = {"console", "diff"}, {""}
    assert languages - of_the_tutorial - printed == set("python sh ini toml json text xml".split())


# Python

SURROUNDINGS = """
import sennit

everything, events, model = list(range(1000)), [1, 2, 3], None
def analyse(files): ...
def fit(model): ...
"""
PROGRAMS = "safe_solver bin/segment analyse".split()
SORT = """
<tool id="sort" name="sort" version="1">
  <command>sort -k $sortkeys[0].column '$infile' > '$outfile'</command>
  <inputs>
    <param name="infile" type="data"/>
    <repeat name="sortkeys"><param name="column" type="integer" value="1"/></repeat>
  </inputs>
  <outputs><data name="outfile" format="bed"/></outputs>
</tool>
"""
CALIBRATION = """
async def main(node):
    await node.add("echo 1.5 > constants.txt", outputs="constants.txt")
"""
# These need an MPI, cards or a cluster, so they get a dry run, which checks their options.
PLANNED = ("mpi=", "gpus=", "native=")


@pytest.fixture
def study(project):
    for program in PROGRAMS:
        project.write(program, "#!/bin/sh\necho $0 >> $WITNESS")
    project.write("sort.xml", SORT)
    project.write("genes.bed", "a 2\nb 1\n")
    project.write("data/scan.nii", "")
    project.write("calibration.py", CALIBRATION)
    project.write("inversion.py", "async def main(node, *, iterations=1): node.add('true')")
    project.env |= {"HOME": str(project.dir), "PATH": f"{project / 'bin'}:{project.env['PATH']}"}
    return project


def python(project, *arguments):
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=project.dir, env=project.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@each("python")
def test_python_runs(study, block, request):
    text = block.text
    if "Contract" in text:  # running it needs a PBS
        study.write("test_cluster.py", text)
        assert "::TestOurCluster::test_" in python(study, "-m", "pytest", "--collect-only", "-q")
    elif "sennit.start(" in text:
        python(study, "-c", f"from inversion import main\n{text}")
        assert study.json("status", "--dir", "out")["state"] == "done"
    elif "node.launch(" in text:
        suite = request.getfixturevalue("suite")
        suite.commit(main=text, forecast="async def main(node, *, start: str): return start")
        suite.start("a", every="10s")
        eventually(lambda: [it for it in suite.view("a")["atoms"] if it["state"] == "done"])
    else:
        if not any(isinstance(it, ast.AsyncFunctionDef) for it in ast.parse(text).body):
            text = "async def main(node):\n" + textwrap.indent(text, "    ")
        study.write("flow.py", SURROUNDINGS + text)
        if any(sign in text for sign in PLANNED):
            assert study.json("run", "flow.py", "--dry-run", "--site", "slurm")
        else:
            study.run()
            assert "done" in study.states().values()


# Command lines


def typed(text):
    """The arguments of each call of `sennit` in a script."""
    calls = re.findall(r"(?m)(?:^|exec )sennit ((?:.*\\\n)*.*?)'?$", text)
    return [shlex.split(it.replace("\\\n", ""), comments=True) for it in calls]


def command_of(words):
    command, rest = cli, list(words)
    while isinstance(command, click.Group) and rest and re.fullmatch("[a-z]+", rest[0]):
        assert rest[0] in command.commands, f"There is no `sennit {' '.join(words)}`."
        command = command.commands[rest.pop(0)]
    return command, rest


@each("sh", "ini")
def test_command_lines_parse(block, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("key").touch()
    subprocess.run(["bash", "-n"], input=block.text, text=True, check=True)
    for words in typed(block.text):
        command, arguments = command_of(words)
        command.make_context("sennit", arguments)
        for example in (it for it in arguments if it.startswith("examples/")):
            assert (REPOSITORY / example).is_file()


@pytest.mark.parametrize("page", PAGES)
def test_commands_in_the_text_exist_with_their_flags(page):
    for code in code_in(PAGES[page]):
        if code.startswith("sennit "):
            command, rest = command_of(code.split()[1:])
            flags = {flag for it in command.params for flag in it.opts} | {"--help"}
            assert set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", " ".join(rest))) <= flags, code


def follow(project, page, word):
    """Save the files that the page names, and type its local commands that have the word."""
    for block in blocks("python"):
        if block.page == page and (named := re.match(r"# (\w+\.py)\n", block.text)):
            project.write(named[1], block.text)
    lines = [it for block in blocks("sh") if block.page == page for it in typed(block.text)]
    lines = [it for it in lines if word in it and not {"--site", "--on"} & set(it)]
    return [project.sennit(*it) for it in lines]


def test_the_readme_runs_its_workflow(project):
    run, dry_run = follow(project, "README.md", "fit.py")
    assert run.stdout == "505.0\n"
    assert "Nothing" in dry_run.stdout + dry_run.stderr


def test_a_merge_leaves_one_task_to_run(study):
    study.sennit("run", "calibration.py", "--dir", "calibration_run")
    study.write("combined/analyse", study.read("analyse"))
    _, run = follow(study, "docs/reruns.md", "combined")
    assert "1 task ran" in run.stderr


def test_a_galaxy_tool_runs_from_the_command_line(study):
    follow(study, "docs/galaxy.md", "sort.xml")
    assert study.read("sorted.bed") == "b 1\na 2\n"


# Other files


@each("toml")
def test_settings_are_read(block, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    given = tomllib.loads(block.text)
    if "project" in given:
        assert block.text in (REPOSITORY / "examples/scheduler_plugin/pyproject.toml").read_text()
    elif "workflows" in given:
        (tmp_path / "portal.toml").write_text(block.text)
        (tmp_path / "production.py").touch()
        assert offering.read(str(tmp_path)).workflows
    else:
        (tmp_path / "sennit.toml").write_text(block.text)
        settings = Settings(str(tmp_path / "flow.py"), str(tmp_path))
        assert all(settings.paths() if it == "paths" else getattr(settings, it) for it in given)


@each("json", "text")
def test_workflow_files_run(project, block):
    for name in ("a.fastq", "b.fastq", "big.tsv"):
        project.write(name, "data\n")
    file = "flow.json" if block.text.startswith("{") else "flow.txt"
    project.write(file, block.text)
    project.sennit("run", file)
    assert set(project.states().values()) == {"done"}


@each("xml")
def test_galaxys_job_rule_names_a_function_of_ours(block):
    given = ElementTree.fromstring(f"<all>{block.text}</all>").iter("param")
    values = {it.get("id"): it.text for it in given}
    assert callable(pkgutil.resolve_name(f"{values['rules_module']}.rules:{values['function']}"))


# The references


def leaves(group=cli, prefix=()):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from leaves(command, (*prefix, name))
        elif not command.hidden:
            yield " ".join((*prefix, name)), command


def entry_of(name, page):
    """The table that the command heads or whose section it names, and the rows that it begins."""
    text = PAGES[page]
    tables = re.findall(rf"(?m)^\| `sennit {name}` \|.*\n(?:\|.*\n)+", text)
    rows = re.findall(rf"(?m)^\| (?:`[^`]+`, )*`{name}[ `].*", text)
    return "\n".join([*tables, *rows, section(page, name) if f"\n## {name}\n" in text else ""])


@pytest.mark.parametrize(("name", "command"), list(leaves()), ids=dict(leaves()))
def test_each_command_and_flag_is_in_the_reference(name, command):
    if name.startswith("requests "):
        entry = entry_of(name.removeprefix("requests "), "docs/portal.md")
    else:
        entry = entry_of(name, "docs/commands.md") + entry_of(name, "docs/agents.md")
    assert entry.strip()
    named = words_in(entry) | {"--dir", "--name", "--json", "--portal", "--as"}  # told of once
    flags = [it.opts for it in command.params if isinstance(it, click.Option) and not it.hidden]
    assert [it for it in flags if named.isdisjoint(it)] == []


def test_each_option_is_in_the_reference():
    rows = re.findall(r"(?m)^\| `.*? \|", section("docs/workflows.md", "Options"))
    assert words_in("".join(rows)) == {"name", "after", *OPTIONS}


def test_each_setting_is_in_the_reference():
    of_schedulers = [key for it in schedulers.BUILT_IN for key in schedulers.load(it).options]
    keys = {
        "ask_above": [],
        "sites": [*checks.OF_A_SITE, *PilotShape.__struct_fields__, *of_schedulers],
        "hosts": checks.OF_A_HOST,
        "paths": [],
        "gpus": checks.OF_GPUS,
        "scan": [*rules.SCHEMA["properties"], *rules.SCHEMA["properties"]["verdict"]["enum"]],
        "notify": [*checks.OF_NOTIFY, *Notify().on],
        "catalogs": [],
    }
    assert keys.keys() == {it for it in dir(Settings) if it[0] != "_"} - {"host"} | {"scan"}
    for table, names in keys.items():
        assert set(names) <= words_in(section("docs/settings.md", table)), table


def test_each_public_name_is_in_the_manual():
    assert set(sennit.__all__) - words_in("\n".join(PAGES.values())) == set()


def test_each_page_is_listed_in_the_readme():
    assert [it for it in PAGES if it.startswith("docs/") and it not in PAGES["README.md"]] == []
