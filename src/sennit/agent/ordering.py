"""From an order to an ordinary run."""

import os

from sennit import formats
from sennit.agent.facts import Link, Order
from sennit.agent.home import Home
from sennit.agent.launching import Launcher
from sennit.client import starting
from sennit.model.errors import UsageError
from sennit.model.launch import Launch
from sennit.model.layout import Layout, within
from sennit.model.records import Param


def layout_of(folder: str, order: Order) -> Layout:
    return Layout(folder, formats.default_name(os.path.join(folder, order.file)))


def launch_of(
    home: Home, folder: str, order: Order, agent: str, options: starting.Options
) -> tuple[str, Launch]:
    """`folder` holds the files of the order's commit."""
    source = os.path.join(folder, order.file)
    if not within(os.path.realpath(formats.file_of(source)), os.path.realpath(folder)):
        raise UsageError(
            f"{order.file} is a link that leads out of the repository. Commit the file."
        )
    params = order.params | {name: Param(text) for name, text in order.typed.items()}
    launch = starting.make_launch(
        source, {**options, "dir": folder, "params": params, "redo": True}
    )
    link = Link(order.file, agent, order.commit, order.atom)
    launch.agent = Launcher(home, order.commit, (*order.chain, link))
    return source, launch
