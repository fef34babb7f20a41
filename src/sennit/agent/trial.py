"""A program that loads an order's file and checks its parameters, in a checkout."""

import os
import sys

import msgspec

from sennit.agent import ordering
from sennit.agent.facts import Order
from sennit.agent.home import Home
from sennit.client import starting
from sennit.flow.params import Parameters
from sennit.model.errors import SennitError

order = msgspec.msgpack.decode(sys.stdin.buffer.read(), type=Order)
try:
    source, launch = ordering.launch_of(Home(sys.argv[1]), os.getcwd(), order, "", {})
    with starting.loaded(source, launch) as workflow:
        Parameters(workflow.main).values({}, launch.params)
except SennitError as error:
    sys.exit(f"\0{error}")  # apart from whatever the file printed
