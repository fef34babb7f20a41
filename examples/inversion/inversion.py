"""A 2-D acoustic full-waveform inversion. Each iteration rewrites model.npy in place."""

import asyncio
from itertools import chain

import acoustics
import numpy as np
from acoustics import Survey

import sennit

MODEL = "../model.npy"  # tasks work in a folder of their flow's, one level down


def observed(event):
    return f"../data/observed_{event}.npy"


def observe(survey, event):
    traces, _ = acoustics.forward(acoustics.true_model(survey.size), survey, event)
    np.save(observed(event), traces)


def start(survey):
    np.save(MODEL, np.full((survey.size, survey.size), acoustics.BACKGROUND))


def forward(survey, event, saved):
    traces, wavefield = acoustics.forward(np.load(MODEL), survey, event)
    residual = traces - np.load(observed(event))
    np.savez(saved, residual=residual, wavefield=wavefield)
    return acoustics.misfit(residual)


def adjoint(survey, saved):
    return acoustics.gradient(np.load(MODEL), survey, **np.load(saved))


def descent(gradients, *, smoothing):
    """A direction of largest entry 1, so that a step is in m/s."""
    total = acoustics.smooth(sum(gradients), smoothing)
    return -total / np.abs(total).max()


def trial(survey, direction, step):
    """The misfits that this step would leave, of this rank's events."""
    model = np.load(MODEL) + step * direction
    return [
        acoustics.misfit(acoustics.forward(model, survey, event)[0] - np.load(observed(event)))
        for event in sennit.deal(range(survey.events))
    ]


def update(direction, step):
    np.save(MODEL, np.load(MODEL) + step * direction)


def draw(misfits):
    from matplotlib.figure import Figure

    model = np.load("model.npy")
    figure = Figure(figsize=(9, 2.7), layout="constrained")
    left, middle, right = figure.subplots(1, 3)
    scale = {"cmap": "RdBu", "vmin": 2280, "vmax": 2720}
    scale["extent"] = np.array([0, 1, 1, 0]) * len(model) * acoustics.SPACING
    left.imshow(acoustics.true_model(len(model)), **scale)
    left.set(title="True model", xlabel="m", ylabel="m")
    figure.colorbar(middle.imshow(model, **scale), label="wave speed (m/s)")
    middle.set(title="Inverted model", xlabel="m")
    right.semilogy(np.divide(misfits, misfits[0]), "o-")
    right.set(title="Relative misfit", xlabel="iteration")
    figure.savefig("result.png", dpi=80)


async def prepare(node: sennit.Node, survey: Survey):
    node.add(start, survey, name="start", outputs=[MODEL])
    for event in range(survey.events):
        node.add(observe, survey, event, name=f"observe_{event}", outputs=[observed(event)])


async def iteration(node: sennit.Node, survey: Survey, step: float, *, ranks: int = 0):
    """Returns the misfits before and after, and the step that was taken."""
    misfits, gradients = [], []
    for event in range(survey.events):
        saved = f"forward_{event}.npz"
        files = {"inputs": [MODEL, observed(event)], "outputs": [saved]}
        misfits.append(node.add(forward, survey, event, saved, name=f"forward_{event}", **files))
        gradients.append(
            node.add(adjoint, survey, saved, name=f"adjoint_{event}", inputs=[MODEL, saved])
        )
    direction = node.add(descent, gradients, name="descent")
    before = sum(await asyncio.gather(*misfits))

    # Try three steps at once, and shorter ones if none of them lowers the misfit.
    options = {"inputs": [MODEL, *map(observed, range(survey.events))], "mpi": ranks or None}
    for scale in (1, 1 / 8, 1 / 64):
        steps = [step * scale * factor for factor in (0.5, 1, 2)]
        trials = [
            node.add(trial, survey, direction, it, name=f"trial_{it:g}", **options) for it in steps
        ]
        # Summed in the order of the events, so that the number of ranks changes no bit.
        totals = [sum(chain(*it) if ranks else it) for it in await asyncio.gather(*trials)]
        after, best = min(zip(totals, steps, strict=True))
        if after < before:
            await node.add(update, direction, best, name="update", inputs=[MODEL], outputs=[MODEL])
            return before, after, best
    return before, before, 0


async def main(
    node: sennit.Node,
    *,
    iterations: int = 12,
    size: int = 70,
    events: int = 6,
    smoothing: int = 4,
    ranks: int = 0,
):
    survey, step, misfits = Survey(size, events), 50.0, []
    await node.add(prepare, survey, cwd="data")
    for number in range(iterations):
        before, after, step = await node.add(iteration, survey, step, cwd=f"iter_{number:02}")
        print(f"iter_{number:02}: misfit {before:.3g} -> {after:.3g}, step {step:g} m/s")
        misfits[-1:] = before, after
        if not step:
            break
    node.add(draw, misfits, name="draw", inputs=["model.npy"], outputs=["result.png"])
