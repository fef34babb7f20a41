"""A machine that has no `nvidia-smi` at all."""

import shutil


def test_cpu_work_goes_on_and_a_task_takes_its_cpu_form_with_the_reason(project):
    (project / "bin").mkdir()
    (project / "bin/bash").symlink_to(shutil.which("bash"))
    project.env |= {"PATH": str(project / "bin"), "SENNIT_GPU_LEDGER": str(project / "ledger")}
    project.env.pop("CUDA_VISIBLE_DEVICES", None)
    project.write(
        "flow.py",
        """
        async def main(node):
            node.add("echo plain >> $WITNESS")
            node.add("exit 1", name="t", gpus=1, cpu_fallback="echo form >> $WITNESS")
        """,
    )
    project.run()
    assert project.ran() == ["form", "plain"]
    assert "nvidia-smi" in project.sennit("show", "t").stdout
