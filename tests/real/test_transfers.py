"""Files between a client and a host, by real rsync through real sshd."""

import hashlib
import os
import resource
import shutil
import subprocess
import sys

import pytest
from somas import SAMPLES, check_results, check_study, write_study
from support import SHARED, eventually

MB = 1 << 20
GATE = "until [ -e $GATES/go ]; do sleep 0.02; done"


def flow(laptop, *lines):
    laptop.write("flow.py", "\n    ".join(["import sennit\nasync def main(node):", *lines]))


def test_only_what_is_declared_or_named_is_exchanged(laptop):
    for name in ("used.txt", "unused.txt", "named/deep/a.txt", "folder/b.txt", "folder/.sub/c.txt"):
        laptop.write(name, f"{name}\n")
    (laptop / "folder/empty").mkdir()
    (laptop / "folder/link").symlink_to(laptop / "unused.txt")
    flow(
        laptop,
        "node.add('cat used.txt named/deep/a.txt folder/link > out.txt; "
        "touch undeclared; ls folder/empty',"
        " inputs=['used.txt', 'folder'], outputs='out.txt')",
    )
    laptop.run("--send", "named")
    assert laptop.read("out.txt") == "used.txt\nnamed/deep/a.txt\nunused.txt\n"
    assert "unused.txt" not in laptop.files_there()
    assert "folder/.sub/c.txt" in laptop.files_there()
    assert not (laptop / "undeclared").exists()
    assert laptop.json("pull", "undeclared")["files"] == ["undeclared"]
    assert laptop.json("pull", "--all")["files"] == []
    assert "no nothing" in laptop.sennit("pull", "nothing", expect=2).stderr
    assert "to send" in laptop.run("--send", "nothing", expect=2).stderr


def test_a_task_waits_for_the_client_while_others_go_on(laptop):
    laptop.write("data.txt", "data\n")
    flow(
        laptop,
        "node.add('cat data.txt > copy.txt', name='reader', inputs='data.txt', outputs='copy.txt')",
        "node.add('true', name='other')",
    )
    laptop.run("--detach")
    eventually(lambda: laptop.states() == {"reader": "waiting", "other": "done"})
    status = eventually(lambda: (it := laptop.json("status"))["client_needed"] and it)
    assert "client is needed to send data.txt" in status["message"]
    assert "waits for the client" in laptop.json("show", "reader")["why"]
    laptop.sennit("wait")
    assert laptop.read("copy.txt") == "data\n"
    assert not laptop.json("status")["client_needed"]


def test_an_input_that_neither_has_fails_without_the_client(laptop):
    flow(laptop, "node.add('true', name='a', inputs='nowhere.txt')")
    laptop.run("--detach")
    eventually(lambda: laptop.json("status")["state"] == "failed")
    assert laptop.json("tasks")[0]["cause"] == "missing-input"


def test_an_awaited_input_may_appear_on_the_client(laptop):
    flow(
        laptop,
        "node.add('echo a >> $WITNESS')",
        "node.add('cat', stdin='late.txt', stdout='copy.txt', wait='1h')",
    )
    client = laptop.start("run", "flow.py", "--on", "hpc")
    eventually(laptop.witnessed)
    laptop.write("draft", "late").rename(laptop / "late.txt")
    assert client.wait() == 0
    assert laptop.read("copy.txt") == "late"


def test_edits_additions_and_deletions_here_count_there(laptop):
    for name in "ab":
        laptop.write(f"samples/{name}.txt", name)
    laptop.write("title.txt", "one")
    flow(
        laptop,
        "title = await node.read('title.txt')",
        "for file in await node.glob('samples/*.txt'):",
        "    node.add(f'echo $(cat {file}) >> $WITNESS', name=file, inputs=file)",
        "node.add(f'echo {title} $(cat samples/*)', inputs='samples', stdout='all.txt')",
    )
    laptop.run()
    assert (laptop.ran(), laptop.read("all.txt")) == (["a", "b"], "one ab\n")
    os.utime(laptop / "samples/a.txt")
    assert "0 tasks ran" in laptop.run().stderr

    before = (laptop / "samples/a.txt").stat()
    laptop.write("samples/a.txt", "x")
    os.utime(laptop / "samples/a.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    (laptop / "samples/b.txt").unlink()
    laptop.write("samples/c.txt", "c")
    laptop.write("title.txt", "two")
    assert "samples/b.txt is no longer here" in laptop.run().stderr
    assert (laptop.ran(), laptop.read("all.txt")) == (["c", "x"], "two xc\n")
    assert laptop.there("cat .sennit/flow/set-aside/samples/b.txt") == "b"


def test_an_old_output_here_is_not_taken_for_an_input(laptop):
    laptop.write("made.txt", "from an earlier life")
    flow(
        laptop,
        "node.add('cat made.txt >> $WITNESS', inputs='made.txt')",
        "node.add('echo fresh', stdout='made.txt')",
    )
    assert "Kept your own made.txt" in laptop.run().stderr
    assert laptop.witnessed() == ["fresh"]
    assert laptop.read("made.txt") == "from an earlier life"


def test_a_file_that_is_rewritten_in_place_goes_there_and_comes_back(laptop):
    laptop.write("model", "0")
    flow(
        laptop,
        "for i in (1, 2):",
        "    await node.add(f'printf {i} >> model', inputs='model', outputs='model')",
    )
    laptop.run()
    assert laptop.read("model") == "012"
    assert "0 tasks ran" in laptop.run().stderr
    laptop.write("model", "9")
    laptop.run()
    assert laptop.read("model") == "912"


def test_transfer_reaches_outside_the_run_directory_both_ways(laptop):
    outside = laptop / "../far away"
    laptop.write("../far away/scans/a.txt", "a")
    laptop.write("../far away/mask.txt", "m")
    flow(
        laptop,
        f"mask = sennit.transfer({str(outside / 'mask.txt')!r})",
        "out = sennit.transfer('../far away/out.txt')",
        "scans = await node.glob(sennit.transfer('../far away/scans') / '*.txt')",
        "node.add(['cat', mask, *scans], name='cat', stdout=out)",
    )
    laptop.run()
    assert laptop.read("../far away/out.txt") == "ma"
    laptop.write("../far away/mask.txt", "M")
    laptop.write("../far away/scans/b.txt", "b")
    laptop.run("--detach")
    eventually(lambda: laptop.json("status")["state"] == "done")
    laptop.sennit("pull")
    assert laptop.read("../far away/out.txt") == "Mab"


def test_a_hidden_file_outside_goes_only_if_it_is_named(laptop):
    laptop.write("../.keys/secret", "s")
    flow(laptop, "node.add(['cat', sennit.transfer('../.keys/secret')], name='cat')")
    assert "name it or its hidden folder with --send" in laptop.run(expect=1).stderr
    assert laptop.json("tasks")[0]["cause"] == "transfer"
    assert laptop.files_there() == ["flow.py"]
    laptop.run("--send", "../.keys")
    assert laptop.sennit("logs", "cat").stdout == "s"


def test_an_unreadable_input_fails_its_task_alone(laptop):
    for name in "abcd":
        laptop.write(name, name)
    (laptop / "c").chmod(0)
    flow(laptop, "for it in 'abcd': node.add('cat', name=it, stdin=it)")
    assert "Permission denied" in laptop.run(expect=1).stderr
    assert laptop.states() == {"a": "done", "b": "done", "c": "failed", "d": "done"}


def test_shared_paths_are_the_hosts_own(laptop):
    laptop.write("sennit.toml", '[paths]\natlas = "/on/the/laptop"\nnear = "beside"')
    settings = laptop.common / "config/sennit/sennit.toml"
    settings.parent.mkdir(parents=True)
    settings.write_text('[paths]\natlas = "/data/atlas"')
    flow(laptop, "print(sennit.shared('atlas', 'a.nii'), sennit.shared('near'))")
    there = laptop.run().stdout
    assert there == f"/data/atlas/a.nii {laptop.json('status')['dir']}/beside\n"


def test_outputs_come_back_while_the_run_goes_on(laptop):
    flow(laptop, "await node.add('echo early', stdout='deep/early.txt')", f"node.add({GATE!r})")
    client = laptop.start("run", "flow.py", "--on", "hpc")
    eventually((laptop / "deep/early.txt").exists)
    assert client.poll() is None
    laptop.open_gate()
    assert client.wait() == 0


def test_pull_never_overwrites_a_local_edit(laptop):
    flow(
        laptop,
        "node.add('mkdir -p d; for it in a b old; do echo 1 > d/$it; done', name='n', outputs='d')",
    )
    laptop.run()
    laptop.write("d/a", "my notes")
    assert laptop.json("pull") == {"files": [], "bytes": 0, "kept": [], "removed": []}
    laptop.edit("flow.py", "b old; do echo 1", "b; do echo 2")
    laptop.run("--detach")
    eventually(lambda: laptop.json("status")["state"] == "done")
    assert "Kept your own d/a" in laptop.sennit("pull", expect=1).stderr
    assert (laptop.read("d/a"), laptop.read("d/b")) == ("my notes", "2\n")
    assert not (laptop / "d/old").exists()
    (laptop / "d/a").unlink()
    laptop.sennit("pull")
    assert laptop.read("d/a") == "2\n"


def test_an_edited_output_is_sent_once_it_is_an_input(laptop):
    flow(laptop, "node.add('echo made', stdout='a.txt')")
    laptop.run()
    laptop.write("a.txt", "edited")
    flow(laptop, "node.add('cat a.txt >> $WITNESS', inputs='a.txt')")
    laptop.run()
    assert laptop.witnessed() == ["edited"]


def test_what_a_failed_task_left_is_not_pulled(laptop):
    flow(laptop, "node.add('echo half > a.txt; false', outputs='a.txt')")
    laptop.run(expect=1)
    laptop.sennit("pull", "--all")
    assert not (laptop / "a.txt").exists()


def test_clean_frees_the_copies_but_never_the_only_one(laptop):
    laptop.write("in.txt", "data")
    flow(
        laptop, "node.add('cat; echo a >> $WITNESS; touch mine', stdin='in.txt', stdout='out.txt')"
    )
    laptop.run()
    (laptop / "out.txt").unlink()
    assert "Only hpc has out.txt" in laptop.sennit("clean", expect=2).stderr
    laptop.sennit("pull")
    assert "Would free 8 B" in laptop.sennit("clean", "--dry-run").stdout
    assert laptop.files_there() == ["flow.py", "in.txt", "mine", "out.txt"]
    laptop.sennit("clean")
    assert laptop.files_there() == ["flow.py", "mine"]
    laptop.sennit("pull")
    laptop.run()
    assert (laptop.witnessed(), laptop.read("out.txt")) == (["a"], "data")


def test_a_cut_upload_leaves_nothing_partial_and_goes_on(laptop):
    data = os.urandom(60 * MB)
    laptop.write("big.dat", "").write_bytes(data)
    flow(laptop, "node.add('echo a >> $WITNESS; wc -c', name='count', stdin='big.dat')")
    laptop.relay.after(45 * MB, laptop.relay.cut)
    client = laptop.start("run", "flow.py", "--on", "hpc")
    eventually(lambda: laptop.relay.is_down)
    eventually(lambda: laptop.there("ls -A .sennit-partial || true"))
    assert laptop.files_there() == ["flow.py"]
    assert not laptop.witnessed()
    laptop.relay.mend()
    assert client.wait() == 0
    assert laptop.sennit("logs", "count").stdout == f"{len(data)}\n"
    assert laptop.relay.bytes < 80 * MB
    assert laptop.witnessed() == ["a"]


def test_a_large_input_holds_up_no_small_one(laptop):
    """A stand-in around rsync holds the large one up."""
    laptop.write("big.dat", "").write_bytes(bytes(40 * MB))
    laptop.write("small.txt", "small")
    real = shutil.which("rsync")
    hold = f"grep -q big /dev/stdin && {{ echo held >> $WITNESS; {GATE}; }}"
    wrapper = f'#!/bin/sh\n{hold}\nexec {real} "$@" < /dev/stdin'
    laptop.env["PATH"] = f"{laptop.write('../bin/rsync', wrapper).parent}:{laptop.env['PATH']}"
    flow(
        laptop,
        "node.add('true', name='big', inputs='big.dat')",
        "await node.add('until grep -q held $WITNESS; do sleep 0.02; done')",
        "node.add('cat small.txt >> $WITNESS', name='small', inputs='small.txt')",
    )
    client = laptop.start("run", "flow.py", "--on", "hpc")
    eventually(lambda: "small" in laptop.witnessed())
    assert "sending big.dat: 0 B of 40 MB" in eventually(
        lambda: "sending" in (it := client.stderr.readline()) and it
    )
    laptop.open_gate()
    assert client.wait() == 0


def test_a_cut_or_corrupted_download_is_caught_and_only_it_is_repeated(laptop):
    flow(
        laptop, f"node.add('echo a >> $WITNESS; head -c {60 * MB} /dev/urandom', stdout='big.dat')"
    )
    laptop.run("--detach")
    eventually(lambda: laptop.json("status")["state"] == "done")
    laptop.relay.after(45 * MB, laptop.relay.cut)
    client = laptop.start("pull")
    partial = laptop / ".sennit/.hosts/hpc/incoming/big.dat"
    assert "Disconnected" in eventually(
        lambda: "fetching" not in (it := client.stderr.readline()) and it
    )
    assert not (laptop / "big.dat").exists()
    with partial.open("r+b") as file:
        file.write(b"damage")
    laptop.relay.mend()
    assert client.wait() == 0, client.stderr.read()
    assert laptop.there("sha256sum big.dat") == sha256sum(laptop / "big.dat")
    assert laptop.relay.bytes < 80 * MB
    assert laptop.witnessed() == ["a"]


def sha256sum(file):
    with file.open("rb") as opened:
        return f"{hashlib.file_digest(opened, 'sha256').hexdigest()}  {file.name}\n"


def test_a_file_that_arrives_wrong_never_gets_its_name(laptop):
    """A stand-in around rsync spoils what it has fetched, as a failing disk would."""
    flow(laptop, "node.add('echo good', stdout='a.txt')")
    laptop.run("--detach")
    eventually(lambda: laptop.json("status")["state"] == "done")
    spoil = (
        f'#!/bin/sh\n{shutil.which("rsync")} "$@" && echo evil > .sennit/.hosts/hpc/incoming/a.txt'
    )
    path = f"{laptop.write('../bin/rsync', spoil).parent}:{laptop.env['PATH']}"
    assert (
        "another checksum"
        in laptop.sennit("pull", env=laptop.env | {"PATH": path}, expect=1).stderr
    )
    assert not (laptop / "a.txt").exists()
    laptop.sennit("pull")
    assert laptop.read("a.txt") == "good\n"


def test_a_soma_workflow_with_transfers_outside_and_a_common_folder(laptop):
    write_study(laptop, laptop / "../far")
    laptop.sennit("run", "study.json", "--on", "hpc")
    check_study(laptop / "../far")


if SHARED.exists():  # others' samples, which are not part of the project

    @pytest.mark.parametrize("name", SAMPLES)
    def test_the_soma_samples_give_their_results_over_ssh(laptop, name):
        check_results(laptop, name, "--on", "hpc")


def test_a_client_that_cannot_write_its_notes_says_so_and_goes_on_later(laptop):
    flow(laptop, "node.add('echo made > made.txt', outputs='made.txt')")
    limit = (resource.RLIMIT_FSIZE, (4000, 4000))  # less than a page of SQLite's
    said = laptop.run(expect=1, preexec_fn=lambda: resource.setrlimit(*limit)).stderr
    assert "Cannot write the run's state" in said
    laptop.run()
    assert laptop.read("made.txt") == "made\n"


DIES_ONCE_A_FILE_HAS_ITS_NAME = """
import os
from sennit.cli.main import main
from sennit.client.remote import courier
courier._move = lambda *paths: (os.rename(*paths), os._exit(9))
main()
"""


def test_a_fetched_file_is_not_taken_for_an_edit_after_the_client_was_killed(laptop):
    flow(laptop, "node.add('echo first > made.txt', outputs='made.txt', name='make')")
    dying = [sys.executable, "-c", DIES_ONCE_A_FILE_HAS_ITS_NAME, "run", "flow.py", "--on", "hpc"]
    assert subprocess.call(dying, cwd=laptop.dir, env=laptop.env) == 9
    assert laptop.read("made.txt") == "first\n"
    eventually(lambda: laptop.json("status")["state"] == "done")
    laptop.edit("flow.py", "first", "second")
    laptop.run()
    assert laptop.read("made.txt") == "second\n"
