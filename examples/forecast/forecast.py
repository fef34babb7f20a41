"""One forecast: gather, pre-process, run the model, and publish each hour as it comes."""

import asyncio
import json
import os
import zipfile

import numpy as np
import shallow_water as water
import upstream

import sennit


def gather(start: str, field: str) -> None:
    file = f"input/{field}.npz"
    if not os.path.exists(file):
        upstream.fetch(start, field, file)
    try:
        with np.load(file) as archive:
            if not np.isfinite(archive["values"]).all():
                raise ValueError("it has gaps")
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        os.remove(file)  # so that the next attempt fetches it again
        raise ValueError(f"{file} is malformed: {error}") from None


def interpolate(field: str, *, size: int) -> None:
    with np.load(f"input/{field}.npz") as archive:
        np.save(f"grid/{field}.npy", water.refine(archive["values"], size))


def model(*, hours: int) -> None:
    terrain = np.load("grid/terrain.npy")
    state = water.balanced(np.load("grid/height.npy"))
    for hour in range(1, hours + 1):
        state = water.advance(state, terrain, 3600)
        np.save("model/draft.npy", state)
        os.replace("model/draft.npy", f"model/{hour:03}.npy")  # so a chunk is never seen in part


def summarise(hour: int) -> dict[str, float]:
    height, east, north = np.load(f"model/{hour:03}.npy")
    product = {
        "hour": hour,
        "mean_height": float(height.mean()),
        "lowest": float(height.min()),
        "strongest_wind": float(np.hypot(east, north).max()),
    }
    with open(f"products/{hour:03}.json", "w") as file:
        json.dump(product, file)
    return product


async def main(
    node: sennit.Node, *, start: str = "20270101T0000Z", hours: int = 12, size: int = 128
) -> float:
    """Returns the strongest wind of the forecast, in metres a second."""
    grids = []
    for field in ("terrain", "height"):
        coarse, fine = f"input/{field}.npz", f"grid/{field}.npy"
        node.add(gather, start, field, name=f"gather/{field}", outputs=coarse, retries=3)
        node.add(interpolate, field, name=f"interpolate/{field}", inputs=coarse, outputs=fine)
        grids.append(fine)
    chunks = [f"model/{hour:03}.npy" for hour in range(1, hours + 1)]
    running = node.add(model, name="model", inputs=grids, outputs=chunks)

    async def publish(hour: int) -> dict[str, float]:
        await node.wait_for(chunks[hour - 1], producer=running, settle=0)
        file = f"products/{hour:03}.json"
        return await node.add(summarise, hour, name=f"publish/{hour:03}", outputs=file)

    products = await asyncio.gather(*map(publish, range(1, hours + 1)))
    return max(it["strongest_wind"] for it in products)
