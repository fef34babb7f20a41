import os
import re
import shutil
import subprocess

import pytest
from support import SHARED

import sennit

needs_tcsh = pytest.mark.skipif(not shutil.which("tcsh"), reason="job descriptions need tcsh")


def describe(project, attributes="", command="true", more="", prologue=""):
    project.write(
        "job.xml", f"{prologue}<job {attributes}>\n<command>{command}</command>{more}</job>"
    )


def submit(project, *arguments, **options):
    return project.sennit("run", "job.xml", *arguments, **options)


def lists(project):
    """Each job's file list, from a description that is only planned."""
    sennit.run(project / "job.xml", dir=project.dir)
    found = {
        int(re.search(r"_(\d+)\.", it.name)[1]): it
        for it in project.dir.glob(".sennit/job/sums/*/*_*.list")
    }
    return [it.read_text().splitlines() for _, it in sorted(found.items())]


@needs_tcsh
def test_a_description_runs_with_csh_variables_a_sandbox_and_outputs(project):
    for name in ("a.MuDst.root", "b c!'.MuDst.root", "d.MuDst.root"):
        project.write(f"data/{name}", f"{name}\n")
    project.write("macros/run.C", "macro\n")
    project.write("lib/x.so", "library\n")
    project.write("answers", "yes\n")
    command = """
        setenv PLACE "$SUBMITTINGDIRECTORY/out &tag;"
        <!-- a comment --> @ n = 0
        while ( $n &lt; $INPUTFILECOUNT )
            eval 'set file = "$INPUTFILE'$n'"'
            cat "$file" run.C lib/x.so &gt;&gt; $JOBINDEX.root
            @ n++
        end
        <![CDATA[ mkdir plots$JOBINDEX && cat > plots$JOBINDEX/p <<+++
&tag;
+++
        ]]>
        set all = `wc -l &lt; $FILELIST_ALL`
        echo "$SUMS_name $SUMS_nProcesses $SUBMITATTEMPT $EVENTS_STOP $FILEBASENAME" $all $&lt;
        if ( "$cwd" != "$SCRATCH" || $JOBID != ${REQUESTID}_$JOBINDEX ) exit 9
        echo $SUBMITTINGNODE $SUBMIT_TIME $SUMS_USER &gt;&amp; /dev/null
        cd /
        exit 0
    """
    more = """
        <input URL="file:./data/*.root"/> <stdin URL="file:answers"/>
        <stdout URL="file:./log/$JOBID_$FILEBASENAME.out"/> <stderr discard="true"/>
        <output fromScratch="*" toURL="$PLACE/"/>
        <output fromScratch="none*" toURL="file:/nowhere/"/>
        <SandBox><Package><File>file:macros/*.C</File></Package></SandBox>
        <sandBox installer="ZIP"><package><file>file:./lib/</file></package></sandBox>
        <Generator><Location>./made</Location></Generator>
    """
    describe(project, 'name="a b/c" maxFilesPerProcess = "2"', command, more)
    submit(project, "--set", "tag=R&D <1>")
    out = project / "out R&D <1>"
    assert sorted(os.listdir(out)) == ["0.root", "1.root", "plots0", "plots1"]
    assert (out / "0.root").read_text().split("\nmacro\nlibrary\n") == [
        "a.MuDst.root",
        "b c!'.MuDst.root",
        "",
    ]
    assert (out / "plots1/p").read_text() == "R&D <1>\n"
    logs = sorted((project / "log").iterdir())
    assert [re.sub("^[0-9A-F]{32}", "ID", it.name) for it in logs] == [
        "ID_0_no_name.out",
        "ID_1_d.out",
    ]
    assert logs[1].read_text() == "a b/c 2 1 -1 d 3 yes\n"
    assert len(list(project.dir.glob("made/sched*_?.*.csh"))) == 2
    assert len(project.json("catalog")) == 4

    def planned():
        return {it["path"]: it["reason"] for it in project.json("run", "job.xml", "--dry-run")}

    assert planned() == {}
    project.write("data/0.MuDst.root", "new")
    project.write("data/d.MuDst.root", "changed")
    (out / "0.root").unlink()
    assert sorted(planned()) == ["job_0", "job_1", "job_2"]
    assert "input files changed" in planned()["job_1"]
    submit(project)
    assert [(out / f"{it}.root").read_text()[:3] for it in range(3)] == ["a.M", "cha", "new"]
    project.write("macros/run.C", "edited")
    assert len(planned()) == 3


@needs_tcsh
def test_a_failing_command_fails_its_job_and_no_job_overwrites_anothers_output(project):
    command = """
        echo $JOBINDEX > same.root
        if ($JOBINDEX == 2) exit 4
        if ($JOBINDEX == 3) then
            echo $undefined
        endif
        test $JOBINDEX != 4
    """
    describe(
        project, 'nProcesses="5"', command, '<output fromScratch="*.root" toURL="file:./out/"/>'
    )
    assert "another file has that name" in submit(project, "-j", "1", expect=1).stderr
    ended = [(it["cause"], it["exit_code"]) for it in project.json("tasks")]
    assert ended == [(None, 0), ("transfer", 0), ("exit", 4), ("exit", 1), ("exit", 1)]
    assert project.read("out/same.root") == "0\n"


@needs_tcsh
def test_a_simulated_submission_can_be_sent_in_parts_without_its_files(project):
    project.write("files.list", "a\nb\nc\n")
    command = "echo $INPUTFILE0:t $JOBID >> $WITNESS; test -e $GATES/go"
    more = '<input URL="filelist:files.list"/>'
    describe(project, 'simulateSubmission="true" maxFilesPerProcess="1"', command, more)
    assert "3 jobs not yet sent" in submit(project).stderr
    assert set(project.states().values()) == {"waiting"}
    for name in ("job.xml", "files.list"):
        (project / name).unlink()
    project.sennit("resume", "job_1", expect=1)
    first = project.ran()
    project.open_gate()
    project.sennit("retry")
    assert project.ran() == first
    assert "b" in first
    project.sennit("resume")
    assert project.ran()[2:] == ["a", "c"]


@needs_tcsh
def test_inputs_are_copied_locally_on_request(project):
    for name in ("x/a b.dat", "y/a b.dat"):
        project.write(name, name)
    command = 'cat "$INPUTFILE0" "$INPUTFILE1"; grep -c $SCRATCH/INPUTFILES $FILELIST'
    more = '<input URL="file:?/*.dat"/><output fromScratch="*" toURL="out/"/>'
    describe(project, 'copyInputLocally="true" minStorageSpace="1"', command, more)
    submit(project)
    assert project.sennit("logs", "job_0").stdout == "x/a b.daty/a b.dat2\n"
    assert not (project / "out").exists()
    describe(project, 'minStorageSpace="2000000000" nProcesses="2"')
    assert "has less than" in submit(project, "--name", "big", expect=1).stderr


def test_a_missing_tcsh_is_named(project):
    describe(project)
    assert (
        "Install tcsh" in submit(project, env=project.env | {"PATH": "/nowhere"}, expect=2).stderr
    )


CATALOGUE = """\
    Path;filename;node;storage;production;daynumber;events;lfn
    /hpss/d;f1.root;;HPSS;P04id;86;10;one
    /disk/d;f1.root;n1;local;P04id;86;10;one
    /disk/d;f2.root;n2;local;p04ie;100;20;two

    /disk/d;f3_zerobias.root;n1;local;P04id;9;30;three
    /disk/d;f4.root;n1;local;P05;91;40;four
"""


@pytest.mark.parametrize(
    ("attributes", "url", "expected"),
    [
        (
            "",
            'catalog:bnl?production=P04id||P04ie,filename!~ZEROBIAS" preferStorage="local',
            [[1], [2]],
        ),
        ("", "catalog:bnl?storage!=hpss,daynumber[]86-91", [[1, 4]]),
        ('inputOrder="daynumber" maxFilesPerProcess="1"', "catalog:bnl?node=n1", [[3], [1], [4]]),
        ('splitBy="production"', "catalog:bnl?node=n1", [[1, 3], [4]]),
        ('maxEvents="45"', "catalog:bnl?node=n1,events>=10", [[1, 3], [4]]),
        ("", 'catalog:bnl?storage=local" nFiles="2', [[1], [2]]),
        ("", "lfn:two", [[2]]),
        (
            'minFilesPerProcess="2" maxFilesPerProcess="2" fileListSyntax="xrootd"',
            "catalog:bnl?storage=local",
            [[1, 3], [2, 4]],
        ),
    ],
)
def test_catalogue_queries_and_grouping_by_node(project, attributes, url, expected):
    project.write("sennit.toml", '[catalogs]\nbnl = "files.csv"')
    project.write("files.csv", CATALOGUE)
    describe(project, f'simulateSubmission="true" {attributes}', more=f'<input URL="{url}"/>')
    found = lists(project)
    assert [
        sorted(int(re.search(r"/disk/d/f(\d)", it)[1]) for it in job) for job in found
    ] == expected
    if "xrootd" in attributes:
        assert found[0][0] == "root://n1//disk/d/f1.root 10"


def test_a_catalogue_may_be_a_plug_in(project, monkeypatch):
    project.write(
        "plug/mine-1.dist-info/entry_points.txt", "[sennit.catalogs]\nmine = my_catalogue:ask"
    )
    project.write("plug/mine-1.dist-info/METADATA", "Name: mine")
    project.write(
        "plug/my_catalogue.py",
        "def ask(site, asked): return [{'path': f'/{site}/{asked[0].values[1]}'}]",
    )
    monkeypatch.syspath_prepend(project / "plug")
    project.write("sennit.toml", '[catalogs]\ndefault = "plugin:mine"')
    describe(project, 'simulateSubmission="true"', more='<input URL="catalog:here?a=b||c"/>')
    assert lists(project) == [["/here/c"]]


def test_a_list_as_people_save_it(project):
    (project / "a.list").write_bytes(
        b'\xef\xbb\xbf/a 1\r\n\r\n# old\r\n  "/b c"\t20 \r\nfile:/a\r\n/d\r\n/e'
    )
    more = '<input URL="filelist:./a.list" nFiles="4"/>'
    describe(project, 'simulateSubmission="TRUE" nProcesses="2"', more=more)
    assert lists(project) == [["/a", "/b c"], ["/d"]]


BOMB = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (
            {"prologue": '<!DOCTYPE n [<!ENTITY s SYSTEM "secret.txt">]>', "command": "&s;"},
            "refuses external",
        ),
        ({"prologue": '<!DOCTYPE n SYSTEM "secret.txt">'}, "refuses external"),
        ({"prologue": '<!DOCTYPE n [<!ENTITY % p "x">]>'}, "refuses external"),
        (
            {"prologue": f'<!DOCTYPE n [<!ENTITY e0 "ha">{BOMB}]>', "command": "&e12;"},
            "past the limit",
        ),
        ({"prologue": '<!DOCTYPE n [<!ENTITY a "&a;">]>', "command": "&a;"}, "hold each other"),
        ({"command": "&b; &a; <!-- &c; -->"}, "Add --set a=VALUE --set b=VALUE$"),
        ({"command": "a && b"}, r"job.xml:2: .* Write & as &amp;"),
        ({"command": ""}, "needs one <command>"),
        ({"attributes": 'maxFilesPerProcess="ten"'}, "job.xml:1: maxFilesPerProcess must be"),
        ({"attributes": 'simulateSumission="true"'}, "would send every job"),
        ({"attributes": 'nProcesses="99999999999"'}, "past the limit"),
        ({"more": '<imput URL="file:a"/>'}, "Did you mean 'input'"),
        ({"more": '<input URL="file:*.none"/>'}, "no file matches"),
        ({"more": '<input URL="filelist:none"/>'}, "job.xml:2: Cannot read"),
        ({"more": '<input URL="catalog:x?a=1"/>'}, r"\[catalogs\]"),
        ({"attributes": 'maxEvents="5"', "more": '<input URL="file:a"/>'}, "needs event counts"),
        ({"more": '<stdout URL="file:$NOT_SET"/>'}, "not set before"),
    ],
)
def test_a_bad_description_is_refused(project, given, words):
    describe(project, **given)
    with pytest.raises(sennit.UsageError, match=words):
        sennit.plan(project / "job.xml", dir=project.dir)


JOBS = {
    "bfc-nprocesses": 2,
    "eemc-one-process": 1,
    "fmssim-nprocesses": 11000,
    "centrality-catalog": 50,
    "mudst-example": 2,
    "pptree-doctype": 100,
    "pythia-production": 1000,
    "fwd-filelist": 1,
    "jetfinder-many-inputs": 34,
    "pico-misspelt": 5,
    "dipi0-splitby": 1000,
    "jetpico-maxevents": 200,  # with 3,000 events in each file
    "walgo-template": 100,
    "embed-template": 1000,
    "jets-resources": 250,
    "hfmaker-minmax": 3,
}


@pytest.mark.skipif(not SHARED.exists(), reason="the samples are not part of the project")
@pytest.mark.parametrize("name", JOBS)
def test_real_descriptions_are_planned_and_never_run(project, monkeypatch, name):
    """Their site's disks are stood in for: any list or wildcard has a thousand files in all."""
    text = (SHARED / f"data/sums/{name}.xml").read_text()
    paths = [f"/data/st_fms_{it}.root" for it in range(1000)]
    project.write("files.list", "\n".join(paths))
    monkeypatch.setattr(
        "glob.glob", lambda it, root_dir: paths if "*" in it and it[0] == "/" else []
    )
    monkeypatch.setattr(subprocess, "Popen", None)
    fields = {
        "collision": "RuRu200" if "Ru200" in text else "auau200",
        "production": re.search(r'production=(P\w+)|PROD "(\w+)|$', text).expand(r"\1\2"),
        "filetype": "daq_reco_picoDst" if "centrality" in name else "DAQ_reco_MuDst",
        "trgsetupname": re.search(r'trgsetupname=(\w+)|TRGSETUP "(\w+)|$', text).expand(r"\1\2"),
        "daynumber": "103" if "DAYNR" in text else "90",
        **dict.fromkeys(["stream", "sname2"], "st_physics"),
        **dict.fromkeys(["available", "sanity", "tpc", "emc", "runnumber"], "1"),
        "storage": "local",
        "events": "3000",
    }
    rows = (",".join([path, *fields.values()]) for path in paths)
    project.write("files.csv", "\n".join([",".join(["path", *fields]), *rows]))
    project.write("sennit.toml", '[catalogs]\n"star.bnl.gov" = "files.csv"')
    project.write("job.xml", re.sub(r'filelist:[^"]*', "filelist:files.list", text))
    entities = set(re.findall(r"&(\w+);", text)) - {"lt", "gt", "amp"}
    params = {} if "<!ENTITY" in text else dict.fromkeys(entities, "/x")

    def plan():
        return sennit.plan(project / "job.xml", dir=project.dir, params=params, site="slurm")

    if name == "dipi0-splitby":
        with pytest.raises(sennit.UsageError, match=r"job\.xml:1: "):
            plan()
        project.write("job.xml", text[1:])
    before = sorted(os.listdir(project.dir))
    assert len(plan()) == JOBS[name]
    assert sorted(os.listdir(project.dir)) == before
