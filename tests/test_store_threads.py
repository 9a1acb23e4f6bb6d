"""How many threads zarr starts for a store."""

import subprocess
import sys

import pytest

SCRIPT = """
import os, sys, threading
os.cpu_count = os.process_cpu_count = lambda: 64
import numpy as np, zarr
from scb_dask.store.arrays import Arrays

zarr.create_group(sys.argv[1])
writer, rows = Arrays(sys.argv[1], writable=True), np.arange(2000)
writer.require("features", "float32", {"clip": 2000, "feature": 500}, chunk_rows=10)
thread_count = threading.active_count()
writer.write("features", rows, np.ones((2000, 500)))
for arrays in writer, Arrays(sys.argv[1], writable=False):
    assert arrays.read("features", rows[::3]).all()
print(threading.active_count() - thread_count)
"""


@pytest.mark.slow
def test_one_task_starts_no_thread_pool_on_a_large_machine(tmp_path):
    result = subprocess.run([sys.executable, "-c", SCRIPT, tmp_path], capture_output=True, text=True, check=True)
    assert int(result.stdout) <= 4  # asyncio's executor adds a thread when a call arrives before the last is idle.
