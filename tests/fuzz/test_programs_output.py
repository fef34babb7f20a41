"""Mangled answers from schedulers and from nvidia-smi. The clean ones are written, not real."""

import contextlib
import json
import random
import re
from xml.etree.ElementTree import ParseError

import pytest
from cards import report
from mangling import SEEDS, mangled, reshaped
from standins.replies import NAMES, TOKEN, Replies, submit

from sennit.sites import schedulers
from sennit.sites.schedulers.base import Busy, NoAnswer, Rejected, Reply
from sennit.system import cards

pytestmark = pytest.mark.parametrize("seed", SEEDS)

_SGE_ROW = (
    f"<job_list><JB_job_number>77</JB_job_number><JB_name>{TOKEN}</JB_name>"
    "<state>qw</state><tasks>1-2:1</tasks></job_list>"
)
_LSF_ROW = {"JOBID": "77", "JOBINDEX": "1", "STAT": "PEND", "JOB_NAME": f"{TOKEN}[1]"}
# Each tells of an array of two, under the number 77, that has not ended.
ACCEPTED = {
    "slurm": "77;cluster\n",
    "sge": f'Your job-array 77.1-2:1 ("{TOKEN}") has been submitted\n',
    "htcondor": "77.0 - 77.1\n",
    "pbs": "77[].head\n",
    "torque": "77[].head\n",
    "lsf": "Job <77> is submitted to queue <main>.\n",
    "drmaa": 'answer: {"result": ["77.1", "77.2"]}\n',
}
LISTED = {
    "slurm": f"77_0|RUNNING|None|{TOKEN}|n1\n77_[1-1:1%2]|PENDING|Priority|{TOKEN}|\n",
    "sge": f"<job_info>{_SGE_ROW}</job_info>\njob_number: 77\nscheduling info: full\n",
    "htcondor": f"77\t0\t2\tundefined\t{TOKEN}\tundefined\tundefined\tundefined\n",
    "pbs": f"Job Id: 77[0].head\n    Job_Name = {TOKEN}\n    job_state = Q\n    comment = full\n",
    "torque": f"<Job><Job_Id>77[0].head</Job_Id><Job_Name>{TOKEN}-0</Job_Name>"
    "<job_state>R</job_state></Job>",
    "lsf": json.dumps({"COMMAND": "bjobs", "RECORDS": [_LSF_ROW | {"PEND_REASON": "full"}]}),
    "drmaa": 'answer: {"result": [["77.1", "running"], ["77.2", "queued_active"]]}\n',
}
ACCOUNTED = (
    f"=====\njobname {TOKEN}\njobnumber 77\ntaskid 1\nslots 2\nfailed 37 : enforced h_rt limit\n"
    "exit_status 137\nru_wallclock 5s\nmaxvmem 1.5GB\ncategory -l h_rt=120,h_vmem=1G\n"
)


def odd(text, chance):
    before, brace, rest = text.partition("{")
    if brace and chance.random() < 0.5:
        return before + json.dumps(reshaped(json.loads(brace + rest), chance))
    return mangled(text, chance)


@pytest.mark.parametrize("name", NAMES)
def test_an_odd_answer_to_a_submission_gives_ids_that_it_holds_or_none(name, seed):
    chance = random.Random(seed)
    assert len(submit(name, Replies(any=ACCEPTED[name]), count=2)) == 2
    for _ in range(200):
        reply = Reply(chance.choice([0, 0, 0, 1, -9]), odd(ACCEPTED[name], chance), "")
        with contextlib.suppress(NoAnswer, Busy, Rejected):
            ids = submit(name, Replies(any=reply), count=2)
            assert len(set(ids)) == 2, reply
            assert all(type(it) is str and it for it in ids), reply
            assert reply.status == 0 or name in ("lsf", "drmaa")  # their words settle it
            if name != "drmaa":  # whose ids have any form
                assert re.match("[0-9]+", ids[0])[0] in re.findall("[0-9]+", reply.stdout), reply


@pytest.mark.parametrize("name", NAMES)
def test_an_odd_list_ends_no_job(name, seed):
    chance, scheduler = random.Random(seed), schedulers.load(name)
    ids = submit(name, Replies(any=ACCEPTED[name]), count=2)
    assert scheduler.poll(ids, Replies(any=LISTED[name]))[0].id == ids[0]
    for _ in range(200):
        text = odd(LISTED[name], chance)
        call = Replies(any=text, qacct=mangled(ACCOUNTED, chance))
        with contextlib.suppress(NoAnswer):
            for job in scheduler.poll(ids, call):
                assert job.state != "ended", text
                assert [type(it) for it in job[:5]] == [str, str, str, int, str], text
        assert {job.id for job in scheduler.explain(ids, call)} <= set(ids)


def test_a_mangled_report_of_cards_is_read_or_is_no_xml(seed):
    chance = random.Random(seed)
    sliced = (
        "<mig_mode><current_mig>Enabled</current_mig></mig_mode><mig_device><index>0</index>"
        "<gpu_instance_id>1</gpu_instance_id></mig_device></gpu>"
    )
    clean = report({}, {"pid": 7, "used": 900}).replace("</gpu>", sliced, 1)
    listing = "GPU 0: Card (UUID: GPU-0)\n  MIG 1g Device 0: (UUID: MIG-a)\n"
    assert [it.id for it in cards.parse(clean.encode(), listing)] == ["MIG-a", "GPU-1"]
    for _ in range(500):
        with contextlib.suppress(ParseError, ValueError):
            found = cards.parse(mangled(clean, chance).encode(), mangled(listing, chance))
            assert all(it.id.startswith(("GPU-", "MIG-")) for it in found)
            visible = {cards.NVIDIA: mangled("0,GPU-1", chance)}
            assert {it.id for it in cards.granted(found, visible, False) if it.total} <= {
                it.id for it in found
            }
