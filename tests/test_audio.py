import csv
import os

import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr
from helpers import SHARED, encode, needs_shared, scb

import scb_dask
from scb_dask.audio.clip import Clip
from scb_dask.audio.decode import measure_seconds, read
from scb_dask.corpus.synthetic import utterance, write_wav
from scb_dask.errors import UnusableAudio
from scb_dask.files import locate

VOICE = np.round(utterance("anger", 0, 0, 3.0) * 32768) / 32768


def decoded(path, **times):
    return read(Clip(locate(str(path)), **times)).check().signal


def reason(path, **times):
    with pytest.raises(UnusableAudio) as caught:
        decoded(path, **times)
    return caught.value.reason


@pytest.mark.parametrize(
    ("container", "depth"),
    [
        ("WAV", "PCM_16"),
        ("WAV", "PCM_24"),
        ("WAV", "PCM_32"),
        ("WAV", "DOUBLE"),
        ("FLAC", "PCM_24"),
        ("AIFF", "PCM_16"),
    ],
)
def test_lossless_forms_give_the_same_samples_whatever_the_extension(tmp_path, container, depth):
    samples = VOICE if depth == "DOUBLE" else (VOICE * 32768).astype(np.int16)
    soundfile.write(path := tmp_path / "claims.mp3", samples, 16000, depth, format=container)
    assert np.array_equal(decoded(path), VOICE)


@pytest.mark.parametrize(("depth", "rate"), [("PCM_U8", 16000), ("ULAW", 8000), ("PCM_16", 24414), ("FLOAT", 96000)])
def test_other_depths_and_rates_keep_level_and_length(tmp_path, depth, rate):
    soundfile.write(path := tmp_path / "a.wav", soxr.resample(VOICE, 16000, rate), rate, depth)
    signal = decoded(path)
    assert abs(len(signal) - len(VOICE)) <= 1 and np.abs(signal[:40000] - VOICE[:40000]).std() < 0.1 * VOICE.std()


@pytest.mark.parametrize(
    ("name", "codec", "rate"),
    [
        ("a.mp3", "libmp3lame", 44100),
        ("a.m4a", "aac", 48000),
        ("a.opus", "libopus", 48000),
        ("a.flac", "flac", 22050),
        ("a.avi", "pcm_s16le", 22050),
    ],
)
def test_compressed_audio_decodes_and_seeks_to_the_right_place(tmp_path, name, codec, rate):
    path = encode(tmp_path / name, np.tile(VOICE, 4), codec, rate)
    whole, part = decoded(path), decoded(path, start=7.2, end=8.4)
    assert np.corrcoef(whole[: len(VOICE)], VOICE)[0, 1] > 0.95 and whole.std() == pytest.approx(VOICE.std(), rel=0.1)
    assert len(part) == 19200 and np.corrcoef(part, whole[115200:134400])[0, 1] > 0.99
    assert measure_seconds(str(path)) == pytest.approx(12, abs=0.1)


def test_a_tag_in_an_old_encoding_does_no_harm(tmp_path):
    with soundfile.SoundFile(path := tmp_path / "a.wav", "w", 16000, 1, "FLOAT") as file:
        file.title = "Muller"
        file.write(VOICE)
    path.write_bytes(path.read_bytes().replace(b"Muller", b"M\xfcller"))
    assert np.array_equal(decoded(path), VOICE)


def test_channels_are_averaged_or_picked(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", np.column_stack([VOICE, 0 * VOICE]), 16000, "FLOAT")
    assert np.array_equal(decoded(path), VOICE / 2) and np.array_equal(decoded(path, channel=1), VOICE)
    assert (reason(path, channel=2), reason(path, channel=3)) == ("silent", "no such channel")


def test_loud_audio_does_not_wrap_around(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", soxr.resample(VOICE * 5, 16000, 44100).clip(-1, 1), 44100, "FLOAT")
    integers = (decoded(path) * 32768).astype(np.int16)
    assert integers.max() == 32767 and (integers[: len(VOICE)][VOICE > 0.25] > 0).all()
    soundfile.write(path, VOICE * 32768, 16000, "FLOAT")
    assert np.array_equal(decoded(path), VOICE)


def test_a_name_that_is_not_utf8(tmp_path):
    write_wav(path := tmp_path / os.fsdecode(b"caf\xe9 [1]::*.wav"), VOICE)
    assert len(decoded(path)) == len(VOICE)


def test_a_table_names_a_file_beyond_ascii_in_the_c_locale(model, tmp_path):
    write_wav(tmp_path / "é.wav", VOICE)
    (tmp_path / "list.csv").write_text("file\né.wav\n", "utf-8")
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    scb("label", model, tmp_path / "list.csv", "--out", tmp_path / "labels.csv", env=os.environ | locale)
    assert pd.read_csv(tmp_path / "labels.csv")[["file", "status"]].values.tolist() == [["é.wav", "ok"]]


def test_each_bad_file_has_its_reason(tmp_path):
    path = tmp_path / "a.wav"
    assert reason(path) == "missing"
    for content, expected in (
        (b"", "empty file"),
        (b"<html>404</html>" * 50, "not audio"),
        (b"RIFF\0\0\0\0WAVEx", "corrupt"),
    ):
        path.write_bytes(content)
        assert reason(path) == expected
    cases = {"silent": 0 * VOICE + 0.1, "too short": VOICE[:640], "too long": np.tile(VOICE, 21)}
    for expected, samples in (cases | {"invalid samples": np.r_[VOICE, np.nan]}).items():
        soundfile.write(path, samples, 16000, "FLOAT")
        assert reason(path) == expected
    write_wav(path, VOICE)
    assert reason(path, start=50.0) == "starts past the end"


def test_a_playlist_does_not_open_other_files(tmp_path):
    write_wav(tmp_path / "other.wav", VOICE)
    (path := tmp_path / "list.wav").write_text("ffconcat version 1.0\nfile other.wav\n")
    assert reason(path) == "not audio"


@needs_shared
@pytest.mark.slow
def test_every_example_file_gives_its_stated_result(model, tmp_path):
    folder = SHARED / "inputs/audio"
    assert scb("label", model, folder, "--out", tmp_path / "command.parquet").returncode == 0
    scb_dask.label(model, folder, tmp_path / "function.parquet", quiet=True)
    table = pd.read_parquet(tmp_path / "command.parquet")
    assert table.equals(pd.read_parquet(tmp_path / "function.parquet"))
    rows, original = table.set_index(table["file"].map(os.path.basename)), decoded(folder / "original.wav")
    for name, result in list(csv.reader((SHARED / "inputs/audio-expected.csv").read_text("utf-8").splitlines()))[1:]:
        if result.startswith("ignored"):
            assert name not in rows.index
            continue
        if "skipped" in result:
            assert rows["status"][name] == result.removeprefix("skipped: ")
        else:  # The model has heard only generated voices, so it may call a real one a guess.
            assert rows["status"][name] in {"ok", "guess"} and pd.notna(rows["label"][name])
        assert (rows["note"][name] == "narrowband") == ("narrowband" in result)
        if "same samples" in result:
            assert np.array_equal(decoded(folder / name), original)
        if "level and length" in result:
            signal = decoded(folder / name)
            assert (len(signal), signal.std()) == (
                pytest.approx(len(original), rel=0.01),
                pytest.approx(original.std(), rel=0.06),
            )
