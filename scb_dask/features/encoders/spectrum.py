"""The spectrogram that Whisper was trained on."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from scb_dask.audio.clip import RATE

FRAME = 400
HOP = 160
BINS = FRAME // 2 + 1
# NumPy's FFT is fastest when it scales its result, so the window makes up for that.
SCALED_HANN = (np.hanning(FRAME + 1)[:-1] * FRAME).astype(np.float32)
# Larger temporary arrays come fresh from the system each time, and touching them costs more than the FFT.
FRAMES_AT_ONCE = 64
# Slaney's mel scale is linear up to this point, and logarithmic above.
KNEE_HZ = 1000.0
KNEE_MEL = 15.0
LOG_STEP = np.log(6.4) / 27


def power_spectrum(signal: np.ndarray) -> np.ndarray:
    """Shape (frame, bin), with a frame centred on every 10 ms."""
    frames = sliding_window_view(np.pad(signal, FRAME // 2, "reflect"), FRAME)[::HOP][:-1]
    power = np.empty((len(frames), BINS), np.float32)
    for first in range(0, len(frames), FRAMES_AT_ONCE):
        some = slice(first, first + FRAMES_AT_ONCE)
        np.abs(np.fft.rfft(frames[some] * SCALED_HANN, norm="forward"), out=power[some])
    return np.square(power, out=power)


def mel_filters(bands: int) -> np.ndarray:
    """Triangles of equal area, of shape (bin, band)."""
    mels = np.linspace(0, KNEE_MEL + np.log(RATE / 2 / KNEE_HZ) / LOG_STEP, bands + 2)
    edges = KNEE_HZ * np.where(mels < KNEE_MEL, mels / KNEE_MEL, np.exp((mels - KNEE_MEL) * LOG_STEP))
    low, centre, high = edges[:-2], edges[1:-1], edges[2:]
    frequencies = np.linspace(0, RATE / 2, BINS)[:, None]
    triangles = np.minimum((frequencies - low) / (centre - low), (high - frequencies) / (high - centre))
    return (np.maximum(triangles, 0) * 2 / (high - low)).astype(np.float32)
