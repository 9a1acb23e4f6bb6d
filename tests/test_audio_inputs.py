"""The forms of audio that a loaded model takes, and how its rows refer to them."""

import io
from types import SimpleNamespace

import fsspec
import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr
from helpers import LABELS, recording

import scb_dask
from scb_dask import ScbError
from scb_dask.corpus.synthetic import utterance

RATE = 22050
SAMPLES = soxr.resample(utterance("anger", 3, 0), 16000, RATE).astype(np.float32)
COLUMNS = ["start", "end", "label", "status", *LABELS]


class StubDecoder:
    """The documented interface of torchcodec's AudioDecoder."""

    def get_all_samples(self):
        return SimpleNamespace(data=np.stack([SAMPLES, SAMPLES]), sample_rate=RATE)


class UnseekableStream(io.BytesIO):
    def seekable(self):
        return False


@pytest.fixture(scope="module")
def labeler(model):
    return scb_dask.load_model(model)


@pytest.fixture
def audio_path(tmp_path):
    soundfile.write(path := tmp_path / "speech.wav", SAMPLES, RATE, "FLOAT")
    return path


SOUND_FACTORIES = {
    "decoded dictionary": lambda path: {"array": SAMPLES, "sampling_rate": RATE, "path": None},
    "dictionary with a list": lambda path: {"array": SAMPLES.tolist(), "sampling_rate": np.array(RATE)},
    "encoded dictionary": lambda path: {"bytes": path.read_bytes(), "path": "absent.wav"},
    "path dictionary": lambda path: {"bytes": None, "path": str(path)},
    "decoder": lambda path: StubDecoder(),
    "bytes": lambda path: path.read_bytes(),
    "memoryview": lambda path: memoryview(path.read_bytes()),
    "file object": lambda path: io.BytesIO(path.read_bytes()),
    "stream": lambda path: UnseekableStream(path.read_bytes()),
}


@pytest.mark.parametrize("form", SOUND_FACTORIES)
def test_sound_in_any_form_gets_the_rows_of_its_file(labeler, audio_path, form):
    table = labeler.label(SOUND_FACTORIES[form](audio_path))
    assert table["label"].tolist() == ["anger"]
    pd.testing.assert_frame_equal(table[COLUMNS], labeler.label(audio_path)[COLUMNS])


def test_own_sampling_rate_overrides_the_rate_argument(labeler):
    table = labeler.label([{"array": SAMPLES, "sampling_rate": RATE}, utterance("anger", 3, 0)], rate=16000)
    assert table["end"].tolist() == pytest.approx([1.5, 1.5])


def test_file_object_is_read_from_its_start_and_keeps_its_position(labeler, audio_path):
    with audio_path.open("rb") as file:
        file.seek(100)
        assert labeler.label(file)[["file", "label"]].values.tolist() == [[str(audio_path), "anger"]]
        assert file.tell() == 100


def test_bad_bytes_get_rows_with_reasons(labeler):
    assert labeler.label([b"", b"<html>" * 50])["status"].tolist() == ["empty file", "not audio"]


def test_encoded_bytes_are_released_after_the_call(labeler, audio_path):
    names = set(fsspec.filesystem("memory").store)
    labeler.label(audio_path.read_bytes())
    assert set(fsspec.filesystem("memory").store) == names


@pytest.mark.parametrize("method", ["label", "subclips"])
def test_input_index_traces_rows_to_their_sounds(labeler, method):
    short = utterance("anger", 3, 0)
    sounds, compute_table = [short, np.zeros(16000), recording(8)[0], short], getattr(labeler, method)
    table, expected = compute_table(iter(sounds), rate=16000), [compute_table(sound, rate=16000) for sound in sounds]
    assert len(expected[2]) >= 8
    assert table["input_index"].tolist() == [index for index, rows in enumerate(expected) for _ in rows.index]
    pd.testing.assert_frame_equal(table.drop(columns="input_index"), pd.concat(expected, ignore_index=True))


@pytest.mark.parametrize(
    ("sound", "message"),
    [
        ({"audio": {}, "label": 1}, r"keys are: audio, label.*row\['audio'\]"),
        ({"array": SAMPLES}, "rate=None"),
        ({"array": SAMPLES, "sampling_rate": "16k"}, "rate='16k'"),
        (io.StringIO("text"), "binary mode"),
        ([None], "not NoneType"),
        (7, "not int"),
    ],
)
def test_invalid_sound_raises_an_error_that_names_the_cause(labeler, sound, message):
    with pytest.raises(ScbError, match=message):
        labeler.label(sound)
