"""openSMILE's feature sets, for any number of windows from one pass."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np
import opensmile
from opensmile.core.lib import OpenSMILE

from scb_dask.audio.clip import RATE
from scb_dask.errors import Reason, ScbError, UnusableAudio
from scb_dask.features.smile_config import WINDOW_SINK, window_components
from scb_dask.features.subclips import to_frames

CONFIGS = Path(opensmile.__file__).parent / "core" / "config"
WHOLE_SINK = opensmile.config.EXTERNAL_OUTPUT_COMPONENT
SOURCE = opensmile.config.EXTERNAL_SOURCE_COMPONENT
SINK_CONFIG = CONFIGS / opensmile.config.EXTERNAL_OUTPUT_SINGLE_CONFIG
OPTIONS = {
    "source": CONFIGS / opensmile.config.EXTERNAL_INPUT_CONFIG,
    "sink": SINK_CONFIG,
    "sampleRate": RATE,
    "bufferModeConf": CONFIGS / "shared/BufferMode.conf.inc",
    "bufferModeRbConf": CONFIGS / "shared/BufferModeRb.conf.inc",
    "frameModeFunctionalsConf": CONFIGS / "shared/FrameModeFunctionals.conf.inc",
}
FRAME_STEP = RATE // 100
# The longest analysis frame is 60 ms, so no frame starts in the last six steps.
FRAMELESS_STEPS = 6


class SmileExtractor:
    def __init__(self, feature_set: str) -> None:
        self.config = CONFIGS / f"{opensmile.FeatureSet[feature_set].value}.conf"
        if not (str(CONFIGS) + tempfile.gettempdir()).isascii():
            raise ScbError(
                f"openSMILE only opens ASCII paths, but it is installed in {CONFIGS} and the temporary folder is "
                f"{tempfile.gettempdir()}. Install under an ASCII path, or set TMPDIR to one."
            )

    @cached_property
    def names(self) -> list[str]:
        with self._instance([]) as smile:
            count = smile.external_sink_get_num_elements(WHOLE_SINK)
            return [smile.external_sink_get_element_name(WHOLE_SINK, index) for index in range(count)]

    def __call__(self, signal: np.ndarray, windows: np.ndarray) -> np.ndarray:
        is_part = (windows != (0, len(signal))).any(axis=1)
        ranges = to_frames(windows[is_part], len(signal), len(signal) // FRAME_STEP - FRAMELESS_STEPS)
        whole, parts = self._run(signal, ranges)
        # openSMILE drops a window that it cannot fill, and all later ones, without an error.
        if len(whole) != 1 or len(parts) != len(ranges):
            raise UnusableAudio(Reason.INVALID_FEATURES)
        features = np.repeat(whole[0], len(windows), axis=0)
        if parts:
            features[is_part] = np.concatenate(parts)
        return features

    @cached_property
    def _windowed_sink(self) -> str:
        return f"\\{{{SINK_CONFIG}}}\n{window_components(self.config)}"

    def _run(self, signal: np.ndarray, ranges: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
        whole: list[np.ndarray] = []
        parts: list[np.ndarray] = []
        with self._instance(ranges.tolist()) as smile:
            smile.external_sink_set_callback_ex(WHOLE_SINK, lambda rows, _: whole.append(rows.copy()))
            if len(ranges):
                smile.external_sink_set_callback_ex(WINDOW_SINK, lambda rows, _: parts.append(rows.copy()))
            smile.external_audio_source_write_data(SOURCE, (signal * 32768).astype(np.int16).tobytes())
            smile.external_audio_source_set_eoi(SOURCE)
            smile.run()
        return whole, parts

    @contextmanager
    def _instance(self, ranges: list[list[int]]) -> Iterator[OpenSMILE]:
        smile = OpenSMILE()
        with ExitStack() as files:
            options = files.enter_context(self._window_options(ranges)) if ranges else {}
            smile.initialize(str(self.config), OPTIONS | options, loglevel=0)
        try:
            yield smile
        finally:
            smile.free()

    @contextmanager
    def _window_options(self, ranges: list[list[int]]) -> Iterator[dict[str, str]]:
        """The file lasts only while openSMILE reads it, as a worker that is killed cannot remove it."""
        descriptor, sink = tempfile.mkstemp(".conf", "scb-")
        try:
            with open(descriptor, "w", encoding="latin-1") as file:
                file.write(self._windowed_sink)
            yield {"sink": sink, "windows": ",".join(f"{first}-{past - 1}" for first, past in ranges)}
        finally:
            os.unlink(sink)
