"""The rotating shallow-water equations on a periodic square, by centred differences.

A state is the surface's height above its mean, and the winds to the east and the north.
"""

import numpy as np

GRAVITY, CORIOLIS = 9.81, 1e-4
DEPTH, WIDTH = 5500.0, 6e6  # metres


def refine(coarse: np.ndarray, size: int) -> np.ndarray:
    """Fourier interpolation to a finer grid."""
    before = size // 2 - len(coarse) // 2
    spectrum = np.pad(np.fft.fftshift(np.fft.fft2(coarse)), (before, size - len(coarse) - before))
    return np.fft.ifft2(np.fft.ifftshift(spectrum)).real * (size / len(coarse)) ** 2


def slope(field: np.ndarray, axis: int) -> np.ndarray:
    return (np.roll(field, -1, axis) - np.roll(field, 1, axis)) * len(field) / (2 * WIDTH)


def balanced(height: np.ndarray) -> np.ndarray:
    """With the geostrophic winds, which blow along the contours."""
    scale = GRAVITY / CORIOLIS
    return np.stack([height, -scale * slope(height, 0), scale * slope(height, 1)])


def tendency(state: np.ndarray, terrain: np.ndarray) -> np.ndarray:
    height, east, north = state
    depth, spin = DEPTH + height - terrain, CORIOLIS + slope(north, 1) - slope(east, 0)
    head = GRAVITY * height + (east**2 + north**2) / 2
    inflow = -slope(depth * east, 1) - slope(depth * north, 0)
    return np.stack([inflow, spin * north - slope(head, 1), -spin * east - slope(head, 0)])


def energy(state: np.ndarray, terrain: np.ndarray) -> float:
    height, east, north = state
    return float(
        ((DEPTH + height - terrain) * (east**2 + north**2) + GRAVITY * height**2).mean() / 2
    )


def advance(state: np.ndarray, terrain: np.ndarray, seconds: float) -> np.ndarray:
    """Three Runge-Kutta stages, in steps too short for a gravity wave to cross a cell."""
    steps = int(seconds * np.sqrt(GRAVITY * DEPTH) * len(terrain) / WIDTH / 0.3) + 1
    for _ in range(steps):
        stage = state
        for share in (1 / 3, 1 / 2, 1):
            stage = state + share * seconds / steps * tendency(stage, terrain)
        state = stage
    return state
