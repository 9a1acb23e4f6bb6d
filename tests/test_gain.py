"""Float audio at any level, and all channels of a clip in one pass."""

import numpy as np
import pytest
import soundfile
from helpers import encode, recording

import scb_dask
from scb_dask.audio.clip import Clip
from scb_dask.audio.decode import from_samples, read, read_channels
from scb_dask.corpus.synthetic import utterance
from scb_dask.errors import UnusableAudio

SPEECH = utterance("anger", 0, 0, 3.0).astype(np.float32)
SPEECH /= np.abs(SPEECH).max()


def write_clip(path, samples, subtype="FLOAT", rate=16000):
    soundfile.write(path, samples, rate, subtype)
    return Clip(str(path))


def assert_proportional(signal, expected, tolerance=1e-5):
    gain = float(signal @ expected) / float(expected @ expected)
    np.testing.assert_allclose(signal / gain, expected, atol=tolerance)


@pytest.mark.parametrize("peak", [1e-30, 3e-5, 1.05, 2, 7, 9, 200, 5000, 2**23, 2**31, 1e30])
@pytest.mark.parametrize("name", ["a.wav", "a.aiff", "a.caf"])
def test_float_file_at_any_level_is_undistorted(tmp_path, name, peak):
    signal = read(write_clip(tmp_path / name, SPEECH * peak)).check().signal
    assert 0.1 < np.abs(signal).max() < 1
    assert_proportional(signal, SPEECH)


@pytest.mark.parametrize("peak", [1e-200, 0.5, 7, 1e200])
def test_float_array_decodes_like_the_file(tmp_path, peak):
    samples = SPEECH.astype(np.float64) * peak
    expected = read(write_clip(tmp_path / "a.wav", samples, "DOUBLE", 44100)).check().signal
    assert np.array_equal(from_samples(samples, 44100).signal, expected)


def test_float_file_within_full_scale_keeps_its_level(tmp_path):
    assert np.array_equal(read(write_clip(tmp_path / "a.wav", SPEECH * 0.01)).signal, SPEECH * 0.01)


def test_float_dither_stays_silent(tmp_path):
    dither = np.random.default_rng(0).triangular(-1, 0, 1, 32000) / 32768
    with pytest.raises(UnusableAudio, match="silent"):
        read(write_clip(tmp_path / "a.wav", dither)).check()


def test_infinite_sample_in_loud_file_is_invalid(tmp_path):
    with pytest.raises(UnusableAudio, match="invalid samples"):
        read(write_clip(tmp_path / "a.wav", np.r_[SPEECH * 7, np.inf]))


def test_damaged_samples_do_not_attenuate_the_file(tmp_path):
    signal = read(write_clip(tmp_path / "a.wav", np.r_[SPEECH * 0.5, np.full(20, 1e30)])).signal
    assert np.array_equal(signal[: len(SPEECH)], SPEECH * 0.5)


@pytest.mark.parametrize("name", ["a.wav", "a.caf"])
@pytest.mark.parametrize("peak", [7, 30000])
def test_spans_of_one_file_share_a_gain(tmp_path, name, peak):
    clip = write_clip(tmp_path / name, np.r_[np.tile(SPEECH, 6) * 0.005, SPEECH] * peak)
    spans = [read(clip._replace(start=start, end=start + 3)).signal for start in range(0, 21, 3)]
    assert np.array_equal(np.concatenate(spans), read(clip).signal)


def test_lossy_file_over_full_scale_is_not_clipped(tmp_path):
    signal = read(Clip(str(encode(tmp_path / "a.m4a", SPEECH * 4, "aac", 16000)))).signal
    assert np.abs(signal).max() < 0.9


@pytest.mark.slow
def test_long_float_recording_gets_the_labels_of_the_reference(model, tmp_path):
    samples, _ = recording(70)
    labeler = scb_dask.load_model(model)
    expected = labeler.label(write_clip(tmp_path / "reference.wav", samples).uri)
    table = labeler.label(write_clip(tmp_path / "loud.wav", samples * 7 / np.abs(samples).max()).uri)
    assert table[["start", "end", "label"]].equals(expected[["start", "end", "label"]])
    np.testing.assert_allclose(table["confidence"], expected["confidence"], atol=0.01)


@pytest.mark.parametrize(
    ("name", "subtype", "peak"),
    [("a.wav", "PCM_16", 0.5), ("a.wav", "PCM_U8", 0.5), ("a.wav", "FLOAT", 7), ("a.flac", "PCM_24", 0.5)],
)
def test_read_channels_equals_reading_each_channel(tmp_path, name, subtype, peak):
    samples = np.column_stack([SPEECH, SPEECH[::-1] * 0.1, -SPEECH]) * peak
    clip = write_clip(tmp_path / name, samples, subtype, 22050)._replace(start=0.4, end=1.9)
    expected = [read(clip._replace(channel=channel)).signal for channel in (1, 2, 3)]
    assert np.array_equal([audio.signal for audio in read_channels(clip)], expected)


def test_read_channels_past_the_end_is_reported(tmp_path):
    with pytest.raises(UnusableAudio, match="starts past the end"):
        read_channels(write_clip(tmp_path / "a.wav", SPEECH)._replace(start=9))
