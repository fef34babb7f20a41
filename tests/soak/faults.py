"""The faults. Each takes a place and a source of chance, and returns whether it hit anything."""

import contextlib
import re
import signal
import subprocess

from sennit.store import lease


def kill_command(place, chance):
    if not place.until(place.is_under_way):
        return False
    place.wait(chance.expovariate(4))
    command = place.command
    if not place.is_under_way():
        return False
    command.kill()
    return command.wait() == -signal.SIGKILL


def kill_engine_on_host(place, chance):
    def unharmed():
        testimony = place.testimony()
        return [pid for pid in testimony.engines[-1:] if pid not in testimony.hit]

    if not (engines := place.until(unharmed)):
        return False
    place.wait(chance.expovariate(4))
    place.note("hit", *engines)
    return place.kill(*engines)


def _aim(place, chance):
    """An attempt that runs, or has only just ended."""
    if not (running := place.until(lambda: place.testimony().running)):
        return None
    place.wait(chance.choice([0, chance.uniform(0, 1)]))
    for task in place.safe():
        place.note("finished", task)
    return chance.choice(running)


def kill_task(place, chance):
    if not (attempt := _aim(place, chance)) or attempt not in place.testimony().running:
        return False
    place.note("hit", attempt.pid)
    return place.kill(attempt.pid)


def kill_worker(place, chance):
    if not (attempt := _aim(place, chance)):
        return False
    place.note("hit", attempt.keeper)
    if was_alive := place.kill(attempt.worker):
        place.doom(attempt.keeper)
    return was_alive


def kill_job(place, chance):
    if chance.random() < 0.7:  # else it is likely to be queued still
        _aim(place, chance)
    if not (jobs := place.until(place.jobs)):
        return False
    job, how = chance.choice(jobs), chance.choice([[], ["--full", "--signal=KILL"]])
    if how and job not in {it.keeper for it in place.testimony().running}:
        how = []  # scancel would wait for it to start
    place.note("hit", job)
    said = subprocess.run(["scancel", "--verbose", *how, job], capture_output=True, text=True)
    if "error" in said.stderr:
        return False
    place.doom(job)
    return True


def pause_owner(place, chance):
    """The same command, on another login node, takes the run over. Then the old owner wakes."""
    if not place.until(place.is_under_way):
        return False
    place.wait(chance.expovariate(2))
    paused = place.command
    paused.send_signal(signal.SIGSTOP)
    try:
        if not place.is_under_way() or not lease.living_owner(place.state):
            return False
        place.change_node()
        place.start()
        is_deposed = place.until(place.is_under_way, 60)
        place.wait(chance.expovariate(2))
        return bool(is_deposed)
    finally:
        paused.send_signal(signal.SIGCONT)


def fill_disk(place, chance):
    def complaints():
        return len(re.findall("No space left|disk is full", place.log.read_text()))

    if not place.until(place.is_under_way):
        return False
    place.wait(chance.expovariate(2))
    before, ballast = complaints(), place.project / "ballast"
    place.note("full")
    with contextlib.suppress(OSError), open(ballast, "wb", buffering=0) as file:
        while True:
            file.write(bytes(1 << 16))
    is_noticed = place.until(lambda: complaints() > before, 5)
    place.wait(chance.choice([0, 0.5]))
    ballast.unlink(missing_ok=True)
    place.note("room")
    return is_noticed


def cut_link(place, chance):
    relay = place.project.relay
    relay.after(int(chance.expovariate(1 / 3000)), relay.cut)
    was_in_use = place.until(lambda: relay.is_down, 5)
    relay.on_bytes = None
    place.wait(chance.uniform(0, 0.5))
    relay.mend()
    return was_in_use


def delay_file(place, chance):
    """The engine gets a task's report, and only later its output. It is held still meanwhile."""

    def writers():
        tasks = {it.task for it in place.testimony().running}
        return {it for it in tasks if it.endswith(("north", "south", "step", "result"))}

    if not place.until(lambda: place.is_under_way() and writers()):
        return False
    engine = place.command
    engine.send_signal(signal.SIGSTOP)
    try:
        unheard = writers() if place.is_under_way() else set()
        if not unheard or not (late := place.until(lambda: unheard & place.reported(), 5)):
            return False
        output, aside = place.project / f"{min(late)}.txt", place.top / "late"
        output.rename(aside)
    finally:
        engine.send_signal(signal.SIGCONT)
    place.wait(chance.uniform(1, 2))
    aside.rename(output)
    return True


_ANYWHERE = {"kill engine": kill_command, "kill worker": kill_worker, "kill task": kill_task}
_ON_SLURM = _ANYWHERE | {"kill job": kill_job, "pause owner": pause_owner, "delay file": delay_file}
FAULTS = {
    "local": _ANYWHERE | {"pause owner": pause_owner, "fill disk": fill_disk},
    "slurm": _ON_SLURM,
    "pilots": _ON_SLURM,
    "ssh": _ANYWHERE
    | {
        "kill engine": kill_engine_on_host,
        "kill client": kill_command,
        "cut link": cut_link,
        "fill disk": fill_disk,
    },
}
