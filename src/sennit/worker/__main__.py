"""A local worker, with its name as the argument and its engine's socket as standard input."""

import os
import select
import socket
import sys

from sennit.model.layout import Layout
from sennit.system import files
from sennit.system.spawning import hear_run
from sennit.worker import runner  # noqa: F401  (it loads while the engine does)
from sennit.worker.loop import ENGINE, Worker

os.setsid()  # conda's Pythons cannot have posix_spawn do it
if not select.select([ENGINE], [], [], 0)[0]:  # time to spare, which runners need not spend again
    import ctypes  # noqa: F401

    import cloudpickle  # noqa: F401

channel = socket.socket(fileno=ENGINE)
if run := hear_run(channel):
    layout, name = Layout(*run), sys.argv[1]
    log = files.open_to_append(layout.worker_file(name, "log"))
    for stream in (1, 2):
        os.dup2(log, stream)
    os.close(log)
    Worker(layout, name).run()
os._exit(0)  # the engine waits for this, and there is nothing to tidy
