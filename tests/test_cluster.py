import json
import os
import signal
import socket
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.request import urlopen

import pytest
import yaml
from distributed import Client
from helpers import REPOSITORY, certificate, command, free_port, scb, started, wait_until

import scb_dask
from scb_dask import ScbError
from scb_dask.cluster import local, sharing, tasks
from scb_dask.cluster.runner import Runner
from scb_dask.cluster.tls import independent_connections
from scb_dask.settings import Computing

LARGE_CONTEXT = 256**sharing.LARGEST_WITH_A_TASK
DASK = [sys.executable, "-m", "dask"]


@contextmanager
def scheduler(folder, *flags):
    path, port = folder / "scheduler.json", free_port()
    addresses = ["--host", "127.0.0.1", "--port", 0, "--dashboard-address", f"127.0.0.1:{port}"]
    with started([*DASK, "scheduler", "--scheduler-file", path, *addresses, *flags]) as process:
        wait_until(lambda: path.exists() and path.read_text().endswith("}"))
        yield path, f"http://127.0.0.1:{port}/scb", process


def worker(path, *flags, **options):
    loopback = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
    return started([*DASK, "worker", "--scheduler-file", path, "--nthreads", 2, *loopback, *flags], **options)


@pytest.mark.slow
def test_a_scheduler_that_the_user_started(corpus, few, tmp_path):
    (few.parent / "voice00_anger_0.wav").write_bytes(b"")
    with scheduler(tmp_path) as (path, page, process):
        with pytest.raises(ScbError, match="no worker for 1 s"):
            scb_dask.extract(few, tmp_path / "store", scheduler=path, worker_timeout=1)
        address = json.loads(path.read_text())["address"]
        flags = ["--store", tmp_path / "store", "--scheduler", address, "--worker-timeout", 5]
        with worker(path) as working:
            assert scb_dask.extract(few, tmp_path / "store", scheduler=address).summary["clips"] == 7
            text = urlopen(page).read().decode()
            assert all(
                part in text for part in ("scb extract", "finished", "8 of 8 clips", "1 empty file", "real time")
            )
            with started(command("extract", corpus, *flags, "--paper-exact"), stderr=subprocess.PIPE) as run:
                wait_until(lambda: "of 128 clips" in urlopen(page).read().decode())
                os.killpg(working.pid, signal.SIGKILL)
                assert "no worker for 5 s" in run.communicate(timeout=60)[1]
        with started(command("extract", corpus, *flags[:-1], 600), stderr=subprocess.PIPE) as run:
            assert "Dashboard" in run.stderr.readline()
            process.kill()
            errors = run.communicate(timeout=100)[1]
            assert "scheduler is gone" in errors and "Traceback" not in errors


@pytest.mark.services
def test_tls(few, tmp_path):
    cert, key = certificate(tmp_path)
    tls = ["--tls-ca-file", cert, "--tls-cert", cert, "--tls-key", key]
    with scheduler(tmp_path, "--protocol", "tls", *tls) as (path, _, _), worker(path, "--protocol", "tls", *tls):
        extract = ["extract", few, "--store", tmp_path / "store", "--scheduler", path]
        assert "--tls-ca-file" in scb(*extract, "--worker-timeout", 2).stderr
        assert "computed 8 clips" in scb(*extract, *tls).stdout


@pytest.mark.services
def test_a_broken_tls_connection_does_not_break_its_neighbour(tmp_path):
    cert, key = certificate(tmp_path)
    serving, calling = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.create_default_context(cafile=cert)
    serving.load_cert_chain(cert, key)

    def pair():
        near, far = socket.socketpair()
        with ThreadPoolExecutor() as pool:
            peer = pool.submit(calling.wrap_socket, far, server_hostname="127.0.0.1")
            return serving.wrap_socket(near, server_side=True), peer.result()

    with independent_connections():
        (broken, gone), (healthy, peer) = pair(), pair()
        with broken, healthy, peer:
            gone.close()
            with pytest.raises(OSError):
                broken.send(b"anyone there?")
            healthy.setblocking(False)
            with pytest.raises(ssl.SSLWantReadError):
                healthy.recv(1)


def test_no_scheduler_at_the_address(few, tmp_path):
    with pytest.raises(ScbError, match="Cannot connect to the scheduler"):
        scb_dask.extract(few, tmp_path / "store", scheduler=f"tcp://127.0.0.1:{free_port()}", worker_timeout=1)


def test_workers_with_another_version_are_refused(few, on, tmp_path, monkeypatch):
    real = tasks.versions()
    for package in "scb-dask", "opensmile":
        for module in tasks, sharing:
            monkeypatch.setattr(module, "versions", lambda package=package: real | {package: "0.0"})
        with pytest.raises(ScbError, match=rf"has {package} \S+, and this machine has 0.0"):
            scb_dask.extract(few, tmp_path / "store", **on)


def test_workers_that_cannot_see_the_audio_are_refused(few, on, tmp_path):
    import fsspec

    fsspec.filesystem("memory").pipe_file("here/a.wav", (few.parent / "voice00_anger_0.wav").read_bytes())
    with pytest.raises(ScbError, match=r"cannot see memory://here/a\.wav"):
        scb_dask.extract("memory://here", tmp_path / "store", **on)


def plugins(client):
    on_scheduler = client.run_on_scheduler(
        lambda dask_scheduler: [*dask_scheduler.worker_plugins, *dask_scheduler.plugins]
    )
    on_workers = client.run(lambda dask_worker: list(dask_worker.plugins)).values()
    return [name for names in (on_scheduler, *on_workers) for name in names if name.startswith("scb-")]


@pytest.mark.parametrize("error", [ScbError, KeyboardInterrupt, ZeroDivisionError])
def test_an_error_leaves_no_plugin_on_a_shared_scheduler(error, client):
    with pytest.raises(error), Runner(Computing.parse({"quiet": True}), client) as runner:
        # A traceback keeps a half-read stream alive, as this name does.
        results = runner.map("divide", divmod, LARGE_CONTEXT, [1, 1, 1])
        next(results)
        assert plugins(client)
        raise error
    assert not plugins(client)


def test_a_failed_task_leaves_no_plugin(client):
    with pytest.raises(ZeroDivisionError), Runner(Computing.parse({"quiet": True}), client) as runner:
        list(runner.map("divide", divmod, LARGE_CONTEXT, [0]))
    assert not plugins(client)


def test_a_client_that_vanishes_leaves_no_plugin(client):
    with Client(client.scheduler.address, set_as_default=False) as other:
        results = Runner(Computing.parse({"quiet": True}), other).map("divide", divmod, LARGE_CONTEXT, [1, 1, 1])
        next(results)
        assert plugins(client)
    wait_until(lambda: not plugins(client), 20)


def test_the_kubernetes_job_ends_when_its_command_fails():
    """The operator deletes the workers once the pod's phase is Failed, which a pod that restarts never reaches."""
    job = yaml.safe_load((REPOSITORY / "deploy/kubernetes/label-job.yaml").read_text())
    assert job["spec"]["job"]["spec"]["restartPolicy"] == "Never"


def test_tasks_are_a_bounded_stream(client: Client):
    taken = []
    with Runner(Computing.parse({"quiet": True}), client) as runner:
        for done, (task, result) in enumerate(runner.map("power", pow, 2, (taken.append(i) or i for i in range(40)))):
            assert result == 2**task and len(taken) <= done + 4
    assert len(taken) == 40


def test_the_local_default_respects_a_slurm_allotment(monkeypatch):
    monkeypatch.setattr("dask.system.CPU_COUNT", 64)
    monkeypatch.setattr("distributed.system.MEMORY_LIMIT", 2**40)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "8")
    assert local.allotted_workers() == 8
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "7000")
    assert local.allotted_workers() == 3


def test_a_long_temporary_folder_does_no_harm(corpus, store, tmp_path):
    (folder := tmp_path / ("long" * 30)).mkdir()
    flags = ["--out", tmp_path / "m.scb", "--store", store, "--features", "IS09", "--n", 1]
    assert "Trained" in scb("train", corpus, *flags, env=os.environ | {"TMPDIR": str(folder)}).stdout


def test_a_script_needs_no_main_guard(few, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(f"import scb_dask\nprint(scb_dask.extract({str(few)!r}, 'store', workers=1).summary['clips'])\n")
    result = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.stdout == "8\n" and "Traceback" not in result.stderr


def test_batches_keep_every_item_and_shrink_toward_the_end():
    batches = list(Runner(Computing.parse({})).in_batches(range(1000), 1000, 10))
    sizes = list(map(len, batches))
    assert [item for batch in batches for item in batch] == list(range(1000))
    assert sizes == sorted(sizes, reverse=True) and sizes[0] == 40 and sizes[-2] == 10
