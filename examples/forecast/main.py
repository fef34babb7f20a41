"""What the agents rerun at each tick: a forecast for every cycle that still matters."""

import sennit


async def main(node: sennit.Node) -> None:
    for cycle in sennit.cycles("0 */6 * * *", window="12h", late="1h"):
        await node.launch("forecast.py", atom=f"forecast-{cycle.id}", params={"start": cycle.id})
