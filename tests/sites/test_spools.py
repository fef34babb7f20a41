"""Spools that are cut or damaged while no engine runs. Jobs and pilots use the stand-in for PBS."""

import pytest
from site_contract import HOLD
from support import eventually

SITES = {"local": "", "jobs": "", "pilots": 'pilot = { cpus = 3, time = "30m" }'}


@pytest.mark.parametrize("is_cut", [True, False])
@pytest.mark.parametrize("site", SITES)
def test_intact_reports_are_kept_and_the_rest_is_told(project, start_cluster, site, is_cut):
    def endings():
        spools = project.dir.glob(".sennit/flow/**/*.spool")
        lines = ((it, line) for it in spools for line in it.read_bytes().split(b"\n"))
        return [(spool, line) for spool, line in lines if line.startswith(b'["ended"')]

    cluster, at = start_cluster("pbs"), ("-j", 3) if site == "local" else ("--site", "pbs")
    project.write("sennit.toml", f"[sites.pbs]\npoll = 0.1\n{SITES[site]}\n")
    add = f"node.add({HOLD + '; touch $SENNIT_TASK'!r}, name=name, outputs=name)"
    project.write("flow.py", f"async def main(node):\n    for name in 'abc': {add}\n")
    engine = project.start("run", "flow.py", *at)
    eventually(lambda: len(project.witnessed()) == 3)
    engine.kill()
    engine.wait()
    for count, name in enumerate("abc", 1):
        project.open_gate(name)
        eventually(lambda: len(endings()) == count)  # noqa: B023
    if site == "pilots":
        cluster.kill(*cluster.jobs(), "cancelled")
    eventually(lambda: not project.processes())
    project.ran()

    victim = "c" if is_cut else "b"
    spool, line = next(it for it in endings() if f'"{victim}":'.encode() in it[1])
    before, _, after = spool.read_bytes().partition(line)
    spool.write_bytes(before + (line[:-10] if is_cut else bytes(5) + line[5:] + after))
    assert f"1 report in {spool} could not be read" in project.run(*at).stderr
    assert project.ran() == [victim]
