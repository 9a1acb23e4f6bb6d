"""The network that decides which frames hold speech. jobs/speech_detector trains it.

Silero alone misses shouts, high voices and whispers, and accepts some animal calls. This network of dilated
convolutions reads Silero's state and a log-mel spectrogram, 1.8 s to each side of a frame.
"""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import rfft, rfftfreq

from scb_dask.audio.clip import RATE
from scb_dask.audio.silero import FRAME, SileroOutput, create_session

WEIGHTS_PATH = Path(__file__).with_name("speech_network.npz")
# In frames, for each residual block's convolution of width 3.
DILATIONS = (1, 2, 4, 8, 16, 24, 1)
HANN = np.hanning(FRAME + 1)[:-1].astype(np.float32)


# Both graphs run on ONNX Runtime, because NumPy's matrix products would leave BLAS threads spinning beside an encoder.
GRAPH_HEADER = '<ir_version: 8, opset_import: ["": 17]>'
LOG_MEL_GRAPH = """
log_mel (float[N, 257] power) => (float[N, 64] log_mel) <float floor = {0.001}, float scale = {0.25}> {
    energies = MatMul(power, filterbank)
    floored = Add(energies, floor)
    logarithm = Log(floored)
    log_mel = Mul(logarithm, scale)
}"""
NETWORK_GRAPH = """
network (float[N, 257] inputs) => (float[N, 1] probability) <int64[1] axis = {0}> {
    hidden = Gemm(inputs, input_weight, input_bias)
    rectified = Relu(hidden)
    projected = Gemm(rectified, projection_weight, projection_bias)
    by_channel = Transpose(projected)
    values_0 = Unsqueeze(by_channel, axis)
    %s
    last = Squeeze(values_%d, axis)
    logit = Gemm <transA = 1> (last, output_weight, output_bias)
    probability = Sigmoid(logit)
}"""
BLOCK_NODES = """
    sum_{index} = Conv <dilations = [{dilation}], pads = [{dilation}, {dilation}]> (
        values_{index}, blocks_{index}_weight, blocks_{index}_bias
    )
    residual_{index} = Relu(sum_{index})
    values_{next_index} = Add(values_{index}, residual_{index})
"""


def predict_speech_probability(frames: np.ndarray, silero_output: SileroOutput) -> np.ndarray:
    """Return the probability of speech, of shape (frames,), for level-normalised frames of shape (frames, FRAME)."""
    return _load_network().run(None, {"inputs": compute_inputs(frames, silero_output)})[0].ravel()


def compute_inputs(frames: np.ndarray, silero_output: SileroOutput) -> np.ndarray:
    """Return shape (frames, 257): 64 log-mel energies for each half of a frame, and Silero's state and probability."""
    padding = np.zeros(FRAME // 4, np.float32)
    windows = sliding_window_view(np.concatenate([padding, frames.ravel(), padding]), FRAME)[:: FRAME // 2]
    (log_mel,) = _load_log_mel().run(None, {"power": np.square(np.abs(rfft(windows * HANN)))})
    return np.hstack([log_mel.reshape(len(frames), -1), silero_output.states, silero_output.probability[:, None]])


@cache
def build_mel_filterbank(band_count: int, max_hz: float) -> np.ndarray:
    """Return triangular filters from 60 Hz to `max_hz`, of shape (FRAME // 2 + 1, band_count)."""
    frequencies = rfftfreq(FRAME, 1 / RATE)
    corners = 700 * np.expm1(np.linspace(np.log1p(60 / 700), np.log1p(max_hz / 700), band_count + 2))
    bands = [np.interp(frequencies, corners[band : band + 3], [0, 1, 0]) for band in range(band_count)]
    return np.column_stack(bands).astype(np.float32)


@cache
def _load_log_mel() -> Any:
    return _build_session(LOG_MEL_GRAPH, {"filterbank": build_mel_filterbank(64, 7600)})


@cache
def _load_network() -> Any:
    with np.load(WEIGHTS_PATH) as arrays:
        weights = {name.replace(".", "_"): array.astype(np.float32) for name, array in arrays.items()}
    blocks = ""
    for index, dilation in enumerate(DILATIONS):
        blocks += BLOCK_NODES.format(index=index, next_index=index + 1, dilation=dilation)
        # From (taps × inputs, outputs) to (outputs, inputs, taps).
        weight = weights[name := f"blocks_{index}_weight"]
        weights[name] = weight.reshape(3, -1, weight.shape[1]).T
    return _build_session(NETWORK_GRAPH % (blocks, len(DILATIONS)), weights)


def _build_session(graph_text: str, constants: dict[str, np.ndarray]) -> Any:
    from onnx import numpy_helper, parser

    model = parser.parse_model(GRAPH_HEADER + graph_text)
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in constants.items())
    return create_session(model.SerializeToString())
