"""Whisper's and a corpus's downloads from a loopback server that drops connections and limits rates."""

import shutil
from itertools import repeat
from types import SimpleNamespace

import pytest
from helpers import free_port
from whisper_helpers import (  # noqa: F401
    compute_features,
    isolated_caches,
    matches_reference,
    serving,
    use_hub,
    write_whisper,
)

import scb_dask
from scb_dask import ScbError, downloads
from scb_dask.corpus.public import RELEASES, content_token

pytestmark = pytest.mark.usefixtures("isolated_caches")
WEIGHTS = "model.safetensors"


@pytest.fixture(autouse=True)
def delays(monkeypatch):
    """The seconds that each retry would have slept."""
    recorded_delays = []
    monkeypatch.setattr(downloads, "time", SimpleNamespace(sleep=recorded_delays.append))
    return recorded_delays


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with serving(write_whisper(tmp_path / "whisper")) as server:
        use_hub(monkeypatch, server.url)
        yield server


@pytest.fixture
def mirror(few, tmp_path, monkeypatch):
    """A server of an archive that passes as EmoDB."""
    shutil.make_archive(str(tmp_path / "served/corpus"), "zip", few.parent)
    monkeypatch.setitem(RELEASES, "emodb", RELEASES["emodb"]._replace(content=content_token(few.parent.glob("*.wav"))))
    with serving(tmp_path / "served") as server:
        yield server


def download_corpus(mirror, tmp_path):
    return scb_dask.download("emodb", tmp_path / "emodb", url=f"{mirror.url}/resolve/corpus.zip").summary["clips"]


@pytest.mark.parametrize(
    ("method", "name", "fault"),
    [
        ("HEAD", "config.json", 429),
        ("GET", "config.json", 503),
        ("HEAD", WEIGHTS, "close"),
        ("GET", WEIGHTS, 429),
        ("GET", WEIGHTS, "close"),
    ],
)
def test_whisper_download_retries_transient_error(hub, delays, method, name, fault):
    hub.faults[method, name] = iter([fault])
    assert matches_reference(compute_features("some/whisper"))
    assert len(delays) == 1


def test_whisper_download_resumes_without_repeating_bytes(hub, isolated_caches):  # noqa: F811
    compute_features("some/whisper")
    expected_byte_count = hub.sent.pop(WEIGHTS)
    shutil.rmtree(isolated_caches)
    # More drops within one range than there are retries: each one that made progress resets the count.
    hub.faults["GET", WEIGHTS] = iter([None, None, *["truncate"] * 8])
    assert matches_reference(compute_features("some/whisper"))
    assert hub.sent[WEIGHTS] == expected_byte_count


@pytest.mark.parametrize(
    ("headers", "expected_delay"),
    [({"Retry-After": "17"}, 17), ({"RateLimit": '"resolvers";r=0;t=55'}, 55), ({"Retry-After": "86400"}, 300)],
)
def test_retry_waits_as_long_as_server_requests(hub, delays, headers, expected_delay):
    hub.faults["HEAD", "config.json"], hub.error_headers = iter([429]), headers
    compute_features("some/whisper@1")
    assert delays == [expected_delay]


@pytest.mark.parametrize("fault", [429, "close"])
def test_whisper_download_reports_exhausted_retries(hub, delays, fault):
    hub.faults["GET", WEIGHTS] = repeat(fault)
    with pytest.raises(ScbError, match=r"failed after 5 retries.*Run the command again"):
        compute_features("some/whisper")
    assert delays == [1, 2, 4, 8, 8]


def test_whisper_download_does_not_retry_permanent_error(hub, delays):
    hub.faults["GET", WEIGHTS] = repeat(403)
    with pytest.raises(ScbError, match=r"HTTP 403.*HF_TOKEN"):
        compute_features("some/whisper")
    assert not delays


def test_corpus_download_resumes_without_repeating_bytes(mirror, tmp_path):
    mirror.faults["GET", "corpus.zip"] = iter([429, "truncate", "close", 503, "truncate"])
    assert download_corpus(mirror, tmp_path) == 8
    assert mirror.sent["corpus.zip"] == (mirror.folder / "corpus.zip").stat().st_size


def test_corpus_download_restarts_on_server_without_ranges(mirror, tmp_path):
    mirror.faults["GET", "corpus.zip"], mirror.has_ranges = iter(["truncate"]), False
    assert download_corpus(mirror, tmp_path) == 8


def test_corpus_download_ends_when_retries_make_no_progress(mirror, tmp_path):
    mirror.faults["GET", "corpus.zip"], mirror.has_ranges = repeat("truncate"), False
    with pytest.raises(ScbError, match="Cannot fetch"):
        download_corpus(mirror, tmp_path)


def test_corpus_download_fails_at_once_without_server(tmp_path, delays):
    with pytest.raises(ScbError, match="Cannot fetch"):
        scb_dask.download("emodb", tmp_path / "emodb", url=f"http://127.0.0.1:{free_port()}/corpus.zip")
    assert not delays
