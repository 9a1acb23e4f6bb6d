"""With --split-channels, each utterance is labelled once, on its own channel."""

import numpy as np
import pytest
import soundfile
from scipy.signal import fftconvolve

import scb_dask
from scb_dask.audio.clip import RATE
from scb_dask.corpus.synthetic import utterance

TURN_SECONDS = 2.5


def build_call(turn_count=10, channel_count=2):
    """Return shape (channels, samples), in which the channels take turns."""
    call = np.zeros((channel_count, round((turn_count * TURN_SECONDS + 1) * RATE)))
    for turn in range(turn_count):
        channel, start = turn % channel_count, round((turn * TURN_SECONDS + 1) * RATE)
        call[channel, start : start + 24_000] = utterance("anger" if channel else "neutral", 3 + channel, 100 + turn)
    return call


def add_leakage(call, level_db, delay_seconds=0.004):
    return call + np.roll(call.sum(axis=0) - call, round(delay_seconds * RATE), axis=1) * 10 ** (level_db / 20)


def add_room_leakage(call):
    response = np.random.default_rng(0).normal(size=RATE) * 1e-3 ** (np.arange(RATE) / RATE / 0.8)
    leakage = fftconvolve(call[::-1], response[None] / np.linalg.norm(response), axes=1)
    return call + 0.15 * leakage[:, : call.shape[1]]


@pytest.fixture
def label_call(model, tmp_path):
    """Return a function that gives the turn index and the channel of each labelled segment."""

    def label_samples(call, **options):
        soundfile.write(
            path := tmp_path / "call.wav", (call + np.random.default_rng(1).normal(0, 2e-4, call.shape)).T, RATE
        )
        table = scb_dask.label(model, path, tmp_path / "labels.csv", split_channels=True, quiet=True, **options).table
        table = table.dropna(subset="label")
        turns = ((table["start"] + table["end"]) / 2 - 0.5) // TURN_SECONDS
        return sorted(zip(turns.astype(int), table["channel"], strict=True))

    return label_samples


@pytest.mark.parametrize(
    "transform",
    [
        lambda call: call,
        lambda call: add_leakage(call, -35),
        lambda call: add_leakage(call, -15),
        lambda call: add_leakage(call, -20, delay_seconds=0.3),
        add_room_leakage,
    ],
    ids=["isolated", "-35 dB", "-15 dB", "line echo", "room"],
)
def test_leaked_utterance_is_labelled_on_its_own_channel_only(transform, label_call):
    assert label_call(transform(build_call())) == [(turn, turn % 2 + 1) for turn in range(10)]


def test_leakage_between_three_channels_is_not_labelled(label_call):
    assert label_call(add_leakage(build_call(9, 3), -20)) == [(turn, turn % 3 + 1) for turn in range(9)]


def test_dual_mono_is_labelled_once(label_call):
    assert label_call(np.tile(build_call().sum(axis=0), (2, 1))) == [(turn, 1) for turn in range(10)]


@pytest.mark.parametrize(("first_gain", "leakage_db"), [(1, -20), (0.1, -100)])
def test_overlapping_speech_stays_on_both_channels(first_gain, leakage_db, label_call):
    call = build_call()
    call = np.stack([first_gain * call[0], np.roll(call[1], -round(TURN_SECONDS * RATE))])
    assert label_call(add_leakage(call, leakage_db)) == [
        (turn, channel) for turn in range(0, 10, 2) for channel in (1, 2)
    ]


def test_short_file_has_no_label_on_the_channel_that_only_leaks(label_call):
    assert label_call(add_leakage(build_call(turn_count=1), -20)) == [(0, 1)]


def test_fixed_windows_of_leakage_get_no_label(label_call):
    call = add_leakage(build_call()[:, RATE // 2 : -RATE // 2], -20)
    segments = label_call(call, segment="fixed", window=TURN_SECONDS)
    assert segments == [(turn, turn % 2 + 1) for turn in range(10)]
