"""`sennit`, on the login node that $SOAK_NODE names. Its patience with other nodes is cut short."""

import os

from sennit.cli.main import main
from sennit.sites import local
from sennit.store import lease
from sennit.system import processes

processes.host = lambda: os.environ["SOAK_NODE"]
lease.EXPIRY = 1.0
local.SILENCE = 15.0  # three of a worker's heartbeats
main()
