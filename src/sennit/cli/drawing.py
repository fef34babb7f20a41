"""A run's graph as DOT or Mermaid. Names appear only as quoted labels."""

from collections.abc import Callable, Iterator

from sennit.client.views import View

_COLOURS = {
    "done": "#b7e4c7",
    "running": "#a8d5ff",
    "queued": "#fff3b0",
    "waiting": "#eeeeee",
    "failed": "#ffadad",
    "blocked": "#ffd6a5",
    "stopped": "#cccccc",
}
Draw = Callable[[str, View], str]


def _nested(
    graph: View, opening: Draw, leaf: Draw, closing: str
) -> tuple[list[str], list[tuple[str, str]]]:
    ids = {node.path: f"n{number}" for number, node in enumerate(graph.nodes)}
    children: dict[str, list[View]] = {}
    for node in graph.nodes:
        children.setdefault(node.parent if node.parent in ids else "", []).append(node)

    def lines(parent: str, indent: str) -> Iterator[str]:
        for node in children.get(parent, ()):
            if node.kind == "flow":
                yield indent + opening(ids[node.path], node)
                yield from lines(node.path, indent + "  ")
                yield indent + closing
            else:
                yield indent + leaf(ids[node.path], node)

    return list(lines("", "  ")), [(ids[before], ids[after]) for before, after in graph.edges]


def dot(graph: View) -> str:
    def label(node: View) -> str:
        text: str = node.path.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
        return f'"{text}"'

    def opening(name: str, node: View) -> str:
        return f"subgraph cluster_{name} {{ label={label(node)}; {name} [shape=point];"

    def leaf(name: str, node: View) -> str:
        if node.kind == "join":
            return f"{name} [shape=point];"
        return f'{name} [label={label(node)}, fillcolor="{_COLOURS[node.state]}"];'

    nodes, edges = _nested(graph, opening, leaf, "}")
    flows = {f"n{number}" for number, node in enumerate(graph.nodes) if node.kind == "flow"}

    def arrow(before: str, after: str) -> str:
        ends = {"ltail": before, "lhead": after}
        clipped = [f" [{key}=cluster_{name}]" for key, name in ends.items() if name in flows]
        return f"  {before} -> {after}{''.join(clipped)};"

    head = 'digraph sennit {\n  compound=true; node [shape=box, style="rounded,filled"];'
    return "\n".join([head, *nodes, *(arrow(*edge) for edge in edges), "}"])


def mermaid(graph: View) -> str:
    def label(node: View) -> str:
        return (
            '"'
            + "".join(it if it.isalnum() or it in "_-./ " else f"#{ord(it)};" for it in node.path)
            + '"'
        )

    def leaf(name: str, node: View) -> str:
        return f'{name}((" "))' if node.kind == "join" else f"{name}[{label(node)}]:::{node.state}"

    nodes, edges = _nested(graph, lambda name, node: f"subgraph {name}[{label(node)}]", leaf, "end")
    styles = [f"  classDef {state} fill:{colour}" for state, colour in _COLOURS.items()]
    return "\n".join(["flowchart TD", *nodes, *(f"  {a} --> {b}" for a, b in edges), *styles])
