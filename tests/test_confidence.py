"""Confidence falls away from the training audio, and a row that is no better than a guess says so."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import LABELS, REPOSITORY
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import butter, sosfilt

import scb_dask
from scb_dask import ScbError
from scb_dask.corpus.synthetic import utterance
from scb_dask.labeling.choice import ABSTAINED, GUESS, Choice, is_guess
from scb_dask.labeling.rows import OK
from scb_dask.model import calibration
from scb_dask.model.calibration import Fading, faded, probabilities, usual_fading
from scb_dask.model.file import read_model, save_model

FIXTURES = REPOSITORY / "tests/fixtures"
CLASSES = list("abcde")
TELEPHONE = butter(8, [300, 3400], "bandpass", fs=16000, output="sos")


def decided(calibrated, trust=1.0, min_confidence=0.0, merge=None, keep=None):
    row = {"status": OK, "probabilities": faded(np.array([calibrated]), np.array([trust]))[0].tolist(), "trust": trust}
    return Choice(CLASSES, min_confidence, merge or {}, keep).decide(row)


def test_trust_is_whole_up_to_the_start_and_halves_with_each_step():
    found = Fading(start=1.0, half=1.5).trust(np.array([0, 1, 1.5, 2, 1e9]))
    assert found.tolist() == [1, 1, 0.5, 0.25, calibration.LEAST_TRUST]


@given(
    st.lists(st.integers(0, 300), min_size=5, max_size=5, unique=True),
    st.floats(calibration.LEAST_TRUST, 1),
    st.sampled_from([{}, {"a": "x", "b": "x"}, {"a": "x", "b": "x", "c": "x"}]),
    st.sampled_from([None, ["d", "e"]]),
)
def test_fading_lowers_the_confidence_and_keeps_the_label(scores, trust, merge, keep):
    calibrated = probabilities(np.array([scores]), 0.1)[0]
    near, far = (decided(calibrated, own, merge=merge, keep=keep) for own in (1.0, trust))
    assert far["label"] == near["label"] and far["confidence"] <= near["confidence"]
    assert sum(far["probabilities"]) == pytest.approx(1, abs=1e-5)


def test_a_merged_class_does_not_win_or_count_as_sure_by_its_size():
    calibrated, merge = [0.05, 0.05, 0.05, 0.05, 0.8], dict.fromkeys("abcd", "x")
    near, far = decided(calibrated, merge=merge), decided(calibrated, 0.1, merge=merge)
    assert (near["label"], near["status"], far["label"], far["status"]) == ("e", OK, "e", GUESS)


def test_a_guess_is_judged_among_the_classes_that_are_kept():
    calibrated = [0.8, 0.051, 0.049, 0.099, 0.001]
    assert decided(calibrated)["status"] == decided(calibrated, keep=["d", "e"])["status"] == OK
    row = decided(calibrated, keep=["b", "c"])
    assert (row["label"], row["confidence"], row["status"]) == ("b", 0.51, GUESS)


def test_only_min_confidence_blanks_a_label():
    even = [0.21, 0.2, 0.2, 0.2, 0.19]
    assert decided(even)["label"] == "a"
    row = decided(even, min_confidence=0.3)
    assert (row["label"], row["status"]) == (None, ABSTAINED)


def test_among_many_classes_a_low_confidence_can_be_far_above_chance():
    assert is_guess(0.55, 2) and is_guess(0.015, 100) and not is_guess(0.1, 100)


@pytest.mark.parametrize("is_old", [False, True])
def test_telephone_audio_keeps_its_labels_with_less_confidence(model, is_old):
    labeler = scb_dask.load_model(FIXTURES / "model-1/joint.scb" if is_old else model)
    clean = [utterance(label, 1, 50 + take) for take, label in enumerate(LABELS * 3)]
    phoned = [sosfilt(TELEPHONE, sound) for sound in clean]
    home, away, alone = (labeler.label(sounds, 16000) for sounds in (clean, phoned, phoned[:1]))
    labeler.model.fading = Fading(1e9, 2e9)
    unfaded_home, unfaded = labeler.label(clean, 16000), labeler.label(phoned, 16000)
    assert (home["status"] == OK).mean() > 0.8 and home["confidence"].mean() > unfaded_home["confidence"].mean() - 0.1
    assert away["label"].equals(unfaded["label"]) and away["confidence"].mean() < unfaded["confidence"].mean() - 0.15
    assert (away["status"] == GUESS).sum() > (unfaded["status"] == GUESS).sum()
    assert alone.equals(away[:1])


def test_the_usual_fading_follows_the_features(model):
    loaded = read_model(str(model))
    (smile,), novelty = loaded.sets, replace(loaded.novelty, threshold=1.0, median=0.5)
    encoder = replace(smile, family="encoder")
    assert usual_fading([encoder], novelty).half > usual_fading([smile], novelty).half
    assert usual_fading([encoder, smile], novelty) == usual_fading([smile], novelty)
    assert usual_fading([smile], replace(novelty, median=0.1)).start < usual_fading([smile], novelty).start


def test_a_models_own_fading_is_saved_and_checked(model, tmp_path):
    loaded, path = read_model(str(model)), str(tmp_path / "model.scb")
    save_model(replace(loaded, fading=Fading(1.5, 4.0)), path, "train")
    assert read_model(path).trust(np.array([4.0])) == 0.5
    save_model(replace(loaded, fading=Fading(2.0, 2.0)), path, "train")
    with pytest.raises(ScbError, match="'fading' is out of range"):
        read_model(path)
