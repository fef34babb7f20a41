"""A stand-in for a global centre's server. Its analyses are made up, and its line is bad."""

import io
import os
import zlib

import numpy as np

COARSE = 16


def analysis(start: str, field: str) -> np.ndarray:
    """Smooth heights in metres. The terrain is the same in every cycle."""
    chance = np.random.default_rng(zlib.crc32(start.encode()) if field == "height" else 0)
    waves = np.hypot(*np.meshgrid(*[np.fft.fftfreq(COARSE, 1 / COARSE)] * 2))
    values = np.fft.ifft2(
        np.fft.fft2(chance.normal(size=waves.shape)) * np.exp(-(waves**2) / 4)
    ).real
    return (values - values.mean()) / values.std() * (60 if field == "height" else 150)


def fetch(start: str, field: str, file: str) -> None:
    """The first download of the heights is cut short."""
    whole = io.BytesIO()
    np.savez(whole, values=analysis(start, field))
    is_cut = field == "height" and os.environ["SENNIT_ATTEMPT"] == "1"
    with open(file, "wb") as target:
        target.write(whole.getvalue()[: 500 if is_cut else None])
