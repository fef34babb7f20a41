"""The text of `sennit agents`."""

import os

import click

from sennit.cli import common
from sennit.client.views import View
from sennit.model.units import plural


def print_members(view: View) -> None:
    if not view.running:
        click.echo(f"The agent {view.agent} is not running. This is what it last knew.\n")
    rows = [
        [
            it.name + " (this one)" * it.is_self,
            it.state + ", drained" * it.drained,
            f"{it.phi:.1f}",
            str(it.priority),
            (it.commit or "")[:10],
            it.address or "",
        ]
        for it in view.members
    ]
    common.print_table([["AGENT", "STATE", "PHI", "PRIORITY", "COMMIT", "ADDRESS"], *rows])
    for member in view.members:
        for fault in member.faults:
            click.echo(f"{member.name}: {fault}")
    for host in view.refused:
        click.echo(f"Messages from {host} are refused. Has it the same key?")


def print_atoms(view: View, most: int | None) -> None:
    old = {it.atom for it in view.atoms if it.state in ("done", "cancelled")}
    hidden = set(sorted(old)[:-most]) if most else set()
    rows = [
        [
            it.atom,
            it.state + f" ({plural(it.failures, 'failure')})" * bool(it.failures),
            it.agent or "",
            it.commit[:10],
            common.describe_counts(it.counts),
        ]
        for it in view.atoms
        if it.atom not in hidden
    ]
    click.echo()
    common.print_table([["ATOM", "STATE", "AGENT", "COMMIT", "TASKS"], *rows])
    if hidden:
        click.echo(f"--all lists {len(hidden):,} more that are finished.")
    if view.cycles:
        click.echo()
        rows = [[it.cycle, it.event, it.schedule] for it in view.cycles[-(most or 0) :]]
        common.print_table([["CYCLE", "WAS", "SCHEDULE"], *rows])


def print_atom(view: View) -> None:
    steps = [
        f"{it.atom or it.by}{f' at {it.commit[:10]}' * bool(it.commit)} on {it.agent}"
        for it in view.chain
    ]
    lines = {
        "state": view.state + f" on {view.agent}" * bool(view.agent),
        "failures": view.failures,
        "message": view.message,
        "file": f"{view.file} at {view.commit}",
        "parameters": ", ".join(f"{name}={it!r}" for name, it in view.params.items()),
        "launched by": " -> ".join(steps),
        "launched": ", ".join(view.launched),
        "result": "" if view.result is None else repr(view.result),
        "folder here": view.dir,
        "tasks": common.describe_counts(view.counts),
    }
    click.echo(view.atom)
    common.say("\n".join(f"  {name + ':':13}{it}" for name, it in lines.items() if it))
    rows = []
    for path, graph in view.graphs.items():
        names = {it.id: it.name for it in graph.nodes}
        for node in graph.nodes:
            after = ", ".join(names[source] for source, target in graph.edges if target == node.id)
            rows.append([os.path.join(path, node.name), node.state, str(node.tasks), after])
    if rows:
        click.echo()
        common.print_table([["NODE", "STATE", "TASKS", "AFTER"], *rows])
