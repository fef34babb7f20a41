"""`python -m sennit.worker ROOT NAME WORKER`, with the engine's socket as standard input."""

import os
import sys

from sennit.model.layout import Layout
from sennit.worker.loop import Worker

Worker(Layout(sys.argv[1], sys.argv[2]), sys.argv[3]).run()
os._exit(0)  # the engine waits for this, and there is nothing to tidy
