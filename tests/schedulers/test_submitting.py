"""What each plug-in sends, and what it makes of the answer. The replies are written, not real."""

import json

import pytest
from standins.replies import NAMES, TOKEN, Replies, failure, submit

from sennit.sites.schedulers.base import Busy, NoAnswer, Rejected, Reply, TooMany

ACCEPTED = {
    "slurm": "77\n",
    "sge": f'Your job 77 ("{TOKEN}") has been submitted\n',
    "htcondor": "77.0 - 77.0\n",
    "pbs": "77.head.cluster\n",
    "torque": "77.head.cluster\n",
    "lsf": "Job <77> is submitted to queue <main>.\n",
    "drmaa": 'answer: {"result": ["77"]}\n',
}


def sent(name, **fields):
    call = Replies(any=ACCEPTED[name])
    submit(name, call, **fields)
    return " ".join([*call.calls[0], *call.inputs[0].split()]) + " "


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("slurm", ["--cpus-per-task=4 ", "--mem=1025M ", "--time=00:01:00 ", "--account=lab "]),
        ("sge", ["-pe smp 4 ", "mem_free=257M,h_rss=257M ", "h_rt=00:00:29 ", "-A lab "]),
        ("htcondor", ["request_cpus = 4 ", "memory = 1025M ", "Date > 29 ", "group = lab "]),
        ("pbs", ["-l select=1:ncpus=4:mem=1025mb ", "-l walltime=00:00:29 ", "-A lab "]),
        ("torque", ["-l nodes=1:ppn=4,mem=1025mb ", "-l walltime=00:00:29 ", "-A lab "]),
        ("lsf", ["-n 4 -R span[hosts=1] -M 1025MB -R rusage[mem=1025MB] -W 0:01 -P lab "]),
        ("drmaa", ["-pe smp 4 -l mem_free=257M,h_rss=257M -l h_rt=00:00:29 -A lab"]),
    ],
)
def test_resources_are_rounded_up_and_written_with_their_units(name, expected):
    text = sent(name, cpus=4, memory=2**30 + 1, seconds=28.2, account="lab")
    assert [words for words in expected if words not in text] == []


@pytest.mark.parametrize(
    ("name", "expected"),
    [("slurm", "=73:01:00 "), ("sge", "=73:00:01 "), ("pbs", "=73:00:01 "), ("lsf", " 73:01 ")],
)
def test_a_limit_of_days_is_written_in_hours(name, expected):
    assert expected in sent(name, seconds=73 * 3600 + 1)


@pytest.mark.parametrize("name", NAMES)
def test_what_was_not_asked_for_is_left_to_the_site(name):
    # To Slurm, a memory of 0 is the whole node, and a time of 0 is no limit.
    text = sent(name)
    assert [word for word in ("mem", "time", "h_rt", "-W", "-q", "-A") if word in text] == []


@pytest.mark.parametrize("name", NAMES)
def test_the_users_own_flags_come_after_ours(name):
    text = sent(name, seconds=60, account="lab", native=["-mine"])
    assert text.index("-mine") > text.index("lab")


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("slurm", {"memory_flags": "--mem-per-cpu={mb_per_cpu}M"}, "=2 --mem-per-cpu=512M job"),
        ("slurm", {"memory_flags": ""}, "--cpus-per-task=2 job.sh"),
        ("sge", {"cpus_flags": "-pe omp {cpus}", "memory_flags": ""}, "-pe omp 2 job.sh"),
        ("pbs", {"cpus_flags": "-l ncpus={cpus}", "memory_flags": ",mem={mb}mb"}, "=2,mem=1024mb"),
        ("lsf", {"memory_flags": "-R 'rusage[mem={mb_per_cpu}]'"}, "1] -R rusage[mem=512] "),
    ],
)
def test_a_site_can_have_its_own_words_for_resources(name, options, expected):
    assert expected in sent(name, cpus=2, memory=2**30, options=options)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("slurm", "--ntasks=3 --cpus-per-task=2 --mem-per-cpu=512M "),
        ("sge", "-pe mpi 6 -l mem_free=512M,"),
        ("drmaa", "-pe mpi 6 -l mem_free=512M,"),
        ("htcondor", "request_cpus = 6 request_memory = 3072M "),
        ("pbs", "-l select=3:ncpus=2:mpiprocs=2:mem=1024mb "),
        ("torque", "-l nodes=3:ppn=2,mem=3072mb "),
        ("lsf", "-n 6 -R span[block=2] -M 3072MB -R rusage[mem=1024MB] "),
    ],
)
def test_a_job_has_room_for_all_of_its_ranks(name, expected):
    assert expected in sent(name, ranks=3, cpus=2, memory=2**30)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("slurm", "--gres=gpu:2 "),
        ("sge", "-l gpu=2 "),
        ("drmaa", "-l gpu=2"),
        ("htcondor", "request_gpus = 2 "),
        ("pbs", "select=1:ncpus=1:ngpus=2:mem=1mb "),
        ("torque", "nodes=1:ppn=1:gpus=2,mem=1mb "),
        ("lsf", "-gpu num=2:j_exclusive=yes "),
    ],
)
def test_gpus_are_asked_for(name, expected):
    assert expected in sent(name, gpus=2, memory=1)


def test_slurm_is_not_given_two_kinds_of_memory():
    assert "--mem=" not in sent("slurm", memory=2**30, native=["--mem-per-cpu=1G"])


@pytest.mark.parametrize("template", ["--mem={gb}G", "--mem={", "--mem='1", "--mem={}"])
def test_a_wrong_option_is_refused_by_name_before_anything_is_sent(template):
    with pytest.raises(Rejected, match=r"memory_flags.*\{mb_per_cpu\}"):
        submit("slurm", Replies(), memory=1, options={"memory_flags": template})


@pytest.mark.parametrize(
    ("name", "fields", "cure"),
    [
        ("slurm", {"native": ["--clusters=other"]}, "SLURM_CLUSTERS"),
        ("pbs", {"queue": "main@other"}, "PBS_DEFAULT"),
        ("htcondor", {"nodes": 2}, "has one node"),
        ("htcondor", {"queue": "main"}, "requirements"),
    ],
)
def test_no_job_is_sent_where_it_would_not_be_found(name, fields, cure):
    with pytest.raises(Rejected, match=cure):
        submit(name, Replies(), **fields)


@pytest.mark.parametrize("name", [name for name in NAMES if name != "slurm"])
def test_a_banner_around_the_answer_does_no_harm(name):
    output = f"Hours left on your account:\n500\n12.5\n{ACCEPTED[name]}Maintenance on day 3\n"
    assert submit(name, Replies(any=output)) == ["77.0" if name == "htcondor" else "77"]


@pytest.mark.parametrize("output", ["77;cluster2\n", "Hours left:\n500\nSubmitted batch job 77\n"])
def test_the_other_forms_of_slurms_answer_are_read(output):
    assert submit("slurm", Replies(sbatch=output), count=2) == ["77_0", "77_1"]


@pytest.mark.parametrize("output", ["Hours left:\n500\nYour job is <77>\n", "500\n77\n", ""])
def test_a_wrapped_sbatch_gives_the_true_id_or_none(output):
    queue = f"500|RUNNING|None|other\n77_[0-1]|PENDING|Priority|{TOKEN}\n"
    assert submit("slurm", Replies(sbatch=output, squeue=queue), count=2) == ["77_0", "77_1"]
    with pytest.raises(NoAnswer):
        submit("slurm", Replies(sbatch=output, squeue="500|RUNNING|None|other\n"), count=2)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "reply",
    [
        Reply(0, "Thank you for job 500\n", ""),
        Reply(-9, "", ""),
        failure("wrapper: line 9: could not write the usage log"),
        NoAnswer("it did not answer"),
    ],
)
def test_an_answer_that_makes_no_sense_is_neither_an_id_nor_a_refusal(name, reply):
    with pytest.raises(NoAnswer):
        submit(name, Replies(any=reply))


SBATCH = "sbatch: error: Batch job submission failed: "
POLICY = SBATCH + "Job violates accounting/QOS policy (job submit limit, user's size and/or time)"
COMPLAINTS = [
    ("slurm", NoAnswer, SBATCH + "Socket timed out on send/recv operation"),
    ("slurm", NoAnswer, SBATCH + "Zero Bytes were transmitted or received"),
    ("slurm", NoAnswer, SBATCH + "Unable to contact slurm controller (receive failure)"),
    ("slurm", Busy, SBATCH + "Unable to contact slurm controller (connect failure)"),
    ("slurm", Busy, SBATCH + "Resource temporarily unavailable"),
    ("slurm", Busy, "sbatch: error: AssocMaxSubmitJobLimit\n" + POLICY),
    ("slurm", Busy, POLICY),
    ("slurm", Rejected, "sbatch: error: QOSMaxWallDurationPerJobLimit\n" + POLICY),
    ("slurm", Rejected, SBATCH + "Invalid partition name specified"),
    ("slurm", Rejected, SBATCH + "Invalid account or account/partition combination specified"),
    ("slurm", TooMany, SBATCH + "Invalid job array specification"),
    ("sge", NoAnswer, "Unable to run job: failed receiving gdi request response for mid=1"),
    ("sge", Busy, 'Unable to run job: unable to contact qmaster using port 6444 on host "head"'),
    ("sge", Busy, "Unable to run job: job rejected: only 50 jobs are allowed per user"),
    ("sge", Rejected, 'Unable to run job: unknown resource "mem_free"'),
    ("htcondor", NoAnswer, "ERROR: Failed to commit job submission into the queue."),
    ("htcondor", Busy, "ERROR: Failed to connect to local queue manager"),
    ("htcondor", Busy, "ERROR: Failed to create proc\nIt would exceed MAX_JOBS_PER_OWNER"),
    ("htcondor", TooMany, "ERROR: Failed to create proc\nIt would exceed MAX_JOBS_PER_SUBMISSION"),
    (
        "htcondor",
        Rejected,
        "ERROR: Failed to commit job submission into the queue.\nERROR: Name a project",
    ),
    ("pbs", NoAnswer, "qsub: End of File"),
    ("pbs", Busy, "qsub: Maximum number of jobs in 'Q' state for user me already in complex"),
    ("pbs", Busy, "qsub: Queue is not enabled"),
    ("pbs", Rejected, "qsub: Job violates queue and/or server resource limits"),
    ("torque", NoAnswer, "qsub: submit error (Error reading data from socket)"),
    ("torque", Busy, "qsub: submit error (Server busy. Not available threads)"),
    ("torque", Rejected, "qsub: submit error (Job exceeds queue resource limits)"),
    ("lsf", NoAnswer, "Failed in an LSF library call: Communication time out. Job not submitted."),
    ("lsf", Busy, "main: Queue has been closed. Job not submitted."),
    ("lsf", Rejected, "Too many processors requested. Job not submitted."),
]


@pytest.mark.parametrize(("name", "kind", "words"), COMPLAINTS)
def test_a_complaint_is_sorted_and_keeps_the_schedulers_words(name, kind, words):
    with pytest.raises(kind) as raised:
        submit(name, Replies(any=failure(words)), count=2)
    assert (raised.type, str(raised.value)) == (kind, words)


@pytest.mark.parametrize("kind", [Busy, NoAnswer, Rejected, TooMany])
def test_a_drmaa_sessions_complaint_keeps_its_kind(kind):
    answer = json.dumps({"kind": kind.__name__, "error": "its words"})
    with pytest.raises(kind, match="its words") as raised:
        submit("drmaa", Replies(any=f"library noise\nanswer: {answer}\n"))
    assert raised.type is kind


@pytest.mark.parametrize("name", [name for name in NAMES if name != "drmaa"])
def test_a_program_that_is_not_installed_is_a_refusal(name):
    with pytest.raises(Rejected, match="No such file"):
        submit(name, Replies(any=failure("submit: No such file or directory", 127)))


def test_a_single_job_is_never_too_many():
    with pytest.raises(Rejected) as raised:
        submit("slurm", Replies(any=failure(SBATCH + "Invalid job array specification")))
    assert raised.type is Rejected


@pytest.mark.parametrize("result", ["null", '"77"', '["77"]', '["77", "77"]', '["77", '])
def test_drmaa_must_give_an_id_for_each_job(result):
    with pytest.raises(NoAnswer):
        submit("drmaa", Replies(any=f'answer: {{"result": {result}}}'), count=2)
