"""Floor for a Python tool: os.posix_spawn over a DAG, no state kept."""

import os

from common import SLOTS, arguments, result, tasks

workload, n, _ = arguments()
argvs, waiting, children = [], [], [[] for _ in range(n)]
for i, argv, deps in tasks(workload, n):
    argvs.append(argv)
    waiting.append(len(deps))
    for d in deps:
        children[d].append(i)
if workload == "scale":
    result(len(argvs), leave=True)
ready = [i for i in range(n) if not waiting[i]]
running, ok, env = {}, 0, dict(os.environb)
while ready or running:
    while ready and len(running) < SLOTS:
        i = ready.pop()
        running[os.posix_spawn(argvs[i][0], argvs[i], env)] = i
    pid, status = os.wait()
    ok += status == 0
    for c in children[running.pop(pid)]:
        waiting[c] -= 1
        if not waiting[c]:
            ready.append(c)
result(ok)
