"""The 2-D acoustic wave equation by finite differences, and its adjoint."""

from dataclasses import dataclass

import numpy as np

SPACING = 10.0  # m
TIME_STEP = 0.002  # s; stable up to 3,500 m/s
FREQUENCY = 15.0  # Hz
BACKGROUND = 2500.0  # m/s
SPONGE = 10  # cells along each edge that absorb the waves
STRIDE = 4  # time steps between the snapshots that are kept for the gradient


@dataclass(frozen=True)
class Survey:
    """A square of `size` cells a side, with sources and receivers on a ring."""

    size: int
    events: int

    @property
    def steps(self):
        return round((2 / FREQUENCY + self.size * SPACING / BACKGROUND) / TIME_STEP)

    @property
    def receivers(self):
        return self.ring(np.arange(32) / 32)

    def source(self, event):
        return self.ring(np.array([(event + 0.3) / self.events]))

    def ring(self, turns):
        centre, angles = (self.size - 1) / 2, 2 * np.pi * turns
        radius = centre - SPONGE
        return tuple(np.rint(centre + radius * f(angles)).astype(int) for f in (np.sin, np.cos))


def true_model(size):
    """Wave speeds with a fast body and a slow one."""
    z, x = np.mgrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j]
    fast = np.exp(-((((x + 0.22) ** 2 + (z + 0.16) ** 2) / 0.035) ** 2))
    slow = np.exp(-((((x - 0.22) ** 2 + (z - 0.16) ** 2) / 0.035) ** 2))
    return BACKGROUND + 200 * (fast - slow)


def propagate(model, cells, signals):
    """Inject signals at some cells. For each time step, yield the pressure and what drove it."""
    ramp = np.maximum(0, 1 - np.arange(len(model)) / SPONGE) ** 2
    damping = 0.3 * np.add.outer(ramp + ramp[::-1], ramp + ramp[::-1])
    courant = (model * TIME_STEP / SPACING) ** 2
    before = now = np.zeros_like(model)
    for signal in signals:
        drive = np.zeros_like(model)
        neighbours = now[:-2, 1:-1] + now[2:, 1:-1] + now[1:-1, :-2] + now[1:-1, 2:]
        drive[1:-1, 1:-1] = neighbours - 4 * now[1:-1, 1:-1]
        np.add.at(drive, cells, signal)
        before, now = now, (2 * now - (1 - damping) * before + courant * drive) / (1 + damping)
        yield now, drive


def forward(model, survey, event):
    """The traces at the receivers, and the wavefield that `gradient` needs."""
    phase = (np.pi * (FREQUENCY * TIME_STEP * np.arange(survey.steps) - 1)) ** 2
    ricker = (1 - 2 * phase) * np.exp(-phase)
    receivers, traces, wavefield = survey.receivers, [], []
    for pressure, drive in propagate(model, survey.source(event), ricker):
        traces.append(pressure[receivers])
        wavefield.append(drive)
    return np.array(traces), np.array(wavefield[::STRIDE], dtype=np.float32)


def misfit(residual):
    return float(np.sum(residual**2) / 2)


def gradient(model, survey, residual, wavefield):
    """The misfit's derivative by each cell's speed: the residual is sent back in reversed time."""
    backward = [pressure for pressure, _ in propagate(model, survey.receivers, residual[::-1])]
    return 2 * STRIDE / model * np.sum(backward[::-STRIDE] * wavefield, axis=0)


def smooth(field, passes):
    for axis in (0, 1) * passes:
        field = (np.roll(field, 1, axis) + 2 * field + np.roll(field, -1, axis)) / 4
    return field
