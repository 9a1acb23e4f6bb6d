"""Which software made a result."""

import platform
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version

# In a folder of results: which command wrote which of its files.
MARKER = ".scb-output.json"
PACKAGES = ("scb-dask", "opensmile", "scikit-learn", "numpy", "zarr", "dask", "distributed", "av", "soxr")
# A user with a GPU installs the second in place of the first.
RUNTIMES = ("onnxruntime", "onnxruntime-gpu")


@cache
def versions() -> dict[str, str]:
    found = {"python": platform.python_version()} | {package: version(package) for package in PACKAGES}
    for package in RUNTIMES:
        with suppress(PackageNotFoundError):
            found[package] = version(package)
    return found
