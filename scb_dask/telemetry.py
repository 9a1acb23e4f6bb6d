"""Disable the telemetry that dependencies enable by default."""

import os
import sys
from importlib import import_module

OPT_OUT_VARIABLES = {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}


def disable_telemetry() -> None:
    """Opt this process and its children out of ONNX Runtime's and huggingface_hub's telemetry.

    The package calls this on import, which precedes the import of any of its modules, in the client and on a worker.
    Both libraries read their variable once, on import, so one that is already imported is reconfigured directly.
    ONNX Runtime has by then queued its initialisation event, which its API cannot withdraw.
    """
    os.environ.update(OPT_OUT_VARIABLES)
    # import_module waits for an import that another thread has not finished.
    if sys.modules.get("onnxruntime"):
        import_module("onnxruntime").disable_telemetry_events()
    if sys.modules.get("huggingface_hub.constants"):
        vars(import_module("huggingface_hub.constants"))["HF_HUB_DISABLE_TELEMETRY"] = True
