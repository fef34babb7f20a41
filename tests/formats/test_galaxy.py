"""Galaxy tools: one of our own, and real ones with their embedded tests, if they are at hand."""

import gzip
import shutil
from types import SimpleNamespace as Thing
from xml.etree import ElementTree

import pytest
from cards import install
from support import SHARED

from sennit.formats.galaxy.wrapper import Wrapper
from sennit.galaxy.rules import gpu_or_cpu

REAL = SHARED / "data/galaxy"
with_real_tools = pytest.mark.skipif(not REAL.exists(), reason="the real tools are not here")
TOOL = """
    <tool id="stamp" name="Stamp" version="1" profile="23.1">
      <requirements>
        <requirement type="compute" version="1">gpu</requirement>
        <resource type="cores_min">2</resource>
      </requirements>
      <command><![CDATA[
        sh '$__tool_directory__/stamp.sh' '$source' '$how.word' $loud '$note' > '$stamped'
        #if $__galaxy_gpu_enabled__ == "true"
          && echo "\\$CUDA_VISIBLE_DEVICES" >> '$stamped'
        #end if
        && echo \\$GALAXY_SLOTS \\$GALAXY_GPU_ENABLED > left
      ]]></command>
      <configfiles><configfile name="note">$count $source.ext</configfile></configfiles>
      <inputs>
        <param name="source" type="data" format="txt"/>
        <param argument="--count" type="integer" value="3" min="0"/>
        <param name="loud" type="boolean" truevalue="loud" falsevalue="quiet"/>
        <section name="how"><param name="word" type="text" value="plain"/></section>
      </inputs>
      <outputs>
        <data name="stamped" format="txt"/>
        <data name="slots" format="txt" from_work_dir="left"><filter>loud</filter></data>
      </outputs>
    </tool>
"""
FILES = ["--set", "input=it's $(a) b.txt", "--set", "output=out/x'y"]


@pytest.fixture
def stamp(project):
    install(project)
    project.write("tools/stamp.xml", TOOL)
    project.write("tools/stamp.sh", 'echo "$(cat "$1") $2 $3 $(cat "$4")"')
    project.write("it's $(a) b.txt", "text")
    return lambda *it, **options: project.sennit("run", "tools/stamp.xml", "-j", 2, *it, **options)


def test_a_tool_runs_on_oddly_named_files_and_reruns_only_for_a_change(project, stamp):
    stamp(*FILES, "--set", "how.word=1.50", "--set", "count=0")
    assert project.read("out/x'y") == "text 1.50 quiet 0 txt\n"
    assert "Nothing would run" in stamp("--dry-run").stdout
    project.edit("tools/stamp.sh", "$2", "$2!")
    stamp()
    assert "1.50!" in project.read("out/x'y")
    assert not list(project.dir.glob(".galaxy-*"))


def test_in_a_flow_it_gets_its_preferred_card_and_its_gpu_form(project, stamp):
    install(project, {}, {})
    project.write(
        "flow.py",
        """
        import sennit

        stamp = sennit.galaxy.tool("tools/stamp.xml")

        async def main(node):
            node.add("echo made > made", outputs="made")
            made = await node.add(stamp, {"source": "../made", "loud": True}, cwd="in")
            print(await node.read(made["stamped"]), await node.read(made["slots"]))
        """,
    )
    assert project.run("-j", 2).stdout.split() == "made plain loud 3 txt GPU-1 2 true".split()


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("cuont=1", "no input or output 'cuont' with these choices. Did you mean 'count'?"),
        ("count=-1", "count must be from 0 to inf"),
        ("loud=maybe", "loud must be true or false"),
        ("word=a';id;'", "how|word has the character"),
    ],
)
def test_a_wrong_input_is_refused_by_name_and_is_not_remembered(project, stamp, setting, message):
    assert message in stamp(*FILES, "--set", setting, expect=2).stderr
    stamp(*FILES)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("<outputs>", '<outputs><collection name="c"/>', "outputs/collection is not supported"),
        ('type="integer"', 'type="genomebuild"', "count is of the type genomebuild"),
        ("$loud", "$__user_email__", "__user_email__"),
        ("</tool>", "", "cannot be read as a tool"),
    ],
)
def test_an_unsupported_construct_is_refused_by_name(project, stamp, old, new, message):
    project.edit("tools/stamp.xml", old, new)
    said = stamp(*FILES, expect=2).stderr
    assert message in said
    assert "Traceback" not in said


@pytest.mark.parametrize(
    ("profile", "stdio", "script", "status"),
    [
        (' profile="23.1"', "", "echo Error: >&2", 0),
        (' profile="23.1"', "", "exit 3", 1),
        ("", "", "echo warning >&2", 1),
        ("", '<stdio><regex match="error:" source="stderr"/></stdio>', "echo Error: >&2", 1),
        ("", '<stdio><exit_code range="2:"/></stdio>', "exit 1", 0),
    ],
)
def test_failure_is_judged_by_the_tools_own_rules(project, stamp, profile, stdio, script, status):
    project.edit("tools/stamp.xml", ' profile="23.1">', f"{profile}>{stdio}")
    project.write("tools/stamp.sh", script)
    stamp(*FILES, expect=status)
    assert (project / "out/x'y").exists() == (not status)


def settings_of(holder, prefix=""):
    for tag in ("conditional", "repeat"):
        for number, part in enumerate(holder.findall(tag)):
            suffix = f"_{number}" * (tag == "repeat")
            yield from settings_of(part, f"{prefix}{part.get('name')}{suffix}|")
    for param in holder.findall("param"):
        yield from ("--set", f"{prefix}{param.get('name')}={param.get('value')}")


@with_real_tools
@pytest.mark.parametrize(
    ("file", "number"),
    [
        *[("text/head.xml", 0), ("text/tac.xml", 0), ("text/tac.xml", 1), ("racon/racon.xml", 1)],
        *(("text/sort.xml", number) for number in range(6)),
    ],
)
def test_embedded_tests_give_their_files_byte_for_byte(project, file, number):
    if "racon" in file and not shutil.which("racon"):
        pytest.skip("racon is not installed")
    shutil.copytree((REAL / file).parent / "test-data", project.dir, dirs_exist_ok=True)
    for packed in project.dir.glob("*.gz"):
        packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))
    test = ElementTree.parse(REAL / file).findall("tests/test")[number]
    output = test.find("output")
    project.sennit("run", REAL / file, *settings_of(test), "--set", f"{output.get('name')}=made")
    assert (project / "made").read_bytes() == (project / output.get("file")).read_bytes()


@with_real_tools
def test_gyans_tools_have_both_forms_their_card_and_their_container():
    files = {"reads": "r.fq", "overlaps": "o.paf", "corrected_reads": "c.fa"}
    command, options, _ = Wrapper(str(REAL / "gyan-racon/racon.xml")).task(files, "")
    assert "racon_gpu reads.fastq" in command
    assert "racon_cpu reads.fastq" in options["cpu_fallback"]
    assert (options["prefer_gpu"], options["container"]) == ("0", "docker://user/racon_dockerfile")
    bonito = Wrapper(str(REAL / "gyan-bonito/bonito_basecaller.xml"))
    _, options, outputs = bonito.task({"input_fast5": "a.fast5.tar"}, "")
    assert (options["prefer_gpu"], list(outputs)) == ("1", ["out_fasta"])


@pytest.mark.parametrize(
    ("cards", "gpus", "expected"),
    [
        ([], "any", "c"),
        ([], "remote", "g"),
        ([{"pid": 9}], "any", "g"),
        ([{"pid": 9}], "idle", "c"),
    ],
)
def test_the_job_rule_routes_by_requirement_and_cards(project, monkeypatch, cards, gpus, expected):
    """The tools are stand-ins for a Galaxy server's objects."""
    install(project, *cards)
    monkeypatch.setenv("PATH", project.env["PATH"])
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    gyan = Thing(requirements=[Thing(type="compute", name="gpu")])
    resource = Thing(resource_type="cuda_device_count_min", value_or_expression="1")
    tools = gyan, Thing(requirements=[], resource_requirements=[resource]), Thing(requirements=[])
    assert [gpu_or_cpu(it, "g", "c", gpus) for it in tools] == [expected, expected, "c"]
