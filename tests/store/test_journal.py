"""The journal: its format, damage to it, and a disk that fills."""

import contextlib
import os
import resource
import sqlite3
import subprocess
import sys
import zlib

import pytest
from support import SENNIT, eventually

import sennit
from sennit.engine import ownership
from sennit.model.frames import encode_lines
from sennit.model.records import Clock
from sennit.store import journal
from sennit.store.batches import encoded

STEPS = """
    async def main(node):
        for number in range(30):
            await node.add(f"echo {number} >> $WITNESS", name=f"step{number}")
        await node.add("[ -e $GATES/go ] || kill -9 $(cat $GATES/engine)", name="end")
"""
ALL = sorted(map(str, range(30)))


@pytest.fixture
def steps(project, monkeypatch):
    """Its last task kills the engine, unless the gate is open."""
    note_engine = (
        "import os\n    open(os.environ['GATES'] + '/engine', 'w').write(str(os.getpid()))"
    )
    project.write("flow.py", f"    {note_engine}\n{STEPS}")
    for name in ("WITNESS", "GATES", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, project.env[name])
    return project


@pytest.fixture
def finished(steps):
    steps.open_gate()
    steps.run()
    assert steps.ran() == ALL
    return steps


@pytest.fixture
def crashed(steps):
    """Its records are still in SQLite's log."""
    steps.run(expect=None)
    eventually(lambda: not steps.processes())
    assert steps.ran() == ALL
    steps.open_gate()
    return steps


def file_of(project):
    (file,) = project.dir.glob(".sennit/flow/journal.*.sqlite")
    return file


def everything_in(project):
    found = (project / ".sennit").rglob("*")
    return {it: (it.stat().st_mtime_ns, it.is_file() and it.read_bytes()) for it in found}


def stamps_in(state):
    found = []
    return found, journal.read(str(state), lambda records: found.extend(it.stamp for it in records))


def cut(file):
    os.truncate(file, file.stat().st_size * 2 // 3)


def empty(file):
    file.write_bytes(b"")


def zero(file):
    data = file.read_bytes()
    file.write_bytes(data[:-6000] + bytes(4096) + data[-1904:])


def test_a_changed_byte_is_noticed(finished):
    """It would still be JSON, and would give a step another command."""
    file = file_of(finished)
    file.write_bytes(file.read_bytes().replace(b"echo 17", b"echo 71"))
    assert "fail their checksums" in finished.run().stderr
    assert "17" in finished.ran()


def test_every_older_format_has_a_migration():
    assert sorted(journal.MIGRATIONS) == list(range(1, journal.FORMAT))


def test_a_batch_that_format_2_compressed_is_read(tmp_path):
    """The stored runs of that format are too small to have one."""
    body = zlib.compress(encode_lines([Clock(stamp) for stamp in range(2000)]))
    with contextlib.closing(sqlite3.connect(tmp_path / "journal.1.sqlite")) as old, old:
        old.executescript("PRAGMA user_version = 2; CREATE TABLE batches (records BLOB NOT NULL)")
        old.execute("INSERT INTO batches VALUES (?)", [zlib.crc32(body).to_bytes(4) + body])
    stamps, contents = stamps_in(tmp_path)
    assert (stamps, contents.damage) == (list(range(2000)), [])


def test_a_newer_format_is_refused_and_left_untouched(finished):
    with contextlib.closing(sqlite3.connect(file_of(finished))) as database:
        database.execute("PRAGMA user_version = 99")
    before = everything_in(finished)
    for command in (["run", "flow.py"], ["tasks"], ["rewind", "step3"]):
        said = finished.sennit(*command, expect=2).stderr
        assert f"{file_of(finished)} has format 99" in said
        assert "Upgrade Sennit" in said
    assert everything_in(finished) == before


@pytest.mark.parametrize("damage", [cut, zero, empty])
def test_damage_is_reported_and_only_what_it_took_runs_again(finished, damage):
    damage(file_of(finished))
    assert "damaged" in finished.sennit("tasks").stderr
    assert "damaged" in finished.run().stderr
    again = finished.ran()
    assert again == ALL if damage is empty else 0 < len(again) < 30
    assert "damaged" not in finished.run().stderr
    assert finished.ran() == []


def test_what_is_in_the_log_survives_an_emptied_journal(crashed):
    empty(file_of(crashed))
    assert "damaged" in crashed.run().stderr
    assert crashed.ran() == []


def test_a_log_that_lost_its_end_is_reported_and_the_rest_survives(steps):
    steps.edit("flow.py", "kill -9 $(cat $GATES/engine)", "sleep 1000")
    engine = steps.start("run", "flow.py")
    eventually(lambda: len(steps.witnessed()) == 30)
    eventually(lambda: sennit.attach(steps.dir).status().counts["done"] == 30)
    engine.kill()
    steps.close()
    steps.open_gate()
    steps.ran()
    cut(file_of(steps).with_suffix(".sqlite-wal"))
    assert "damaged" in steps.run().stderr
    assert 0 < len(steps.ran()) < 30


def test_damage_at_any_page_costs_only_nearby_records_and_never_goes_unreported(tmp_path):
    with contextlib.closing(journal.Journal.create(str(tmp_path), [])) as opened:
        for first in range(0, 4000, 20):
            opened.commit([*encoded(Clock(first + it) for it in range(20))])
    file = tmp_path / "journal.1.sqlite"
    whole = file.read_bytes()
    for at in range(3 * 4096, len(whole), 4096):
        file.write_bytes(whole[:at] + bytes(4096) + whole[at + 4096 :])
        stamps, contents = stamps_in(tmp_path)
        assert contents.damage
        assert stamps == sorted(set(stamps))
        assert len(stamps) > 3600

        file.write_bytes(whole[: at + 100])
        stamps, contents = stamps_in(tmp_path)
        assert contents.damage
        assert len(stamps) > 4000 * (at - 3 * 4096) / len(whole)


def test_superseded_records_are_compacted_away(finished, monkeypatch):
    monkeypatch.setattr(ownership, "COMPACT_ABOVE", 0)
    run, sizes = sennit.attach(finished.dir), []
    for _ in range(6):
        run.rewind("step0")
        sennit.run(finished / "flow.py", dir=finished.dir)
        assert finished.ran() == ALL
        sizes.append(journal.read(run.layout.state, list).count)
    assert sizes != sorted(sizes)
    assert file_of(finished).name != "journal.1.sqlite"
    finished.run()
    assert finished.ran() == []


def test_a_write_that_fails_stops_the_run_which_later_resumes_with_nothing_repeated(steps):
    steps.open_gate()
    for size in (4000, 30_000, 60_000):
        limit = (resource.RLIMIT_FSIZE, (size, size))
        said = steps.run(expect=1, preexec_fn=lambda: resource.setrlimit(*limit)).stderr  # noqa: B023
        assert "Cannot write the run's state" in said
    assert 0 < len(steps.witnessed()) < 30
    steps.run()
    assert steps.ran() == ALL


def test_a_full_disk_stops_the_run_which_resumes_once_there_is_room(steps):
    """On a real file system of 1 MiB, which only this test's processes can see."""
    private = ["unshare", "--map-root-user", "--mount"]
    mount = "mkdir -p disk && mount -t tmpfs -o size=1m none disk"
    if sys.platform != "linux" or subprocess.call([*private, "sh", "-c", mount], cwd=steps.dir):
        pytest.skip("this system lets no user mount a file system")
    steps.open_gate()
    steps.edit("flow.py", "$WITNESS", "$WITNESS; [ {number} != 9 ] || ! cat /dev/zero > ballast")
    script = f"""{mount}
        "$@" 2> first; echo $?
        "$@" 2> second; echo $?
        rm disk/ballast
        "$@" 2> third; echo $?"""
    command = [*private, "sh", "-c", script, "-", *SENNIT, "run", "flow.py", "--dir", "disk"]
    statuses = subprocess.check_output(command, cwd=steps.dir, env=steps.env, text=True)
    assert [it for it in statuses.splitlines() if it.isdigit()] == ["1", "1", "0"]
    for name in ("first", "second"):
        assert "Cannot write the run's state" in steps.read(name)
        assert "disk is full" in steps.read(name) or "No space left" in steps.read(name)
    assert "damaged" not in steps.read("third")
    assert steps.ran() == ALL


def test_reading_a_crashed_run_changes_nothing_and_needs_no_right_to_write(crashed):
    paths = [crashed.dir, *crashed.dir.rglob("*")]
    for path in paths:
        path.chmod(path.stat().st_mode & ~0o222)
    before = everything_in(crashed)
    try:
        assert crashed.json("status")["counts"]["done"] >= 30
        assert crashed.states()["step29"] == "done"
        crashed.sennit("show", "step29")
        crashed.sennit("logs", "step29")
        assert everything_in(crashed) == before  # which is the check that counts for root
    finally:
        for path in paths:
            path.chmod(path.stat().st_mode | 0o200)
