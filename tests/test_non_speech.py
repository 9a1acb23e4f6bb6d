"""One decision on whether a segment holds speech, on every path."""

import numpy as np
import pandas as pd
import pytest
import soxr
import zarr
from helpers import SHARED, needs_shared, recording, scb
from scipy.signal import lfilter

import scb_dask
from scb_dask import ScbError
from scb_dask.audio.clip import RATE, Clip
from scb_dask.audio.decode import read
from scb_dask.audio.speech import find_speech, has_speech
from scb_dask.corpus.synthetic import utterance, write_wav
from scb_dask.store import layout, seal

TIME = np.arange(8 * RATE) / RATE
HISS = np.random.default_rng(0).normal(0, 0.05, len(TIME))


def synthesize_melody(vibrato_depth, decay_rate):
    semitones = np.random.default_rng(1).choice([0, 2, 4, 7, 9], 16)[(2 * TIME).astype(int)]
    pitch = 180 * 2 ** (semitones / 12) * (1 + vibrato_depth * np.sin(2 * np.pi * 5.5 * TIME))
    harmonics = sum(np.sin(2 * np.pi * order * np.cumsum(pitch) / RATE) / order for order in range(1, 16))
    return 0.2 * harmonics * np.exp(-decay_rate * (TIME % 0.5))


SOUNDS = {
    "hiss": HISS,
    "hum": sum(0.02 * np.sin(2 * np.pi * 60 * order * TIME) for order in range(1, 6)),
    "ringback": 0.1 * (np.sin(2 * np.pi * 440 * TIME) + np.sin(2 * np.pi * 480 * TIME)) * (TIME % 3 < 2),
    "bowed": synthesize_melody(vibrato_depth=0.02, decay_rate=0),
    "plucked": synthesize_melody(vibrato_depth=0, decay_rate=5),
    "coughs": lfilter([1], [1, -1.2, 0.6], HISS) * np.exp(-14 * (TIME % 0.7)),
}
SOUNDS = {name: (signal + HISS[::-1] / 200).astype(np.float32) for name, signal in SOUNDS.items()}


@pytest.fixture(scope="module")
def sound_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sounds")
    for name, signal in SOUNDS.items():
        write_wav(directory / f"{name}.wav", signal)
    return directory


@pytest.mark.parametrize("segment", ["auto", "fixed", "speech"])
@pytest.mark.parametrize("uses_general", [True, False])
def test_label_gives_no_speech_for_noise_tones_and_music(segment, uses_general, model, sound_directory, tmp_path):
    path = "general" if uses_general else model
    outcome = scb_dask.label(path, sound_directory, tmp_path / "labels.csv", segment=segment, quiet=True)
    assert set(outcome.table["status"]) == {"no speech"}
    assert outcome.table["label"].isna().all() and outcome.table["file"].nunique() == len(SOUNDS)
    assert "Labelled 0 segments of 6 files." in outcome.text


def test_loaded_model_gives_no_speech_for_arrays():
    table = scb_dask.load_model("general").label([*SOUNDS.values(), utterance("anger", 3, 0)], RATE)
    assert table["label"].notna().tolist() == [False] * len(SOUNDS) + [True]


def test_given_segments_without_speech_get_no_label(model, tmp_path):
    write_wav(path := tmp_path / "call.wav", np.r_[utterance("anger", 3, 0), SOUNDS["bowed"]])
    segments = pd.DataFrame({"file": str(path), "start": [0, 1.5, 5], "end": [1.5, 5, 9]})
    outcome = scb_dask.label(model, segments, tmp_path / "labels.csv", quiet=True)
    assert outcome.table["label"].notna().tolist() == [True, False, False]
    assert "Labelled 1 segment of 1 file:" in outcome.text
    assert (outcome.summary["files"], outcome.summary["inputs"]) == (1, 3)


def test_assume_speech_labels_every_sound(model, sound_directory, tmp_path):
    store, options = tmp_path / "store.zarr", {"quiet": True, "assume_speech": True}
    assert scb_dask.label(model, sound_directory, tmp_path / "a.csv", store=store, quiet=True).summary["labelled"] == 0
    assert scb_dask.label(model, store, tmp_path / "b.csv", quiet=True).summary["labelled"] == 0
    assert scb_dask.label(model, store, tmp_path / "c.csv", **options).summary["labelled"] == len(SOUNDS)
    assert scb_dask.label(model, sound_directory, tmp_path / "a.csv", **options).summary["labelled"] == len(SOUNDS)
    assert scb_dask.load_model(model, assume_speech=True).label(SOUNDS["hum"], RATE)["label"].notna().all()


def test_training_and_scoring_keep_labelled_clips_without_speech(on, tmp_path):
    rows = []
    for name in "bowed", "coughs":
        for index, signal in enumerate(np.split(SOUNDS[name], 8)):
            write_wav(path := tmp_path / f"{name}-{index}.wav", signal)
            rows.append({"file": str(path), "label": name})
    corpus, model = pd.DataFrame(rows), tmp_path / "model.scb"
    scb_dask.train(corpus, model, features="IS09", n=1, **on)
    summary = scb_dask.score(model, corpus, tmp_path / "scored", **on).summary
    assert (summary["clips"], summary["seen_in_training"], summary["skipped"]) == (16, 16, 0)


@pytest.mark.parametrize(("is_from_silero", "expected_count"), [(True, 8), (False, 0)])
def test_stored_decision_of_silero_alone_rejects_no_familiar_clip(is_from_silero, expected_count, model, few, tmp_path):
    scb_dask.label(model, few, tmp_path / "first.csv", store=(store := tmp_path / "store.zarr"), quiet=True)
    with layout.writing(str(store)):
        zarr.open_array(store / "speechless", mode="r+")[:] = True
    if is_from_silero:
        attributes = layout.Store(str(store)).attributes
        del attributes[layout.SILERO_ROW_COUNT]
        seal.write_sealed(str(store), attributes)
    assert scb_dask.label(model, store, tmp_path / "second.csv", quiet=True).summary["labelled"] == expected_count


@pytest.mark.parametrize("signal", [SOUNDS["hum"], np.zeros(RATE)], ids=["hum", "digital silence"])
def test_regression_run_without_speech_writes_a_row_for_each_input(signal, rated, store, on, tmp_path):
    scb_dask.train(rated, model := tmp_path / "model.scb", target="arousal", features="IS09", store=store, **on)
    write_wav(path := tmp_path / "quiet.wav", signal)
    outcome = scb_dask.label(model, path, tmp_path / "labels.csv", quiet=True)
    assert outcome.table["arousal"].isna().tolist() == [True]


@pytest.mark.slow
def test_command_exits_with_0_where_no_input_holds_speech(sound_directory, tmp_path):
    result = scb("label", "general", sound_directory, "--segment", "speech", "--out", out := tmp_path / "labels.csv")
    assert (result.returncode, pd.read_csv(out)["status"].tolist()) == (0, ["no speech"] * len(SOUNDS))


def test_empty_directory_is_refused(tmp_path):
    (directory := tmp_path / "empty").mkdir()
    with pytest.raises(ScbError, match="holds no audio files"):
        scb_dask.label("general", directory, tmp_path / "labels.csv", quiet=True)


def test_music_between_utterances_gets_no_segment():
    talk, truth = recording(3)
    starts = np.array(find_speech(np.r_[talk, SOUNDS["bowed"], SOUNDS["ringback"], talk]))[:, 0]
    expected = [start + offset for offset in (0, len(talk) / RATE + 16) for start, _, _ in truth]
    assert starts == pytest.approx(expected, abs=0.5)


@pytest.mark.parametrize("label", ["anger", "happiness"])
def test_high_voices_hold_speech(label):
    voices = [soxr.resample(utterance(label, speaker, 0, 2.5), 1.7 * RATE, RATE) for speaker in range(8)]
    assert all(map(has_speech, voices)) and all(map(find_speech, voices))


@needs_shared
@pytest.mark.slow
def test_recorded_noise_is_rejected_and_strong_emotion_is_kept():
    def measure_acceptance(paths):
        return np.mean([bool(find_speech(read(Clip(str(path))).signal)) for path in paths])

    assert measure_acceptance((SHARED / "corpora/noise/audio").iterdir()) <= 0.05
    assert measure_acceptance((SHARED / "corpora/ravdess").rglob("03-01-0[356]-02-*")) >= 0.99
