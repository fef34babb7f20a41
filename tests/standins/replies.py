"""Written replies in place of a scheduler's programs, for what no real one says on demand."""

from sennit.sites import schedulers
from sennit.sites.schedulers.base import Reply, Request

TOKEN = "t0123456789ab"
NAMES = list(schedulers.BUILT_IN)


class Replies:
    """A `call` that answers by program: a text is its output, and an exception is raised."""

    def __init__(self, **answers):
        self.answers, self.calls, self.inputs = answers, [], []

    def __call__(self, argv, stdin="", env=None):
        self.calls.append(list(argv))
        self.inputs.append(stdin)
        program = "bsub" if argv[0] == "sh" else argv[0]
        answer = self.answers.get(program, self.answers.get("any"))
        assert answer is not None, f"{program} was not expected"
        if isinstance(answer, Exception):
            raise answer
        return answer if isinstance(answer, Reply) else Reply(0, answer, "")


def failure(words, status=1):
    return Reply(status, "", words + "\n")


def submit(name, call, **fields):
    return schedulers.load(name).submit(Request(TOKEN, "job.sh", **fields), call)


def poll(name, ids=(), **answers):
    return {job.id: job for job in schedulers.load(name).poll(ids, Replies(**answers))}


def explain(name, ids, **answers):
    return {job.id: job for job in schedulers.load(name).explain(ids, Replies(**answers))}


def verdicts(jobs):
    return {id: (job.state, job.cause) if job.cause else job.state for id, job in jobs.items()}
