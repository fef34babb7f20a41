"""A clean sample of each kind of file that users write, and what Sennit makes of one."""

import json
import re
from unittest import mock

from somas import ref

import sennit
from sennit.agent import wire
from sennit.flow.builder import Builder
from sennit.formats import settings, text
from sennit.model.options import parse_options
from sennit.requests import offering

_GRAPH = [
    {"name": "numbers", "command": "seq 10", "stdout": "numéros.txt", "memory": "4G", "cpus": 1},
    {
        "name": "count",
        "command": ["wc", "-l"],
        "after": ["numbers"],
        "time": ["30m", "01:00:00"],
        "env": {"LEVEL": 2},
        "scan": {"pattern": "bad (?P<what>.+)", "verdict": "retry", "retries": 2},
        "native": "--qos=long",
    },
]
_SOMA = {
    "serialized_jobs": {
        1: {"name": "début", "command": ["touch", ref(7)], "referenced_output_files": [ref(7)]},
        2: {
            "command": ["cat", ["<join>", "--in=", ref(8)], "%(n)s"],
            "env": {"A": "b"},
            "param_dict": {"n": 1},
            "parallel_job_info": {"nodes_number": 1, "cpu_per_node": 1},
        },
        3: {"class": "soma_workflow.MapJob", "param_dict": {"inputs": [4, 5]}},
    },
    "serialized_groups": {5: {"name": "group", "elements": [1, 2]}},
    "serialized_temporary_paths": {7: {"suffix": ".txt"}},
    "serialized_option_paths": {8: {"parent_path": ref(7), "uri": "?x"}},
    "dependencies": [[1, 2]],
    "param_links": {2: {"n": [[3, "output_1", ["<tuple>", "sequence_sum", 1]]]}},
}
SAMPLES = {
    "jobs.txt": "# Compress\ngzip -k données.fastq\nsort big.tsv \\\n  | uniq -c > counts.tsv\n",
    "graph.json": json.dumps({"tasks": _GRAPH}, indent=1, ensure_ascii=False) + "\n",
    "soma.json": json.dumps(_SOMA, indent=1, ensure_ascii=False) + "\n",
    "job.xml": """\
<?xml version="1.0" encoding="utf-8"?>
<!DOCTYPE job [<!ENTITY tag "été">]>
<job name="study" maxEvents="45" simulateSubmission="false">
  <!-- One job for each share -->
  <command>
    root -b -q 'fit.C("&tag;")' \\
      &gt; $JOBID.txt
    <![CDATA[ echo done > log ]]>
  </command>
  <input URL="filelist:files.list"/>
  <input URL="catalog:lab?production=P04||P05,day[]80-91" nFiles="all"/>
  <stdout URL="file:log/$JOBINDEX.out"/>
  <output fromScratch="*.txt" toURL="file:out/"/>
  <ResourceUsage><Memory><MinMemory>500</MinMemory></Memory></ResourceUsage>
</job>
""",
    "files.list": "/data/première.root 30\n# lost\n/data/b.root 20\nfile://n1/data/c.root 20\n",
    "files.csv": """\
path,node,production,day,events
/disk/dernière.root,n1,P04,86,30
/disk/e.root,n1,P05,91,1200
/disk/f.root,n2,P04,100,10
/disk/g.root,n2,P04,80,20
""",
    "tool.xml": """\
<?xml version="1.0" encoding="utf-8"?>
<tool id="head" name="Head" version="1" profile="23.1">
  <requirements><resource type="cores_min">1</resource></requirements>
  <command><![CDATA[
    #if $how.loud
      echo résumé &&
    #end if
    head -n $count $order '$word' > '$first'
  ]]></command>
  <inputs>
    <param name="count" type="integer" value="3" min="0"/>
    <param name="order" type="select"><option value="-q" selected="true">Quiet</option></param>
    <param name="word" type="text" value="a"><validator type="regex">[a-z]+</validator></param>
    <conditional name="how"><param name="loud" type="boolean" checked="true"/></conditional>
    <repeat name="more" min="1"><param name="rate" type="float" value="0.5"/></repeat>
  </inputs>
  <outputs><data name="first" format="txt"/></outputs>
</tool>
""",
    "flow.py": """\
async def main(node, *, title: str = "", folds: int = 5, rates: list[float] = []):
    # The study
    node.add(f"echo été {title} {folds} {rates}", memory="4G", time="30m")
""",
    "params.toml": 'title = "Été"\nfolds = 10\nrates = [0.5, 1.5]\n',
    "params.json": '{\n "title": "Été",\n "folds": 10,\n "rates": [0.5, 1.5]\n}\n',
    "sennit.toml": """\
ask_above = "90m"

[sites.cluster]
scheduler = "slurm"
account = "équipe"
max_queued = 100
pilot = { cpus = 64, time = "01:30:00", memory = "4G" }

[hosts.hpc]
ssh = "me@login"

[catalogs]
lab = "files.csv"

[[scan]]
pattern = "violation"
verdict = "retry"
""",
    "portal.toml": 'title = "Été"\n\n[workflows.fit]\nfile = "flow.py"\nseeds = 1000\n',
    "key": "c2FtcGxlIGtleSBmb3IgdGhlIHRlc3RzLCBub3QgYSBzZWNyZXQ=\n",
}


def lay_out(folder):
    for name, content in SAMPLES.items():
        (folder / name).write_text(content, encoding="utf-8")


def reading(folder, name):
    """What the sample of that name means, in a folder that has all of them."""
    file = str(folder / name)
    if name == "key":
        return wire.read_key(file)
    if name == "portal.toml":
        return offering.read(str(folder))
    if name == "sennit.toml":
        it = settings.Settings(file, str(folder))
        found = [it.ask_above, it.sites, it.hosts, it.catalogs, it.scan, it.gpus, it.notify]
        return re.sub(r"sennit\.toml:\d+", "", repr([*found, it.paths()]))
    if name.startswith("params"):
        return _tasks(folder / "flow.py", params=text.read_table(file))
    return _tasks(folder / ("job.xml" if name.startswith("files") else name))


def _tasks(file, **options):
    """The commands and options of a dry run, for a site on which any size fits."""
    with mock.patch.object(Builder, "add", autospec=True, side_effect=Builder.add) as add:
        planned = sennit.plan(file, dir=file.parent, site="cluster", **options)
    calls = [it.args for it in add.call_args_list if not callable(it.args[2])]
    commands = [(what, sorted(parse_options(given).items())) for _, _, what, *_, given in calls]
    return re.sub("[0-9A-F]{32}", "REQUEST", repr([[it.path for it in planned], commands]))
