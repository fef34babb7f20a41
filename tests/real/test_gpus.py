"""The two fake GPUs of the real Slurm. One test has them to itself."""

from support import eventually

WHERE = "echo $SENNIT_TASK:$SLURM_JOB_PARTITION:$CUDA_VISIBLE_DEVICES >> $WITNESS"
HOLD = f"{WHERE}; until [ -e $GATES/go ]; do sleep 0.1; done"


def start(project, name, site, *adds):
    project.write(f"{name}/sennit.toml", f"[sites.slurm]\npoll = 0.3\n{site}")
    project.write(f"{name}/flow.py", "\n    ".join(["async def main(node):", *adds]))
    return project.start("run", f"{name}/flow.py", "--dir", name, "--site", "slurm")


def test_jobs_and_pilots_get_the_schedulers_cards_and_a_cpu_form_does_without(project):
    optional = f"node.add('false', name='cpu', cpu_fallback={WHERE!r}, gpu_wait='2s')"
    assert start(project, "plain", "", optional).wait() == 0
    assert project.ran() == ["cpu:main:"]

    held = [f"node.add({HOLD!r}, name='{name}', gpus=1)" for name in "abc"]
    for name, site in {
        "jobs": 'gpu_queue = "gpu"',
        "pilot": 'gpu_queue = "gpu"\npilot = { cpus = 3, gpus = 2, time = "5m" }',
    }.items():
        (project.gates / "go").unlink(missing_ok=True)
        before = len(project.witnessed())
        engine = start(project, name, site, *held)
        eventually(lambda before=before: len(project.witnessed()) == before + 2)
        assert sorted(it[2:] for it in project.ran()) == ["gpu:0", "gpu:1"]
        assert start(project, f"beside-{name}", 'gpu_queue = "gpu"', optional).wait() == 0
        assert project.ran() == ["cpu:main:"]
        assert "no GPU job began in" in project.sennit("show", "cpu", "-C", f"beside-{name}").stdout
        project.open_gate()
        assert engine.wait() == 0
        assert project.ran() in (["c:gpu:0"], ["c:gpu:1"])
