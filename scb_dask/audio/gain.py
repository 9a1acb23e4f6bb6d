"""The gain that brings floating-point samples, which can have any level, into the range of 16-bit audio."""

from collections.abc import Iterable

import numpy as np

from scb_dask.audio.clip import SHORTEST, Block, Seconds

# -1 dBFS leaves headroom for the resampler's overshoot.
TARGET_PEAK = 10 ** (-1 / 20)
# A peak in this range is that of 16-bit integers that were converted to floats without scaling.
MIN_INT16_PEAK, INT16_SCALE = 256, 32768
# Under -60 dBFS, soft speech would fall below the threshold of silence.
MIN_PEAK = 1e-3
# Speech exceeds its noise floor by this factor (10 dB). Dither and stationary noise do not, and are never amplified.
MIN_PEAK_TO_FLOOR = 3.0
FLOOR_PERCENTILE = 10
# A frame that exceeds the loudest SHORTEST seconds by this factor (40 dB) is an impulse or damage, and sets no gain.
MAX_PEAK_TO_SUSTAINED = 100.0
FRAME_SECONDS: Seconds = 0.01


def compute_gain(blocks: Iterable[Block]) -> float:
    """Return one factor for all channels of float `blocks`. It is 1 where they peak between -60 and 0 dBFS."""
    frame_peaks = np.concatenate([np.empty(0), *map(_compute_frame_peaks, blocks)])
    frame_peaks = np.sort(frame_peaks[np.isfinite(frame_peaks) & (frame_peaks > 0)])
    if not frame_peaks.size:
        return 1.0
    sustained_peak = frame_peaks[-round(SHORTEST / FRAME_SECONDS) :][0]
    peak = float(frame_peaks[frame_peaks / MAX_PEAK_TO_SUSTAINED <= sustained_peak][-1])
    if MIN_INT16_PEAK < peak <= INT16_SCALE:
        return 1 / INT16_SCALE
    is_faint_signal = MIN_PEAK > peak > MIN_PEAK_TO_FLOOR * np.percentile(frame_peaks, FLOOR_PERCENTILE)
    return TARGET_PEAK / peak if peak > 1 or is_faint_signal else 1.0


def apply_gain(block: Block, gain: float) -> Block:
    """Return the scaled block, with impulses clipped to full scale. Samples that are not finite stay so."""
    if gain == 1 and block.samples.min(initial=0) >= -1 and block.samples.max(initial=0) <= 1:
        return block
    scaled = np.multiply(block.samples, gain, dtype=np.float64)
    return Block(block.rate, np.clip(scaled, -1, 1, out=scaled, where=np.isfinite(scaled)).astype(np.float32))


def _compute_frame_peaks(block: Block) -> np.ndarray:
    frame_starts = np.arange(0, block.samples.shape[1], max(round(FRAME_SECONDS * block.rate), 1))
    return np.maximum.reduceat(np.abs(block.samples), frame_starts, axis=1).max(axis=0)
