"""Soma-workflow files: a way to write them, and the results of the real samples."""

import json
import shutil

from support import SHARED

SAMPLES = ["diamond", "groups", "paths", "resources", "links", "failure"]


def ref(id):
    return ["<tuple>", "<id>", id]


def sh(script, *arguments):
    return ["sh", "-c", script, "sh", *arguments]


def soma(jobs, **more):
    return json.dumps({"serialized_jobs": dict(enumerate(jobs)), **more})


def write_study(project, far):
    """Two jobs write side by side in one folder, from a file that has a companion."""
    for name, text in {"scan.img": "image", "scan.hdr": "header"}.items():
        project.write(far / name, text)
    both = 'touch "$2.begun"; until [ $(ls "${2%/*}"/*.begun | wc -l) = 2 ]; do sleep 0.02; done'
    jobs = [
        {
            "name": "convert",
            "command": sh(
                both + '; cat "$1" "${1%img}hdr" > "$2"', ref(10), ["<tuple>", ref(11), name]
            ),
            "referenced_input_files": [ref(10)],
            "referenced_output_files": [ref(11)],
        }
        for name in "ab"
    ]
    transfers = {
        10: {
            "client_path": f"{far}/scan.img",
            "client_paths": [f"{far}/scan.img", f"{far}/scan.hdr"],
        },
        11: {"client_path": f"{far}/results", "initial_status": "do not exist"},
    }
    project.write("study.json", soma(jobs, serialized_file_transfers=transfers))


def check_study(far):
    assert [(far / "results" / it).read_text() for it in "ab"] == ["imageheader"] * 2


def check_results(project, name, *options):
    shutil.copytree(
        SHARED / "data/soma", project.dir, dirs_exist_ok=True, copy_function=shutil.copyfile
    )
    for folder in (project.dir, project / "in", project / "in/atlas"):
        folder.chmod(0o755)
    project.write("sennit.toml", '[paths]\n"study/atlas-1" = "in/atlas"')
    command = ["run", f"{name}.json", "-j", "2", *options]
    project.sennit(*command, expect=int(name == "failure"))
    labels = f"{project.json('status')['dir']}/in/atlas/labels.txt"
    expected = {
        "diamond": {"result.txt": ["apple", "out", "err"]},
        "groups": {"result.txt": "s1 s1 s2 s2 s3 s3".split()},
        "paths": {
            "result.txt": "apple fig pear left right left right".split(),
            "args.txt": [f"['{labels}', 'plain']", f"--in={labels}", "plain.nii?format=txt"],
        },
        "resources": {"env.txt": ["demo job"], "threads.txt": ["demo workflow"]},
        "links": {"result.json": ['{"parameters": {"squares": [4, 9, 16], "picked": [16, 4]}}']},
        "failure": {"result.txt": ["ok"]},
    }[name]
    assert {file: project.read(file).splitlines() for file in expected} == expected
    if name == "failure":
        ended = {it["path"]: (it["state"], it["exit_code"]) for it in project.json("tasks")}
        assert ended["fails"] == ("failed", 3)
        assert ended["after failure"] == ended["end"] == ("blocked", None)
    else:
        assert "0 tasks ran" in project.sennit(*command).stderr
