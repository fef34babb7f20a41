"""Real workers, with a stand-in for `nvidia-smi`."""

import pytest
from cards import install, report
from support import SHARED, eventually

from sennit.system import cards

HOLD = (
    "echo $SENNIT_TASK=$CUDA_VISIBLE_DEVICES >> $WITNESS; "
    "until [ -e $GATES/$SENNIT_TASK -o -e $GATES/go ]; do sleep 0.02; done"
)
SHOW = "echo ${CUDA_VISIBLE_DEVICES-unset}/$SENNIT_GPU_ENABLED >> $WITNESS"
OTHERS = 2**22 + 1  # no process here has this id


def start(project, tasks, *arguments):
    lines = [f"    node.add({HOLD!r}, name={name!r}, {options})" for name, options in tasks.items()]
    project.write(file := f"{min(tasks)}.py", "\n".join(["async def main(node):", *lines]))
    return project.start("run", file, "-j", 8, *arguments)


def holding(project, count):
    eventually(lambda: len(project.witnessed()) >= count)
    return dict(it.split("=") for it in project.witnessed())


def one(project, options, expect=0, command=SHOW):
    project.write("flow.py", f"async def main(node): node.add({command!r}, name='t', {options})")
    return project.run(expect=expect)


def test_runs_that_start_together_get_different_cards_and_the_next_gets_the_freed_one(project):
    install(project, {}, {}, {}, {})
    engines = [start(project, dict.fromkeys(names, "gpus=1")) for names in ("abc", "xy")]
    first = holding(project, 4)
    assert sorted(first.values()) == [f"GPU-{n}" for n in range(4)]
    project.open_gate(freed := list(first)[2])
    assert list(holding(project, 5).values())[4] == first[freed]
    project.open_gate()
    assert [engine.wait() for engine in engines] == [0, 0]
    assert not list((project / "ledger").glob("GPU*"))


def test_a_card_that_another_process_is_on_is_awaited_while_other_work_goes_on(project):
    install(project, {"pid": OTHERS, "used": 300}, {"mode": "Prohibited"})
    engine = start(project, dict.fromkeys([f"g{n}" for n in range(40)], "gpus=1") | {"c": ""})
    assert holding(project, 1) == {"c": ""}
    eventually(lambda: len(project.read("bin/nvidia-smi.calls")) > 1)
    assert len(project.witnessed()) == 1
    assert "waits for 1 free GPU" in project.json("show", "g0")["why"]
    project.write("bin/new", project.read("bin/nvidia-smi.xml").replace(">C<", ">G<"))
    (project / "bin/new").rename(project / "bin/nvidia-smi.xml")
    project.open_gate()
    assert engine.wait() == 0
    assert set(holding(project, 41).values()) == {"", "GPU-0"}


@pytest.mark.parametrize(
    ("policy", "mode", "expected"),
    [
        ("", "Default", ["GPU-0", "GPU-1", "GPU-1"]),
        ("memory", "Default", ["GPU-0", "GPU-1", "GPU-1"]),
        ("memory", "Exclusive_Process", ["GPU-1"]),
        ("idle", "Default", ["GPU-1"]),
    ],
)
def test_cards_are_shared_by_memory_where_that_is_allowed(project, policy, mode, expected):
    install(project, {"pid": OTHERS, "used": 7000, "mode": mode}, {"mode": mode})
    project.write("sennit.toml", policy and f"[gpus]\npolicy = '{policy}'")
    engine = start(project, dict.fromkeys("abcd", "gpu_memory='7000M'"))
    holding(project, len(expected))
    eventually(lambda: len(project.read("bin/nvidia-smi.calls")) > 1)
    assert sorted(holding(project, 0).values()) == expected
    project.open_gate()
    assert engine.wait() == 0


@pytest.mark.parametrize(
    ("granted", "options", "expected"),
    [
        (None, "prefer_gpu=0", "GPU-2/true"),
        (None, "gpus='all'", "GPU-0,GPU-1,GPU-2/true"),
        (None, "gpu_memory='20G'", "GPU-1/true"),
        ("2, GPU-1", "gpus=2", "GPU-2,GPU-1/true"),
        ("1,-1,0", "gpus='all', prefer_gpu=2", "GPU-1/true"),
        ("", "cpu_fallback=True", "/false"),
        ("1", "gpus=0", "/false"),
        ("1", "", "1/false"),
        (None, "", "unset/false"),
    ],
)
def test_a_task_sees_only_its_own_cards_within_the_grant(project, granted, options, expected):
    install(project, {"minor": 2}, {"total": 40000}, {"minor": 0})
    project.env |= {} if granted is None else {"CUDA_VISIBLE_DEVICES": granted}
    one(project, options)
    assert project.witnessed() == [expected]
    assert (project / "bin/nvidia-smi.calls").exists() == (options not in ("", "gpus=0"))
    given = project.json("show", "t")["history"][0]["gpus"]
    assert given == (expected.removesuffix("/true").split(",") if "true" in expected else [])


@pytest.mark.parametrize(
    ("script", "options", "why"),
    [
        ("echo no driver; exit 9", "gpus=1", "nvidia-smi failed: no driver"),
        ("sleep 600", "gpus=1", "nvidia-smi did not answer"),
        ('cat "$0.xml"', "gpu_memory='1T'", "it needs 1 GPU with 1"),
        ('cat "$0.xml"', "gpu_wait='200ms'", "no card was free in"),
    ],
)
def test_the_cpu_form_runs_and_the_record_says_why(project, script, options, why):
    install(project, {"pid": OTHERS}, script=script)
    project.write("sennit.toml", "[gpus]\ntimeout = '1s'" if "sleep" in script else "")
    one(project, f"{options}, cpu_fallback={SHOW!r}", command="false")
    assert project.witnessed() == ["/false"]
    assert why in project.sennit("show", "t").stdout
    eventually(lambda: not project.processes())


def test_without_a_card_or_a_cpu_form_a_task_fails_with_the_cure(project):
    install(project)
    assert "no GPU to use. Give it a cpu_fallback" in one(project, "gpus=1", expect=1).stderr


def test_amds_cards_are_named_in_its_own_variables(project):
    install(project, script="exit 127")
    project.env["ROCR_VISIBLE_DEVICES"] = "3,5"
    one(
        project, "prefer_gpu=5", command="echo $ROCR_VISIBLE_DEVICES $HIP_VISIBLE_DEVICES >$WITNESS"
    )
    assert project.witnessed() == ["5", "0"]


def test_a_function_has_a_cpu_form_and_its_process_gives_the_card_back(project):
    install(project, {})
    project.write(
        "flow.py",
        """
        import os, sennit

        def on_gpu(x): return sennit.current().gpus, os.getpid()
        def on_cpu(x, *, scale): return x * scale

        async def main(node, *, scale: int = 2):
            a, b = [await node.add(on_gpu, x, gpus=1) for x in (1, 2)]
            print(a[0], a[1] != b[1])
            print(await node.add(on_gpu, node.add(abs, -3), name="t", gpus=2, cpu_fallback=on_cpu))
        """,
    )
    assert project.run().stdout == "('GPU-0',) True\n6\n"
    project.edit("flow.py", "gpus=2", "gpus=3")
    assert "Nothing would run" in project.run("--dry-run").stdout
    project.edit("flow.py", "x * scale", "x + scale")
    assert "t: its CPU form changed" in project.run("--dry-run").stdout
    assert project.run().stdout.endswith("\n5\n")


def test_an_edit_to_the_script_of_a_cpu_form_reruns_its_task(project):
    install(project)
    for word in ("old", "new"):
        project.write("cpu.sh", f"#!/bin/sh\necho {word} >> $WITNESS")
        one(project, "cpu_fallback='./cpu.sh'")
        assert project.ran() == [word]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("gpus=-1", 'a number of cards, or "all"'),
        ("gpu_wait=5", "Add cpu_fallback"),
        ("cpu_fallback=print", "must be True, or another command"),
    ],
)
def test_bad_options_are_refused(project, options, message):
    assert message in one(project, options, expect=2).stderr


@pytest.mark.skipif(not (SHARED / "data").exists(), reason="the recorded reports are not here")
def test_recorded_reports_give_the_cards_and_say_which_are_busy():
    found = {
        file.stem: "".join("-B"[bool(it.processes)] for it in cards.parse(file.read_bytes()))
        for file in (SHARED / "data/nvidia-smi").glob("*.xml")
    }
    assert found == {
        **dict.fromkeys(["gt730-minimal", "gtx1070ti-trimmed", "rtx3080-no-minor"], "-"),
        **dict.fromkeys(["rtx3080-busy", "rtx4000-ada", "t4"], "B"),
        "a100-mig": "----",
        "gtx1070-x2": "BB",
        "k80-x4": "BB--",
    }


def test_mig_slices_are_cards_under_their_own_uuids(project):
    slices = "".join(
        f"<mig_device><index>{n}</index><gpu_instance_id>{n + 3}</gpu_instance_id></mig_device>"
        for n in range(2)
    )
    listing = r"GPU 0: A100 (UUID: GPU-0)\n  MIG 1g Device  0: (UUID: MIG-a)"
    listing += r"\n  MIG 1g Device  1: (UUID: MIG-b)"
    install(project, {}, script=f'[ $1 = -L ] && printf "{listing}" || cat "$0.xml"')
    mig = f"<mig_mode><current_mig>Enabled</current_mig></mig_mode>{slices}</gpu>"
    project.edit("bin/nvidia-smi.xml", "</gpu>", mig)
    engine = start(project, dict.fromkeys("ab", "gpus=1"))
    assert sorted(holding(project, 2).values()) == ["MIG-a", "MIG-b"]
    project.open_gate()
    assert engine.wait() == 0
    assert "needs 2 GPUs, and there are 0" in one(project, "gpus=2", expect=1).stderr


LEAVING_A_TRACE = """
    import os, pathlib

    def use_the_card(report):
        pathlib.Path("bin/nvidia-smi.xml").write_text(report.replace("777", str(os.getpid())))

    async def main(node):
        {}
        await node.add({!r}, cpu_fallback=True, gpu_wait=20)
"""


@pytest.mark.parametrize("user", ["use_the_card({!r})", "await node.add(use_the_card, {!r})"])
def test_neither_the_engine_nor_an_idle_runner_keeps_a_card_from_a_task(project, user):
    install(project, {})
    line = user.format(report({"pid": 777, "used": 500}))
    project.write("flow.py", LEAVING_A_TRACE.format(line, SHOW))
    project.run()
    assert project.witnessed() == ["GPU-0/true"]


def test_libraries_that_would_take_a_whole_card_are_held_back_only_where_it_is_shared(project):
    install(project, {})
    command = "echo ${XLA_PYTHON_CLIENT_PREALLOCATE-}/${TF_FORCE_GPU_ALLOW_GROWTH-} >> $WITNESS"
    own = "gpu_memory='1G', env={'TF_FORCE_GPU_ALLOW_GROWTH': 'no'}"
    for number, options in enumerate(["gpus=1", "gpu_memory='1G'", own]):
        one(project, options, command=f"{command} # {number}")
    assert project.witnessed() == ["/", "false/true", "false/no"]
