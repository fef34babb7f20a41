"""Reading lists of jobs and their endings, and cancelling. The replies are written, not real."""

import json
import re

import pytest
from standins.replies import NAMES, TOKEN, Replies, explain, failure, poll, verdicts

from sennit.sites import schedulers
from sennit.sites.schedulers.base import Job, NoAnswer, Reply

BANNER = "[NOTICE] <b>Maintenance</b> on {day 3} | 4 | 5\n"


def test_slurms_states_and_reasons():
    rows = {
        "PENDING|Priority": "queued",
        "PENDING|QOSMaxJobsPerUserLimit": "queued",
        "PENDING|ReqNodeNotAvail, Reserved for maintenance": "queued",
        "REQUEUED|None": "queued",
        "PENDING|PartitionTimeLimit": "stuck",
        "PENDING|DependencyNeverSatisfied": "stuck",
        "PENDING|QOSMaxWallDurationPerJobLimit": "stuck",
        "PENDING|JobHeldUser": "stuck",
        "REQUEUE_HOLD|None": "stuck",
        "PENDING|launch failed requeued held": ("broken", "lost"),
        "COMPLETING|None": "running",
        "SUSPENDED|None": "running",
        "NOT_YET_INVENTED|None": "running",
        "COMPLETED|None": "ended",
        "FAILED|NonZeroExitCode": "ended",
        "TIMEOUT|TimeLimit": ("ended", "timeout"),
        "OUT_OF_MEMORY|None": ("ended", "memory"),
        "PREEMPTED|None": ("ended", "preempted"),
        "NODE_FAIL|None": ("ended", "lost"),
    }
    table = "".join(f"{number}|{row}|a|name|n3\n" for number, row in enumerate(rows))
    jobs = poll("slurm", squeue=f"{BANNER}CLUSTER: one\n{table}")
    assert list(verdicts(jobs).values()) == list(rows.values())
    assert jobs["4"] == Job("4", "stuck", "a|name", reason="PartitionTimeLimit", host="n3")


def test_slurms_accounting_with_steps_ranges_and_old_jobs():
    table = (
        f"77_1|CANCELLED by 1001|0:0|{TOKEN}\n77_1.batch|COMPLETED|0:0|batch\n"
        f"77_[3-9:3,12%2]|CANCELLED by 0|0:0|{TOKEN}\n78|OUT_OF_ME+|0:125|allocation\n"
        f"79|COMPLETED|0:0|from-2019\n80|RUNNING|0:0|{TOKEN}\n81.batch|COMPLETED|0:0|batch\n"
    )
    ids = ["77_1", "77_4", "77_6", "77_12", "78", "79", "80", "81"]
    assert list(explain("slurm", ids, sacct=table).values()) == [
        Job("77_1", "ended", TOKEN, 1, "CANCELLED by 1001"),
        Job("77_6", "ended", TOKEN, 6, "CANCELLED by 0"),
        Job("77_12", "ended", TOKEN, 12, "CANCELLED by 0"),
        Job("78", "ended", "", 0, "OUT_OF_ME+", "memory"),
        Job("79", "ended", "from-2019", 0, "COMPLETED"),
    ]


def engine_list(*rows):
    jobs = "".join(
        f"<job_list><JB_job_number>{number}</JB_job_number><JB_name>{TOKEN}</JB_name>"
        f"<state>{state}</state>{tasks and f'<tasks>{tasks}</tasks>'}</job_list>"
        for number, state, tasks in rows
    )
    return f"{BANNER}<?xml version='1.0'?>\n<job_info><job_info>{jobs}</job_info></job_info>\nBye"


def test_grid_engines_states_and_ranges():
    letters = {"qw": "queued", "Rq": "queued", "hqw": "stuck", "hRwq": "stuck", "hr": "running"}
    letters |= {"dr": "running", "S": "running", "new": "running", "EhRqw": ("broken", "lost")}
    jobs = poll("sge", qstat=engine_list(*[(n, state, "") for n, state in enumerate(letters)]))
    assert list(verdicts(jobs).values()) == list(letters.values())
    jobs = poll("sge", qstat=engine_list((7, "r", "1"), (7, "qw", "2,4-8:4")))
    assert {id: job.index for id, job in jobs.items()} == {"7.1": 0, "7.2": 1, "7.4": 3, "7.8": 7}


def accounted(number, failed, seconds="5s", peak="1.000MB", name=TOKEN):
    return (
        f"{'=' * 62}\njobname      {name}   \njobnumber    {number}\ntaskid       undefined\n"
        f"slots        2\nfailed       {failed}\nexit_status  137     (Killed)\n"
        f"ru_wallclock {seconds}\nmaxvmem      {peak}\ncategory     -l h_rt=120,h_vmem=1G\n"
    )


def test_grid_engines_causes_come_from_usage_and_not_from_the_signal():
    limit = "37  : qmaster enforced h_rt, h_cpu, or h_vmem limit"
    records = [
        accounted(1, "0", name="from-2019"),
        accounted(1, limit, seconds="121s"),
        accounted(2, limit, peak="2.100GB"),
        accounted(3, "100 : assumedly after job", peak="1.500GB"),
        accounted(4, "0"),
        accounted(5, "19  : before writing exit_status"),
        accounted(6, "44  : execd enforced h_rt limit"),
    ]
    jobs = explain("sge", list("1234567"), qacct=BANNER + "".join(records))
    causes = [job.cause for job in jobs.values()]
    assert causes == ["timeout", "memory", None, None, "lost", "timeout"]
    assert jobs["1"].token == TOKEN


def test_htcondors_states_holds_and_removals():
    policy = "The system macro SYSTEM_PERIODIC_REMOVE expression 'Memory > 9 || Old' evaluated to"
    rows = {
        (1, "undefined", "undefined", "undefined"): "queued",
        (1, "undefined", "an earlier hold", "undefined"): "queued",
        (5, 16, "Spooling input data files", "undefined"): "queued",
        (2, "undefined", "undefined", "undefined"): "running",
        (42, "undefined", "undefined", "undefined"): "running",
        (5, 1, "via condor_hold (by user me)", "undefined"): "stuck",
        (5, 34, "Job has gone over its limit", "undefined"): ("broken", "memory"),
        (5, 34, "Job has exceeded its allocated disk", "undefined"): ("broken", "lost"),
        (5, 26, "Memory usage too high", "undefined"): ("broken", "memory"),
        (5, 47, "It exceeded allowed execute duration", "undefined"): ("broken", "timeout"),
        (5, 6, "Failed to execute", "undefined"): ("broken", "lost"),
        (3, "undefined", "undefined", "via condor_rm (by user me)"): "ended",
        (3, "undefined", "undefined", policy): "ended",
        (3, "undefined", "undefined", "Removed: wall time exceeded"): ("ended", "timeout"),
        (4, "undefined", "undefined", "undefined"): "ended",
    }
    table = "".join(
        f"9\t{n}\t{status}\t{code}\t{TOKEN}\t{held}\t{removed}\tundefined\n"
        for n, (status, code, held, removed) in enumerate(rows)
    )
    jobs = poll("htcondor", condor_q=BANNER + table)
    assert list(verdicts(jobs).values()) == list(rows.values())
    assert jobs["9.10"] == Job("9.10", "broken", TOKEN, 10, "Failed to execute", "lost")


def full(id, letter, **more):
    lines = {"Job_Name": TOKEN, "job_state": letter, **more}.items()
    return f"Job Id: {id}.head\n" + "".join(f"    {k} = {v}\n" for k, v in lines) + "\n"


def test_pbs_states_with_reasons_that_wrap_or_stand_on_the_array():
    never = "Can Never Run: Insufficient amount of resource: ncpus (R: 99 A: 8 T:\n\t 8)"
    shown = [
        *(full("1[]", "Q", comment=never), full("1[0]", "Q"), full("2[]", "H"), full("2[5]", "Q")),
        full("3", "Q", comment="Not Running: Insufficient amount of resource: ncpus"),
        full("4", "H", comment="job held, too many failed attempts to run"),
        *(full("5", "E", Exit_status=0), full("6", "?"), full("7[1]", "X", Exit_status=271)),
    ]
    qstat = Reply(153, BANNER + "".join(shown), "qstat: Unknown Job Id 8.head\n")
    jobs = poll("pbs", ["8"], qselect=BANNER + "1[].head\n", qstat=qstat)
    assert verdicts(jobs) == {
        "1[0]": "stuck",
        "2[5]": "stuck",
        "3": "queued",
        "4": ("broken", "lost"),
        "5": "running",
        "6": "running",
        "7[1]": "ended",
    }
    assert jobs["1[0]"].reason.endswith("(R: 99 A: 8 T: 8)")


def test_the_same_exit_status_means_one_thing_to_pbs_and_another_to_torque():
    xml = (
        f"<Data><Job><Job_Id>1[4].head</Job_Id><Job_Name>{TOKEN}-4</Job_Name><job_state>C"
        "</job_state><Variable_List>A=a<b&c</Variable_List><exit_status>-11</exit_status></Job>"
    )
    assert poll("pbs", ["1"], qselect="", qstat=full(1, "F", Exit_status=-11))["1"].cause == "lost"
    assert poll("torque", ["1[4]"], qselect="", qstat=xml) == {
        "1[4]": Job("1[4]", "ended", TOKEN, 4, "exit status -11", "timeout")
    }


def test_lsfs_states_and_reasons():
    rows = {
        ("PEND", "", "Not enough job slots;\nand more"): "queued",
        ("PEND", "", "Dependency condition invalid or never satisfied;"): "stuck",
        ("PSUSP", "", ""): "stuck",
        ("SSUSP", "", ""): "running",
        ("UNKWN", "", ""): "running",
        ("NEW", "", ""): "running",
        ("EXIT", "", ""): "ended",
        ("EXIT", "job killed after reaching LSF run time limit", ""): ("ended", "timeout"),
        ("EXIT", "TERM_PREEMPT: job killed after preemption", ""): ("ended", "preempted"),
    }
    records = [
        {"JOBID": "7", "JOBINDEX": str(n), "JOB_NAME": f"{TOKEN}[{n}]"}
        | dict(zip(["STAT", "EXIT_REASON", "PEND_REASON"], row, strict=True))
        for n, row in enumerate(rows, 1)
    ]
    records.append({"JOBID": "8", "ERROR": "Job <8> is not found"})
    text = json.dumps({"COMMAND": "bjobs", "RECORDS": records}).replace("\\n", "\n")
    jobs = poll("lsf", bjobs=f"{BANNER}Cannot connect to LSF. Please wait ...\n{text}\nBye")
    assert list(verdicts(jobs).values()) == list(rows.values())
    assert jobs["7[1]"] == Job("7[1]", "queued", TOKEN, 0, "Not enough job slots; and more")


def test_drmaas_states():
    words = {"queued_active": "queued", "user_on_hold": "stuck", "undetermined": "running"}
    words |= {"system_suspended": "running", "done": "ended", "failed": "ended"}
    answer = {"result": [[f"7.{n}", word] for n, word in enumerate(words, 1)]}
    jobs = poll("drmaa", ["7.1"], any=f"answer: {json.dumps(answer)}\n")
    assert [(job.index, job.state) for job in jobs.values()] == list(enumerate(words.values()))


TROUBLE = [failure("cannot reach the server"), Reply(-9, "", ""), NoAnswer("it hung")]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("reply", TROUBLE)
def test_no_answer_is_not_taken_for_no_job(name, reply):
    scheduler = schedulers.load(name)
    for ask in scheduler.poll, scheduler.cancel:
        with pytest.raises(NoAnswer):
            ask(["7"], Replies(any=reply))
    assert scheduler.explain(["7"], Replies(any=reply)) == []


@pytest.mark.parametrize(
    ("name", "answers"),
    [
        ("slurm", {"squeue": failure("slurm_load_jobs error: Socket timed out", status=0)}),
        ("sge", {"qstat": ""}),
        ("sge", {"qstat": engine_list((7, "r", ""))[:-20]}),
        ("pbs", {"qselect": "", "qstat": failure("qstat: Unknown Job Id 6\nqstat: End of File")}),
        ("torque", {"qselect": "", "qstat": "<Data><Job><Job_Id>7.head</Job_Id>"}),
        ("lsf", {"bjobs": '{"COMMAND":"bjobs", "RECORDS":['}),
        ("lsf", {"bjobs": "Cannot connect to LSF. Please wait ...\n"}),
    ],
)
def test_half_a_list_is_no_answer(name, answers):
    with pytest.raises(NoAnswer):
        poll(name, ["7"], **answers)


@pytest.mark.parametrize(
    ("name", "form", "expected"),
    [
        ("slurm", "7_{}", ["scancel", "5", "7_[1-3,10]"]),
        ("sge", "7.{}", ["qdel", "5", "7.1-3", "7.10"]),
        ("lsf", "7[{}]", ["bkill", "5", "7[1-3,10]"]),
    ],
)
def test_elements_are_cancelled_in_ranges_and_their_siblings_are_spared(name, form, expected):
    call = Replies(any="")
    schedulers.load(name).cancel([*map(form.format, [10, 3, 1, 2, 2]), "5"], call)
    assert call.calls == [expected]


@pytest.mark.parametrize("name", NAMES)
def test_ten_thousand_jobs_take_a_few_calls_that_fit_on_a_command_line(name):
    scheduler, ids = schedulers.load(name), [str(10**11 + n) for n in range(10_000)]
    empty = {"sge": engine_list(), "lsf": "No job found\n", "drmaa": 'answer: {"result": []}\n'}
    for ask in scheduler.poll, scheduler.explain, scheduler.cancel:
        call = Replies(any=empty.get(name, ""))
        ask(ids, call)
        assert len(call.calls) <= 3
        assert all(len(" ".join(argv)) < 128 * 1024 for argv in call.calls)
    assert set(re.findall(r"\d{12}", str([call.calls, call.inputs]))) == set(ids)


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        ("pbs", full("7[x]", "F")),
        ("torque", "<Job><job_state>C</job_state></Job>"),
        ("lsf", '{"COMMAND": "bjobs", "RECORDS": null}'),
        ("lsf", '{"COMMAND": "bjobs", "RECORDS": ["garbled"]}'),
        ("drmaa", 'answer: {"result": [["7", "do'),
        ("drmaa", "answer: {}"),
        ("sge", "<job_info" * 300_000),
    ],
    ids=lambda it: it[:20],
)
def test_a_list_of_another_shape_is_no_answer(name, reply):
    with pytest.raises(NoAnswer):
        poll(name, ["7"], any=reply)


def test_a_vast_array_of_somebody_elses_making_is_not_spelt_out():
    jobs = poll("sge", qstat=engine_list((6, "qw", "99990-2000000000:1"), (7, "r", "")))
    assert len(jobs) == 12


def test_long_noise_takes_no_quadratic_time():
    assert poll("slurm", squeue="7|" + "A" * 500_000) == {}
    assert poll("htcondor", condor_q="\n" * 500_000) == {}
    assert explain("sge", ["7"], qacct="==\na b" + " " * 500_000 + "c") == {}
