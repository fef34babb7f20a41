import json
import pickle

import pytest
from somas import SAMPLES, check_results, check_study, ref, sh, soma, write_study
from support import SHARED

from sennit.formats.soma.computed import CLASSES, FUNCTIONS

BARRIER = {"class": "soma_workflow.client_types.BarrierJob", "name": "wall"}


@pytest.mark.skipif(not SHARED.exists(), reason="the samples are not part of the project")
@pytest.mark.parametrize("name", SAMPLES)
def test_the_samples_give_the_results_of_soma_workflow(project, name):
    check_results(project, name)


def test_jobs_write_side_by_side_in_a_folder_that_is_made_for_them(project):
    write_study(project, project / "../far")
    project.sennit("run", "study.json", "-j", "2")
    check_study(project / "../far")


def test_groups_name_the_tasks_and_old_barriers_order_them(project):
    jobs = [
        {"name": "a/b", "command": sh(f"echo {it} >> $WITNESS")}
        for it in ("last", "first", "first")
    ]
    groups = {7: {"name": "outer", "elements": [8, 0]}, 8: {"name": "inner", "elements": [1, 2]}}
    order = [[1, 5], ["<tuple>", 2, 5], ["soma-workflow-tuple", 5, 0]]
    text = soma(
        jobs,
        serialized_groups=groups,
        serialized_barriers={5: {"name": "wall"}},
        dependencies=order,
    )
    project.write("old.workflow", text)
    project.sennit("run", "old.workflow")
    assert project.witnessed() == ["first", "first", "last"]
    assert sorted(project.states()) == ["outer/a_b", "outer/inner/a_b", "outer/inner/a_b~2"]


def test_a_changed_output_parameter_reruns_what_is_linked_to_it(project):
    def write(number):
        said = f'echo \'{{"n": {number}, "pair": ["<tuple>", 1, 2]}}\' > $SOMAWF_OUTPUT_PARAMS'
        jobs = [
            {"name": "source", "command": sh(said), "has_outputs": True},
            BARRIER,
            {
                "name": "user",
                "command": sh(
                    'echo "$@" > said; cp $SOMAWF_INPUT_PARAMS given', "%(n)d-%(m)s", "%(other)s"
                ),
                "param_dict": {"m": "kept", "path": ref(9)},
                "use_input_params_file": True,
                "configuration": {"tool": 1},
            },
        ]
        links = {
            1: {it: [[0, it]] for it in ("n", "pair")},
            2: {it: [[1, it]] for it in ("n", "pair", "m")},
        }
        option = {9: {"parent_path": ref(8), "uri": "?a=1", "pattern": "-i=%s"}}
        shared = {8: {"relative_path": "x.nii", "namespace": "n", "uuid": "u"}}
        more = {"serialized_option_paths": option, "serialized_shared_res_paths": shared}
        project.write("flow.json", soma(jobs, param_links=links, **more))

    write(1)
    assert "There is no 'n/u'" in project.sennit("run", "flow.json", expect=2).stderr
    project.write("sennit.toml", '[paths]\n"n/u" = "/data"')
    project.sennit("run", "flow.json")
    assert project.read("said") == "1-kept %(other)s\n"
    assert json.loads(project.read("given")) == {
        "parameters": {
            "m": "kept",
            "path": "-i=/data/x.nii?a=1",
            "n": 1,
            "pair": ["<tuple>", 1, 2],
        },
        "configuration_dict": {"tool": 1},
    }
    write(2)
    project.sennit("run", "flow.json")
    assert project.read("said") == "2-kept %(other)s\n"


def test_priorities_and_cores_are_honoured(project):
    jobs = [
        {"command": sh(f"echo {it}:$SENNIT_CPUS >> $WITNESS"), "priority": it} for it in (1, 9, 5)
    ]
    for job in jobs:
        job["parallel_job_info"] = {"config_name": "MPI", "nodes_number": 2, "cpu_per_node": 3}
    project.write("flow.json", soma(jobs))
    project.sennit("run", "flow.json", "-j", "6")
    assert project.witnessed() == ["9:6", "5:6", "1:6"]


@pytest.mark.parametrize(
    ("kind", "given", "expected"),
    [
        ("LeaveOneOutJob", {"inputs": [1, 2, 3], "index": 1}, {"train": [1, 3], "test": 2}),
        (
            "CrossValidationFoldJob",
            {"inputs": [0, 1, 2, 3, 4], "fold": 1, "nfolds": 2},
            {"train": [0, 1, 2], "test": [3, 4]},
        ),
        ("ListCatJob", {"inputs": [[1], [], [2, 3]]}, {"outputs": [1, 2, 3]}),
        ("StrCatJob", {"input_names": ["a", "b"], "a": ["x", "y"], "b": "z"}, {"output": "xyz"}),
        ("MapJob", {"inputs": [7], "more": 1}, {"output_0": 7, "lengths": [1], "more": 1}),
        ("ReduceJob", {"input_0": 7, "lengths": [1]}, {"input_0": 7, "outputs": [7]}),
    ],
)
def test_computed_jobs(kind, given, expected):
    assert CLASSES[kind](given) == expected


@pytest.mark.parametrize(
    ("name", "before", "value", "arguments", "expected"),
    [
        ("sequence_to_list", ["a"], "c", [2], ["a", None, "c"]),
        ("list_to_sequence", None, [4, 5], [1], 5),
        ("append_to_list", [1], 2, [], [1, 2]),
        ("list_all_but_one", None, [1, 2, 3], [0], [2, 3]),
        ("list_cat", [1], [2, 3], [0], [1, 2, 3]),
        ("list_cv_train_fold", None, [0, 1, 2, 3, 4], [0, 2], [3, 4]),
        ("list_cv_test_fold", None, [0, 1, 2, 3, 4], [0, 2], [0, 1, 2]),
        ("sequence_min", 5, 3, [1], 4),
        ("sequence_max", None, 3, [1], 4),
        ("sequence_sum", None, 3, [10], 13),
    ],
)
def test_link_functions(name, before, value, arguments, expected):
    assert FUNCTIONS[name](before, value, *arguments) == expected


TRUE = {"name": "t", "command": ["true"]}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (soma([{**TRUE, "class": "planted.Job"}]), "has no class 'planted.Job'"),
        (soma([TRUE, TRUE], param_links={1: {"x": [[0, "y", "planted.run"]]}}), "no link function"),
        (soma([TRUE], env_builder_code="import planted"), "runs no Python"),
        (soma([TRUE, TRUE], dependencies=[[0, 1], [1, 0]]), "form a cycle"),
        (soma([TRUE], dependencies=[[0, 4]]), "names 4, which is no job"),
        (soma([{"name": "t", "command": ["cat", ref(4)]}]), "job 't': it names the path 4"),
        (soma([{"name": "t"}]), "has no command"),
        (soma([{**TRUE, "priority": "high"}]), "priority"),
        (
            soma([{"class": "LeaveOneOutJob", "param_dict": {"inputs": [], "index": 3}}]),
            "do not suit",
        ),
        (soma([TRUE], serialized_groups={1: {"elements": [0, 1]}}), "hold each other"),
        (
            soma([{"command": [ref(1)]}], serialized_option_paths={1: {"parent_path": ref(1)}}),
            "hold each other",
        ),
        (b"cplanted\nrun\n(tR.", "not valid JSON"),
        (pickle.dumps({"jobs": []}), "not UTF-8"),
    ],
)
def test_a_bad_file_is_refused_and_nothing_that_it_names_is_run(project, text, words):
    project.write("planted.py", "open('imported', 'w')")
    (project / "flow.json").write_bytes(text if isinstance(text, bytes) else text.encode())
    env = project.env | {"PYTHONPATH": str(project.dir)}
    assert words in project.sennit("run", "flow.json", expect=2, env=env).stderr
    assert not (project / "imported").exists()


def test_a_name_that_is_padded_without_end_is_refused():
    with pytest.raises(ValueError, match="limit of 999"):
        CLASSES["MapJob"]({"inputs": [7], "output_names": ["x%99999999999d"]})
