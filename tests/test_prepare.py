import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import LABELS, REPOSITORY

import scb_dask
from scb_dask.audio.clip import RATE, SHORTEST, Clip
from scb_dask.audio.decode import read
from scb_dask.audio.prepare import LEVEL, find_utterance, prepare
from scb_dask.corpus.synthetic import utterance, write_wav
from scb_dask.features.sets import FeatureSet, feature_set
from scb_dask.features.subclips import windows
from scb_dask.model.file import read_model
from scb_dask.store.layout import Store

VOICES = [utterance(label, speaker, 50) for label in LABELS for speaker in (1, 2)]
VOICE = VOICES[0]
SMALL = {"features": "IS09", "n": 1}


def noise(samples, level):
    return np.random.default_rng(samples).normal(0, level, samples).astype(np.float32)


def padded(signal):
    return np.pad(signal, (12_345, 16_007))


CHANGES = {
    "silence": padded,
    "gain": lambda signal: signal * 0.158,
    "offset": lambda signal: signal + 0.1,
    "offset over the silence too": lambda signal: padded(signal) + 0.1,
    "offset over the clip alone": lambda signal: padded(np.pad(signal, 99) + 0.1),
    "room noise around it": lambda signal: np.concatenate([noise(7777, 1e-4), signal, noise(9001, 1e-4)]),
}


@pytest.mark.parametrize("change", CHANGES)
def test_the_same_voice_gives_the_same_samples(change):
    for voice in VOICES:
        np.testing.assert_allclose(prepare(CHANGES[change](voice)), prepare(voice), atol=1e-3)


def test_the_level_is_set_or_kept():
    tone = 0.3 * np.sin(np.arange(RATE, dtype=np.float32) / 5)
    with_pause = padded(np.concatenate([tone, np.zeros(RATE, np.float32), tone])) + 0.1
    assert prepare(with_pause)[: RATE // 2].std() == pytest.approx(LEVEL, rel=0.02)
    kept = prepare(with_pause, "keep-level")
    assert kept[: RATE // 2].std() == pytest.approx(tone.std(), rel=0.02) and abs(kept.mean()) < 1e-6
    assert len(kept) == pytest.approx(3 * RATE, abs=320)
    assert prepare(with_pause, "none") is with_pause


def test_steady_noise_is_trimmed_though_it_is_audible():
    signal = padded(VOICE)
    first, past, _ = find_utterance(signal + noise(len(signal), 0.1 * VOICE.std()))
    assert first == pytest.approx(12_345, abs=800) and past == pytest.approx(12_345 + len(VOICE), abs=800)


def test_soft_and_whispered_words_stay():
    whisper = noise(RATE // 2, 0.05 * VOICE.std()) * np.abs(np.sin(np.linspace(0, 2 * np.pi, RATE // 2)))
    spoken = np.concatenate([0.05 * VOICE, VOICE, np.zeros(RATE // 2), whisper])
    assert len(prepare(padded(spoken))) > len(spoken) - 0.15 * RATE


@pytest.mark.parametrize("position", [3000, 20_000])
def test_a_click_decides_neither_the_level_nor_the_ends(position):
    quiet = padded(0.02 * VOICE)
    clicked = quiet.copy()
    clicked[position : position + 80] = noise(80, 0.5)
    assert find_utterance(clicked) == pytest.approx(find_utterance(quiet), rel=0.03)
    assert np.abs(prepare(clicked)).max() <= 1


@pytest.mark.parametrize("sound", [0, 50, 700, 1600])
@pytest.mark.parametrize("silence", [(0, 1600), (1600, 0), (9000, 9000)])
def test_a_brief_sound_stays_long_enough(sound, silence):
    signal = np.pad(noise(sound, 0.1), silence)
    prepared = prepare(signal)
    assert len(prepared) >= SHORTEST * RATE and np.isfinite(prepared).all()
    assert prepared.any() == signal.any()


def test_each_preparation_has_its_own_key_and_none_has_the_old_one():
    sets = [feature_set("IS09", preparation=kind) for kind in ("none", "keep-level", "full")]
    assert len({chosen.key for chosen in sets}) == 3 and "preparation" not in sets[0].description
    assert [FeatureSet.from_description(chosen.description) for chosen in sets] == sets


def test_a_model_judges_changed_files_alike(model, on, tmp_path):
    assert read_model(str(model)).sets[0].preparation == "full"
    for number, voice in enumerate(VOICES):
        write_wav(tmp_path / f"same/{number}.wav", voice)
        write_wav(tmp_path / f"changed/{number}.wav", padded(0.158 * voice) + 0.05)
    same, changed = (
        scb_dask.label(model, tmp_path / name, tmp_path / f"{name}.csv", **on).table for name in ("same", "changed")
    )
    assert same["label"].nunique() > 1 and same["label"].equals(changed["label"])
    np.testing.assert_allclose(changed[LABELS], same[LABELS], atol=0.1)


def test_subclip_times_are_the_files_also_from_a_store(model, on, tmp_path):
    write_wav(tmp_path / "late.wav", np.pad(VOICE, (2 * RATE, RATE)))
    scb_dask.extract(tmp_path / "late.wav", tmp_path / "store", features="IS09", n=3, overlap=0.4, **on)
    for source in "late.wav", "store":
        scb_dask.label(model, tmp_path / source, tmp_path / f"{source}.csv", also="subclips", **on)
        (written,) = (tmp_path / f"{source}.csv.run").glob("subclips.*")
        times = pd.read_csv(written)[["start", "end"]]
        np.testing.assert_allclose(times, 2 + windows(len(VOICE), 3, 0.4) / RATE, atol=0.03)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "full"),
        ({"prepare": "keep-level"}, "keep-level"),
        ({"prepare": "none"}, "none"),
        ({"paper_exact": True}, "none"),
    ],
)
def test_export_writes_the_preparation_that_is_asked_for(few, on, tmp_path, options, expected):
    scb_dask.export(few, tmp_path / "store", tmp_path / "out.csv", **SMALL, **options, **on)
    assert [chosen.preparation for chosen, _ in Store(str(tmp_path / "store")).columns()] == [expected]
    exported = pd.read_csv(tmp_path / "out.csv")
    signal = prepare(read(Clip(str(few.with_name(exported["file"][0])))).signal, expected)
    extractor = feature_set("IS09").extractor
    np.testing.assert_allclose(
        exported[extractor.names].loc[0], extractor(signal, np.array([[0, len(signal)]]))[0], 1e-5
    )


def test_an_earlier_store_is_extracted_once_more_with_a_note(few, client, tmp_path, capsys):
    store = tmp_path / "store.zarr"
    shutil.copytree(REPOSITORY / "tests/fixtures/store-1.zarr", store)
    for computed in 8, 0:
        assert scb_dask.extract(few, store, features="GeMAPS", n=1, client=client).summary["computed"] == computed
        assert ("extracted once more" in capsys.readouterr().err) == bool(computed)
    assert {chosen.preparation for chosen, _ in Store(str(store)).columns()} == {"none", "full"}
