"""With audio, store, model and output on a real S3 server, which these tests start on loopback."""

import io
import json
import os
import signal
import subprocess
from contextlib import suppress
from urllib.request import ProxyHandler, build_opener

import pandas as pd
import pytest
from helpers import command, free_port, is_listening, kill_a_worker, program, scb, small_grid_flags, started, wait_until

import scb_dask

pytestmark = pytest.mark.services
KEY, SECRET = "scb-test-key", "scb-test-secret"


@pytest.fixture(scope="module")
def bucket(corpus, tmp_path_factory):
    import s3fs

    folder, port = tmp_path_factory.mktemp("s3"), free_port()
    identity = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = [f"-{part}.port{kind}={free_port()}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")]
    ports += [f"-s3.port={port}", f"-s3.port.grpc={free_port()}", "-s3.port.iceberg=0"]
    flags = ["-ip=127.0.0.1", "-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=32"]
    flags += [f"-dir={folder}", f"-s3.config={folder}/s3.json", "-volume.minFreeSpace=10MiB"]
    variables = {"ACCESS_KEY_ID": KEY, "SECRET_ACCESS_KEY": SECRET, "ENDPOINT_URL": f"http://127.0.0.1:{port}"}
    with started([program("weed"), "server", "-s3", *flags, *ports], cwd=folder), pytest.MonkeyPatch.context() as patch:
        for name, value in (variables | {"EC2_METADATA_DISABLED": "true", "DEFAULT_REGION": "us-east-1"}).items():
            patch.setenv(f"AWS_{name}", value)
        wait_until(lambda: is_listening(port))
        system = s3fs.S3FileSystem(skip_instance_cache=True, use_listings_cache=False)

        def is_ready():
            with suppress(OSError):
                system.makedirs("lab", exist_ok=True)
                return system.put(f"{corpus.parent}/", "lab/audio", recursive=True)

        wait_until(is_ready)
        yield system


def with_a_worker_killed(arguments, is_under_way):
    with started(command(*arguments, "--workers", 2), stderr=subprocess.PIPE) as process:
        wait_until(is_under_way)
        kill_a_worker(process)
        errors = process.communicate(timeout=200)[1]
    assert process.returncode == 0 and "Traceback" not in errors and SECRET not in errors, errors


def test_a_search_and_labeling_give_the_local_results(bucket, run, model, local_labels):
    search = ["search", "s3://lab/audio/corpus.csv", "--out", "s3://lab/run", *small_grid_flags()]
    with_a_worker_killed(search, lambda: bucket.find("lab/run/store.zarr/digest/c"))
    for name in "results.csv", "model.scb":
        assert bucket.cat(f"lab/run/{name}") == (run / name).read_bytes()
    bucket.put(str(model), "lab/model.scb")
    label = ["label", "s3://lab/model.scb", "s3://lab/audio/corpus.csv", "--out", "s3://lab/labels.csv"]
    with_a_worker_killed(label, lambda: any("/done/" in path for path in bucket.find("lab/labels.csv.run")))
    remote, local = (pd.read_csv(io.BytesIO(table)) for table in (bucket.cat("lab/labels.csv"), local_labels))
    assert remote.drop(columns="clip_id").equals(local.drop(columns="clip_id"))
    assert not any(KEY.encode() in data or SECRET.encode() in data for data in bucket.cat(bucket.find("lab")).values())


def test_review_plays_from_the_store_and_saves_answers_to_it(bucket, model, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    fetch = build_opener(ProxyHandler({})).open
    inputs = [f"s3://{path}" for path in bucket.glob("lab/audio/*.wav")[:4]]
    scb_dask.label(model, inputs, "s3://lab/few.csv", quiet=True)
    scb_dask.sample("s3://lab/few.csv", "s3://lab/answers.csv", count=3)
    with scb_dask.review("s3://lab/answers.csv", no_browser=True) as page:
        key = json.load(fetch(f"{page.url}data/sheet"))["segments"][0]["key"]
        assert len(fetch(f"{page.url}audio/{key}").read()) > 32_000
        fetch(f"{page.url}data/answer", f"key={key}&before=&after=anger".encode()).close()
    assert pd.read_csv(io.BytesIO(bucket.cat("lab/answers.csv")))["label"][0] == "anger"


def test_a_second_writer_is_refused_and_a_killed_one_does_not_block(bucket):
    extract = ["extract", "s3://lab/audio", "--store", "s3://lab/shared.zarr", "--features", "IS09", "--n", 1]
    nowhere = ["--scheduler", f"tcp://127.0.0.1:{free_port()}"]
    with started(command(*extract, *nowhere)) as first:
        wait_until(lambda: bucket.exists("lab/shared.zarr/key/.lock"))
        assert "Another run is writing" in scb(*extract).stderr
        os.killpg(first.pid, signal.SIGKILL)
    assert bucket.exists("lab/shared.zarr/key/.lock") and "computed 128 clips" in scb(*extract).stdout


def test_a_wrong_secret_is_named_but_not_shown(bucket, tmp_path):
    result = scb("inspect", "s3://lab/audio", env=os.environ | {"AWS_SECRET_ACCESS_KEY": "hunter2"})
    assert result.returncode == 1 and "credentials" in result.stderr
    assert "hunter2" not in result.stderr and "Traceback" not in result.stderr
