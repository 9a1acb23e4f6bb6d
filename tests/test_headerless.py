"""Telephony files with no header, and the other audio-like files of a directory."""

import numpy as np
import pytest
import soundfile
import soxr
from helpers import encode

import scb_dask
from scb_dask.audio.clip import Clip
from scb_dask.audio.decode import header, measure_seconds, read
from scb_dask.corpus.folders import list_audio
from scb_dask.corpus.synthetic import utterance, write_wav
from scb_dask.errors import UnusableAudio

SPEECH = utterance("neutral", 0, 0, 4.0)


def write_raw(path, rate=8000, subtype="PCM_16"):
    soundfile.write(path, soxr.resample(SPEECH, 16000, rate), rate, subtype, format="RAW", endian="LITTLE")
    return path


def compute_similarity(signal, expected):
    """Return the highest correlation within a codec's delay."""
    length = min(len(signal), len(expected)) - 200
    return max(np.corrcoef(signal[lag : lag + length], expected[:length])[0, 1] for lag in range(200))


def assert_decodes_speech(path, rate):
    audio = read(Clip(str(path)))
    assert (audio.source_rate, header(str(path)).channels) == (rate, 1)
    assert (audio.seconds, measure_seconds(str(path))) == pytest.approx((4, 4), abs=0.03)
    assert compute_similarity(audio.signal[:8000], SPEECH) > 0.85
    assert np.corrcoef(read(Clip(str(path), 2.5, 3.5)).signal, audio.signal[40000:56000])[0, 1] > 0.99


@pytest.mark.parametrize(
    ("name", "rate", "subtype"),
    [
        ("a.ulaw", 8000, "ULAW"),
        ("a.PCMU", 8000, "ULAW"),
        ("a.alaw", 8000, "ALAW"),
        ("a.sln", 8000, "PCM_16"),
        ("a.sln16", 16000, "PCM_16"),
        ("a.sln44", 44100, "PCM_16"),
        ("a.gsm", 8000, "GSM610"),
    ],
)
def test_headerless_file_is_decoded_by_its_extension(tmp_path, name, rate, subtype):
    assert_decodes_speech(write_raw(tmp_path / name, rate, subtype), rate)


@pytest.mark.parametrize(("name", "codec", "rate"), [("a.g722", "g722", 16000), ("a.g726-32", "g726le", 8000)])
def test_headerless_adpcm_is_decoded_by_its_extension(tmp_path, name, codec, rate):
    assert_decodes_speech(encode(tmp_path / name, SPEECH, codec, rate, container=codec), rate)


@pytest.mark.parametrize("name", ["a.ulaw", "a.raw"])
def test_header_overrides_a_headerless_extension(tmp_path, name):
    soundfile.write(tmp_path / name, SPEECH, 16000, "PCM_24", format="WAV")
    assert_decodes_speech(tmp_path / name, 16000)


@pytest.mark.parametrize("name", ["a.raw", "a.pcm", "a.vox", "a.g726", "a.sw"])
def test_ambiguous_format_is_not_guessed(tmp_path, name):
    with pytest.raises(UnusableAudio, match="no header"):
        read(Clip(str(write_raw(tmp_path / name))))


def test_raw_samples_that_resemble_a_weak_signature_are_not_decoded(tmp_path):
    """FFmpeg's ea_cdata demuxer claims any file that starts with the sample 4."""
    write_raw(path := tmp_path / "a.raw")
    path.write_bytes(b"\x04\x00" + path.read_bytes())
    with pytest.raises(UnusableAudio, match="no header"):
        read(Clip(str(path)))


def test_audio_after_other_files_of_its_unknown_extension_is_listed(tmp_path):
    for index in range(5):
        (tmp_path / f"{index}.dat").write_bytes(bytes(100))
    write_wav(tmp_path / "call.dat", SPEECH)
    assert "call.dat" in list_audio(str(tmp_path))


def test_unknown_binary_files_are_named_in_a_note(tmp_path):
    write_raw(tmp_path / "call.rec", subtype="ULAW")
    (tmp_path / "README").write_text("Aufnahmen für die Studie\n", "cp1252")
    (tmp_path / "call.rttm").write_text("SPEAKER call 1 0.0 1.0\n")
    np.save(tmp_path / "call.npy", SPEECH)
    assert list_audio(str(tmp_path), notes := []) == []
    assert len(notes) == 1 and "Ignored 1 file " in notes[0] and "call.rec" in notes[0]


@pytest.mark.slow
def test_label_accounts_for_every_audio_like_file(model, tmp_path):
    (directory := tmp_path / "calls").mkdir()
    for name in "a.sln", "b.raw", "c.ds2", "d.rec":
        write_raw(directory / name)
    outcome = scb_dask.label(model, directory, tmp_path / "labels.csv", quiet=True)
    assert outcome.table["label"].notna().tolist() == [True, False, False]
    assert outcome.table["status"][1:].tolist() == ["no header: convert to WAV", "not audio"]
    assert "d.rec" in " ".join(outcome.summary["notes"])


@pytest.mark.slow
def test_headerless_bytes_are_decoded_by_the_extension_of_their_path(model, tmp_path):
    content = write_raw(tmp_path / "a.ulaw", subtype="ULAW").read_bytes()
    assert scb_dask.load_model(model).label({"bytes": content, "path": "a.ulaw"})["end"].tolist() == [4.0]
