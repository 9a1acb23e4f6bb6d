import logging
import os
import resource
import signal
import subprocess

import dask
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster, WorkerPlugin
from helpers import command, kill_a_worker, recording, scb, started, wait_until

import scb_dask
from scb_dask.audio import decode
from scb_dask.corpus.synthetic import write_wav

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def archive(corpus, store, on, tmp_path_factory):
    """A table of clips and one long recording, a speaker-normalising model, and an undisturbed run's output."""
    folder = tmp_path_factory.mktemp("archive")
    write_wav(folder / "long.wav", recording(70)[0])
    table = pd.read_csv(corpus).assign(file=lambda rows: f"{corpus.parent}/" + rows["file"])
    pd.concat([table, pd.DataFrame([{"file": "long.wav", "speaker": "guest"}])]).to_csv(folder / "in.csv", index=False)
    scb_dask.train(corpus, folder / "model.scb", store=store, speaker_norm=True, **on)
    whole = scb_dask.label(folder / "model.scb", folder / "in.csv", folder / "whole.csv", **on)
    return (
        ["label", folder / "model.scb", folder / "in.csv"],
        (folder / "whole.csv").read_bytes(),
        whole.summary["computed"],
    )


def saved(out):
    return len(list(out.parent.glob("*.run/work/*/done/*.jsonl")))


def resumed(archive, out, on):
    arguments, expected, _ = archive
    outcome = scb_dask.label(*arguments[1:], out, **on)
    assert out.read_bytes() == expected
    return outcome.summary["computed"]


def test_kill_9_at_several_moments(archive, on, tmp_path):
    out = tmp_path / "labels.csv"
    moments = [lambda: (tmp_path / "labels.csv.run").exists(), lambda: saved(out) > 2, lambda: saved(out) > 5]
    # The last falls in the second pass, over the speakers.
    moments.append(lambda: saved(out) > len(list(tmp_path.rglob("*.npz"))) + 1)
    for moment in moments:
        with started(command(*archive[0], "--out", out, "--workers", 2, "--dashboard", "off")):
            wait_until(moment)
        # The second pass is so short that the run may have ended first.
        assert not out.exists() or (moment is moments[-1] and out.read_bytes() == archive[1])
    assert resumed(archive, out, on) < archive[2] / 2


def test_ctrl_c_leaves_no_process_and_no_traceback(archive, on, tmp_path):
    out = tmp_path / "labels.csv"
    with started(command(*archive[0], "--out", out, "--workers", 2), stderr=subprocess.PIPE) as process:
        wait_until(lambda: saved(out))
        children = psutil.Process(process.pid).children(recursive=True)
        listening = [link for one in [*children, psutil.Process(process.pid)] for link in one.net_connections()]
        assert {link.laddr.ip for link in listening if link.status == "LISTEN"} == {"127.0.0.1"}
        os.killpg(process.pid, signal.SIGINT)
        errors = process.communicate(timeout=60)[1]
        wait_until(lambda: not any(child.is_running() and child.status() != "zombie" for child in children), 10)
    assert process.returncode == 130 and "Interrupted" in errors and "Traceback" not in errors
    assert not out.exists() and resumed(archive, out, on) < archive[2]


def test_a_dead_worker_changes_nothing(archive, tmp_path):
    out = tmp_path / "labels.csv"
    with started(command(*archive[0], "--out", out, "--workers", 2)) as process:
        wait_until(lambda: saved(out))
        kill_a_worker(process)
        assert process.wait(120) == 0
    assert out.read_bytes() == archive[1]


def test_a_full_disk_gives_a_message_and_loses_nothing(archive, on, tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))

    out = tmp_path / "labels.csv"
    result = scb(*archive[0], "--out", out, "--workers", 2, preexec_fn=limit_file_size)
    assert result.returncode == 1 and "Free some space" in result.stderr and "Traceback" not in result.stderr
    assert not out.exists() and resumed(archive, out, on) < archive[2]


def test_a_file_that_crashes_its_worker_is_skipped_and_its_neighbours_are_not(model, few, tmp_path):
    class CrashOnOneFile(WorkerPlugin):
        def setup(self, worker):
            original = decode.open_binary
            decode.open_binary = lambda uri: os._exit(1) if "voice00_neutral" in uri else original(uri)

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.CRITICAL}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        client.register_plugin(CrashOnOneFile())
        extracted = scb_dask.extract(few, tmp_path / "store", features="IS09", client=client)
        scb_dask.label(model, few, tmp_path / "labels.csv", client=client)
    assert extracted.summary["clips"] == 7 and extracted.table["reason"].tolist() == ["crashed its worker"]
    assert pd.read_csv(tmp_path / "labels.csv")["status"].tolist() == ["ok", "ok", "crashed its worker", *["ok"] * 5]
