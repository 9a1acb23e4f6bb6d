"""With any one of scb's own files lost, cut short or altered, a command gives the same result or refuses in a line."""

import shutil

import pandas as pd
import pytest
from helpers import REPOSITORY, recording
from hypothesis import given, settings
from hypothesis import strategies as st

import scb_dask
from scb_dask import ScbError, files
from scb_dask.corpus.synthetic import write_corpus, write_wav
from scb_dask.workflows import label_audio

FIXTURES = REPOSITORY / "tests/fixtures"
IS09 = {"features": "IS09", "n": 3, "overlap": 0.4}


def damage(data, folder):
    path = data.draw(
        st.sampled_from(sorted(path for path in folder.rglob("*") if path.is_file() and path.stat().st_size))
    )
    content = bytearray(path.read_bytes())
    kind, position = data.draw(st.sampled_from(["delete", "cut", "alter"])), data.draw(st.integers(0, len(content) - 1))
    if kind == "delete":
        path.unlink()
    elif kind == "cut":
        path.write_bytes(content[:position])
    else:
        content[position] ^= data.draw(st.sampled_from([1, 2, 16, 255]))
        path.write_bytes(content)


def same_or_refused(command, expected):
    try:
        found = command()
    except ScbError as error:
        assert "\n" not in str(error) and any(
            word in str(error) for word in ("Delete it", "--overwrite", "Run the same")
        )
    else:
        pd.testing.assert_frame_equal(found, expected, check_exact=True)


def restored(pristine, folder):
    shutil.rmtree(folder, ignore_errors=True)
    return shutil.copytree(pristine, folder)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    table = write_corpus(folder := tmp_path_factory.mktemp("inputs"), range(30, 31), 3)
    write_wav(folder / "talk.wav", recording(8)[0])
    (folder / "empty.wav").touch()
    table.write_text(table.read_text() + "talk.wav,anger,guest\nempty.wav,anger,guest\n")
    return table


@pytest.mark.slow
def test_a_damaged_store(model, inputs, on, tmp_path):
    pristine, store = tmp_path / "pristine.zarr", tmp_path / "store.zarr"
    scb_dask.label(model, inputs, tmp_path / "first.csv", store=pristine, **on)

    def label():
        return scb_dask.label(model, store, tmp_path / "labels.csv", quiet=True).table

    def features():
        found = scb_dask.load_features(inputs, store, **IS09, **on)
        return found.clips.drop(columns="row").join(pd.DataFrame(found.X))

    restored(pristine, store)
    features()
    restored(store, pristine)
    expected = {label: label(), features: features()}

    @settings(max_examples=150)
    @given(st.data())
    def check(data):
        damage(data, restored(pristine, store))
        for command, table in expected.items():
            same_or_refused(command, table)

    check()


@pytest.mark.parametrize("pattern", ["digest/c/0", "source_rate/c/0", "uri/c/0", "key/c/0", "*/feature/c/0"])
def test_a_lost_chunk_is_noticed_in_a_store_with_no_seal(on, tmp_path, pattern):
    store = shutil.copytree(FIXTURES / "store-1.zarr", tmp_path / "store.zarr")
    (chunk,) = store.glob(pattern)
    chunk.unlink()
    with pytest.raises(ScbError, match="lacks a chunk"):
        scb_dask.label(FIXTURES / "model-1/svm.scb", store, tmp_path / "labels.csv", quiet=True)


@pytest.mark.slow
@pytest.mark.parametrize("is_finished", [True, False])
def test_a_damaged_journal(normalising, inputs, tmp_path, monkeypatch, is_finished):
    pristine, out = tmp_path / "pristine", tmp_path / "out"

    def label():
        return scb_dask.label(normalising, inputs, out / "labels.csv", quiet=True).table

    expected = label()
    if not is_finished:
        shutil.rmtree(out)
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(label_audio.AudioRun, "normalise_speakers", lambda run: exec("raise KeyboardInterrupt"))
            label()
        assert list(out.rglob("*.npz"))
    restored(out, pristine)

    @settings(max_examples=25)
    @given(st.data())
    def check(data):
        damage(data, restored(pristine, out) / "labels.csv.run/work")
        same_or_refused(label, expected)
        pd.testing.assert_frame_equal(label(), expected, obj="the run after a refusal")

    check()


def test_a_damaged_marker(model, few, tmp_path):
    def label(**options):
        return scb_dask.label(model, few, tmp_path / "labels.csv", quiet=True, **options).table

    expected, marker = label(), tmp_path / "labels.csv.run/.scb-output.json"
    for content in (
        b"",
        marker.read_bytes()[:30],
        b"[]",
        b'{"files": 3}',
        b'{"files": {"../few": ""}, "command": "label"}',
    ):
        files.write_bytes(str(marker), content)
        with pytest.raises(ScbError, match=r"is damaged.*--overwrite"):
            label()
        assert label(overwrite=True).equals(expected)
