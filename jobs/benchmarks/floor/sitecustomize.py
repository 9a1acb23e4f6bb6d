"""Adds up the processor time that each process spends in the floor. The harness puts this folder on PYTHONPATH."""

import os
import sys
import threading
import time
from functools import cache, reduce, wraps
from importlib.machinery import PathFinder

# Only calls into other libraries. Our decoding, distances, ridge fits and predictions are outside it.
FLOOR = {
    "opensmile.core.lib": [
        f"OpenSMILE.{name}" for name in ("initialize", "external_audio_source_write_data", "run", "free")
    ],
    "onnxruntime": ["InferenceSession.run"],
    "sklearn.ensemble._forest": ["BaseForest.fit"],
    "sklearn.linear_model._coordinate_descent": ["enet_path"],
    "sklearn.svm._base": ["BaseLibSVM.fit"],
    "sklearn.pipeline": ["Pipeline.fit"],
}
inside, seconds = threading.local(), 0.0


@cache
def total_file(pid):
    """By process id, as workers may be forked."""
    return os.open(f"{os.environ['FLOOR_FOLDER']}/{pid}", os.O_WRONLY | os.O_CREAT)


def counted(function):
    @wraps(function)
    def call(*arguments, **options):
        global seconds
        if getattr(inside, "now", False):
            return function(*arguments, **options)
        inside.now, began = True, time.thread_time()
        try:
            return function(*arguments, **options)
        finally:
            inside.now, seconds = False, seconds + time.thread_time() - began
            # Written each time, as workers are killed when a run ends.
            os.pwrite(total_file(os.getpid()), b"%20.6f" % seconds, 0)

    return call


class Finder:
    """Wraps functions as their modules load, so that measuring imports nothing early."""

    @staticmethod
    def find_spec(name, path=None, target=None):
        if name not in FLOOR or not (spec := PathFinder.find_spec(name, path)):
            return None
        load = spec.loader.exec_module

        def load_and_wrap(module):
            load(module)
            for *owners, function in (entry.split(".") for entry in FLOOR[name]):
                owner = reduce(getattr, owners, module)
                setattr(owner, function, counted(getattr(owner, function)))

        spec.loader.exec_module = load_and_wrap
        return spec


sys.meta_path.insert(0, Finder)
