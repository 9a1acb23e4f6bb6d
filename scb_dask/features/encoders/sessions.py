"""Run graphs on ONNX Runtime, which is imported only once features are computed."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from scb_dask.errors import ScbError
from scb_dask.features.encoders import gpu

CUDA = "CUDAExecutionProvider"
ERRORS_ONLY = 3


class Chain:
    """Graphs, as files or bytes, each of which reads the output of the one before."""

    def __init__(self, graphs: Sequence[Path | bytes], device: str) -> None:
        self.sessions = [_session(graph, device) for graph in graphs]

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        batch = frames[None]
        for session in self.sessions:
            (batch,) = session.run(None, {"input": batch})
        return batch[0]


def check_gpu() -> None:
    import onnxruntime

    if CUDA not in onnxruntime.get_available_providers():
        raise ScbError(
            "--device cuda needs an NVIDIA GPU and onnxruntime-gpu, which is not installed. "
            'Run pip uninstall onnxruntime, then pip install "onnxruntime-gpu[cuda,cudnn]", or use --device cpu.'
        )
    gpu.count()


def _session(graph: Path | bytes, device: str) -> Any:
    import onnxruntime

    if device == "cpu":
        return onnxruntime.InferenceSession(graph, _options(), providers=["CPUExecutionProvider"])
    onnxruntime.preload_dlls()
    # TF32 keeps 10 bits of each number, so its features would not be float32's.
    provider = CUDA, {"device_id": gpu.claim(), "use_tf32": 0}
    session = onnxruntime.InferenceSession(graph, _options(), providers=[provider])
    if CUDA not in session.get_providers():
        raise ScbError('onnxruntime-gpu cannot load CUDA or cuDNN. Run pip install "onnxruntime-gpu[cuda,cudnn]".')
    return session


@cache
def _options() -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = ERRORS_ONLY
    # The graphs are written with the fused operators, and clips differ in length, so there is nothing to plan.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_mem_pattern = False
    # With an arena each, every layer would keep its own working memory.
    memory = onnxruntime.OrtMemoryInfo(
        "Cpu", onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, onnxruntime.OrtMemType.DEFAULT
    )
    onnxruntime.create_and_register_allocator(memory, onnxruntime.OrtArenaCfg({}))
    options.add_session_config_entry("session.use_env_allocators", "1")
    return options
