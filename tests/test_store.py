import json
import os
import shutil

import numpy as np
import pytest
import xarray
from helpers import command, scb, started, wait_until

import scb_dask
from scb_dask import ScbError
from scb_dask.audio.clip import Clip
from scb_dask.corpus.synthetic import utterance, write_wav
from scb_dask.store import layout
from scb_dask.store.entries import Entry

IS09 = {"features": "IS09", "n": 3, "overlap": 0.4}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.zarr"


def computed(corpus, path, on, **options):
    return scb_dask.extract(corpus, path, **IS09 | options, **on).summary["computed"]


def matrix(corpus, path, on, **options):
    return scb_dask.load_features(corpus, path, **IS09 | options, **on).X


def test_a_rerun_computes_only_what_is_missing(few, path, on, monkeypatch):
    assert [computed(few, path, on), computed(few, path, on)] == [8, 0]
    first = {chunk: chunk.stat().st_mtime_ns for chunk in path.glob("IS09*/n*/c/0/0/0")}
    write_wav(few.parent / "new.wav", utterance("anger", 5, 0))
    assert computed(few.parent, path, on) == 1
    assert computed(few.parent, path, on, n=[3, 5]) == 9
    assert len(first) == 2 and first == {chunk: chunk.stat().st_mtime_ns for chunk in first}
    assert computed(few, path, on, paper_exact=True) == 8
    monkeypatch.setattr("scb_dask.features.smile_sets._opensmile_version", lambda: "99")
    assert computed(few, path, on) == 8


def test_a_complete_store_starts_no_cluster(few, path, on):
    computed(few, path, on)
    result = scb("extract", few, "--store", path, "--features", "is09", "--n", "3", "--overlap", "0.40", "--workers", 2)
    assert "computed 0 clips" in result.stdout and "Dashboard" not in result.stderr


def test_a_changed_file_is_never_stale_even_with_its_size_and_time_restored(few, path, on, tmp_path):
    before, changed = matrix(few, path, on), few.parent / "voice00_anger_0.wav"
    status = changed.stat()
    write_wav(changed, utterance("sadness", 7, 7, 1.2))
    os.utime(changed, ns=(status.st_atime_ns, status.st_mtime_ns))
    after = matrix(few, path, on)
    assert changed.stat().st_size == status.st_size and (before != after).any(axis=1).tolist() == [True] + [False] * 7
    assert np.array_equal(after, matrix(few, tmp_path / "fresh.zarr", on))


def test_bad_files_are_skipped_and_tried_again_once_they_change(few, path, on):
    good, bad = matrix(few, path, on), few.parent / "voice00_anger_0.wav"
    content = bad.read_bytes()
    bad.write_bytes(b"oops" * 100)
    (few.parent / "voice01_anger_0.wav").unlink()
    assert sorted(scb_dask.extract(few, path, **IS09, **on).table["reason"]) == ["missing", "not audio"]
    assert computed(few, path, on) == 0
    bad.write_bytes(content)
    assert np.array_equal(matrix(few, path, on), np.delete(good, 4, axis=0))


def test_nothing_usable_is_an_error_that_names_the_limit(tmp_path, path, on):
    write_wav(tmp_path / "in/long.wav", np.tile(utterance("anger", 0, 0), 45))
    with pytest.raises(ScbError, match=r"(?s)No clip is usable.*the limit is 60 s"):
        computed(tmp_path / "in", path, on)


@pytest.mark.filterwarnings("error::zarr.errors.ZarrUserWarning")
def test_xarray_opens_the_store(few, path, on):
    X = matrix(few, path, on)
    tree = xarray.open_datatree(path, engine="zarr", consolidated=False)
    (features,) = tree.children.values()
    assert tree.attrs["format_version"] == 2 and features.attrs["version"] == tree.attrs["created_with"]["opensmile"]
    assert features["n3_overlap0.4"].dims == ("clip", "subclip_of_3", "feature")
    assert np.array_equal(features["n3_overlap0.4"][:8].values.reshape(8, -1), X[:, 384:])
    assert str(tree["uri"].values[0]).endswith("voice00_anger_0.wav") and "RMSenergy" in features["feature"].values[0]
    assert scb_dask.inspect(path).table["done"].tolist() == [8, 8]


@pytest.mark.slow
def test_extraction_goes_on_after_kill_9(corpus, path, store, on):
    flags = ["--features", "IS10", "--n", 3, "--overlap", 0.4, "--workers", 1, "--dashboard", "off"]
    with started(command("extract", corpus, "--store", path, *flags)):
        wait_until(lambda: list(path.glob("IS10*/n3*_status/c/0")))
    assert 0 < computed(corpus, path, on, features="IS10") < 128
    assert np.array_equal(matrix(corpus, path, on, features="IS10"), matrix(corpus, store, on, features="IS10"))


def test_a_second_writer_is_refused_but_a_reader_is_not(few, path, on):
    computed(few, path, on)
    with layout.writing(str(path)):
        assert "Another run is writing" in scb("extract", few, "--store", path).stderr
        assert computed(few, path, on) == 0


def test_damage_is_noticed(few, path, on):
    computed(few, path, on)
    (chunk,) = path.glob("IS09*/n3_overlap0.4/c/0/0/0")
    chunk.write_bytes(b"\1" + chunk.read_bytes()[1:-9] + bytes(9))
    with pytest.raises(ScbError, match="checksum"):
        matrix(few, path, on)
    shutil.rmtree(chunk.parent)
    with pytest.raises(ScbError, match="lacks a chunk"):
        matrix(few, path, on)


def test_a_users_folder_and_a_newer_store_are_refused(few, path, on):
    with pytest.raises(ScbError, match="not a feature store"):
        computed(few, few.parent, on)
    assert len(list(few.parent.iterdir())) == 9
    computed(few, path, on)
    root = json.loads((path / "zarr.json").read_text())
    root["attributes"]["format_version"] = 3
    (path / "zarr.json").write_text(json.dumps(root))
    with pytest.raises(ScbError, match="newer scb-dask"):
        computed(few, path, on)


@pytest.mark.parametrize(
    "count, writers, filled", [(5, 4, [5]), (64, 2, [16] * 4), (87, 2, [32, 32, 8, 8, 7]), (100, 16, [8] * 12 + [4])]
)
def test_the_last_chunks_are_shared_out_among_the_writers(path, count, writers, filled):
    keys = [str(index) for index in range(count)]
    with layout.writing(str(path)) as store:
        rows = store.append([Entry(Clip(key), key) for key in keys], writers)
    assert np.bincount(rows // layout.CHUNK_ROWS).tolist() == filled
    assert layout.Store(str(path)).clips()["uri"].to_dict() == dict(zip(rows, keys, strict=True))
