"""What the lines of a round's witness file prove. They are in the order of events.

began TASK PID WORKER_PID KEEPER    an attempt; its keeper is its job, or else its worker
ended TASK PID                      it has done all of its work
finished TASK                       a flow has its result, or a spool has its success
hit PID_OR_KEEPER                   the soak is about to kill that
full, room                          the disk is about to fill; it has room again
engine PID                          an engine has entered the flow
"""

from dataclasses import dataclass


@dataclass
class Attempt:
    task: str
    pid: str
    worker: str
    keeper: str
    met_full_disk: bool
    has_ended: bool = False


class Testimony:
    def __init__(self, text):
        self.attempts, self.engines, self.repeats = [], [], []
        self.latest, self.finished, self.hit, is_full = {}, set(), set(), False
        for line in text.split("\n")[:-1]:
            match line.split():
                case ["began", task, *who]:
                    self._on_began(Attempt(task, *who, is_full))
                case ["ended", task, pid]:
                    self._on_ended(task, pid)
                case ["finished", task]:
                    self.finished.add(task)
                case ["hit", victim]:
                    self.hit.add(victim)
                case ["full" | "room" as word]:
                    is_full = word == "full"
                    for attempt in self.latest.values():
                        attempt.met_full_disk = True
                case ["engine", pid]:
                    self.engines.append(pid)

    def _on_began(self, attempt):
        last = self.latest.get(attempt.task)
        if attempt.task in self.finished:
            self.repeats.append(f"{attempt.task} ran again after it had finished")
        elif last and not self._is_harmed(last):
            self.repeats.append(f"{attempt.task} ran again, although no fault had touched it")
        self.latest[attempt.task] = attempt
        self.attempts.append(attempt)

    def _on_ended(self, task, pid):
        if self.latest[task].pid == pid:
            self.latest[task].has_ended = True
        else:
            self.repeats.append(f"{task} ran twice at once")

    def _is_harmed(self, attempt):
        could_not_write = attempt.met_full_disk and not attempt.has_ended
        return could_not_write or bool({attempt.pid, attempt.keeper} & self.hit)

    @property
    def running(self):
        return [it for it in self.latest.values() if not it.has_ended and not self._is_harmed(it)]

    @property
    def completed(self):
        return sorted(task for task, attempt in self.latest.items() if attempt.has_ended)
