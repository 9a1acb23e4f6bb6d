import numpy as np
import pytest
from helpers import recording

from scb_dask.audio import decode
from scb_dask.audio.clip import RATE, Clip
from scb_dask.audio.hearing import FRAME_SECONDS, analyse_frames, count_frames
from scb_dask.audio.speech import MARGIN, find_speech, has_speech
from scb_dask.audio.turns import LONGEST_SPEECH, split_at_turns
from scb_dask.corpus.synthetic import utterance, write_wav
from scb_dask.features.sets import feature_set
from scb_dask.features.subclips import WHOLE
from scb_dask.labeling.cutting import SPAN, Cutter, Part
from scb_dask.labeling.segmenting import Segmenter
from scb_dask.model.trained import TrainingAudio

LOW, HIGH = ("neutral", 0), ("happiness", 2)


def talk(voices, gap, seconds=2.0):
    """Equally loud utterances over faint noise, and the middle of each gap between them."""
    parts = [utterance(*voice, take, seconds) for take, voice in enumerate(voices)]
    signal = np.concatenate([np.r_[0.05 * part / part.std(), np.zeros(round(gap * RATE))] for part in parts])
    signal = np.pad(signal, RATE)
    signal += np.random.default_rng(0).normal(0, 0.002, len(signal))
    return signal.astype(np.float32), 1 - gap / 2 + (seconds + gap) * np.arange(1, len(voices))


def cuts(times):
    starts, ends = np.array(times).T
    return (starts[1:] + ends[:-1]) / 2


@pytest.mark.parametrize("gap", [0.1, 0.2, 0.4])
def test_quick_turns_are_cut_apart_and_kept_whole(gap):
    signal, changes = talk([LOW, HIGH] * 4, gap)
    assert cuts(find_speech(signal)) == pytest.approx(changes, abs=0.2)


def test_the_same_short_gap_cuts_only_where_the_voice_changes():
    def count(second):
        halves = np.split(utterance(*LOW, 0, 4), 2)[0], np.split(utterance(*second, 0, 4), 2)[1]
        first, last = (0.05 * half / half.std() for half in halves)
        signal = np.pad(np.r_[first, np.zeros(RATE // 10), last], RATE)
        return len(find_speech(signal + np.random.default_rng(0).normal(0, 0.002, len(signal))))

    assert (count(LOW), count(HIGH)) == (1, 2)


def test_talk_with_many_pauses_needs_more_for_a_cut_between_them():
    def count(voices, remarks):
        signal = talk(voices * 2, 0.1)[0]
        end = count_frames(len(signal) / RATE - 1)
        short = [[end + 20 * index, end + 20 * index + 15] for index in range(2, remarks + 2)]
        frames = analyse_frames(np.pad(signal, (0, 30 * RATE)))
        return len(split_at_turns(frames, [[count_frames(1), end], *short])) - remarks

    assert count([LOW, LOW], remarks=45) == 1 < count([LOW, LOW], remarks=0)
    assert count([LOW, HIGH], remarks=45) == 4


def test_speech_without_a_pause_is_cut_to_a_bounded_length():
    frames = analyse_frames(utterance(*LOW, 0, 30))
    # The detector does not take a made-up voice for speech for this long.
    frames = frames._replace(probability=np.ones_like(frames.probability))
    lengths = np.diff(split_at_turns(frames, [[0, len(frames.level)]])) * FRAME_SECONDS
    assert lengths.min() > 1 and lengths.max() <= LONGEST_SPEECH
    assert lengths.sum() == pytest.approx(30, abs=0.1)


@pytest.mark.parametrize(("gain", "offset"), [(0.003, 0), (1, 0.2), (0.03, -0.1)])
def test_level_and_a_dc_offset_change_nothing(gain, offset):
    signal = talk([LOW, HIGH] * 4, 0.2)[0]
    changed = np.float32(gain) * signal + np.float32(offset)
    assert find_speech(changed) == find_speech(signal) != [] and has_speech(changed)


def test_an_offset_that_jumps_changes_nothing():
    signal = recording(4)[0] / 10
    jumping = np.r_[signal + 0.3, signal - 0.1]
    assert np.array(find_speech(jumping)) == pytest.approx(np.array(find_speech(np.r_[signal, signal])), abs=0.1)


def test_a_soft_voice_is_found_beside_a_loud_one():
    loud = recording(4)[0]
    assert len(find_speech(np.r_[loud, loud / 100])) == 8


@pytest.mark.parametrize("level", [0, 1e-5, 0.01, 0.3])
def test_noise_and_hum_are_not_raised_into_speech(level):
    hiss = np.random.default_rng(0).normal(size=20 * RATE)
    rumble = np.convolve(hiss, np.ones(25) / 5, "same")
    hum = sum(np.sin(2 * np.pi * 50 * order * np.arange(len(hiss)) / RATE) / order for order in range(1, 8))
    for sound in hiss, rumble, hum + hiss / 30:
        assert find_speech(level * sound) == [] and not has_speech(level * sound)


def test_a_sigh_that_adjoins_an_utterance_is_part_of_it():
    random, voice = np.random.default_rng(0), utterance("anger", 3, 100)
    background, sigh = random.normal(0, 0.002, 3 * RATE), random.normal(0, 0.02, round(0.4 * RATE))
    assert find_speech(np.r_[background, sigh, voice, background]) == [pytest.approx((3, 4.9), abs=0.15)]


def test_the_borders_of_spans_neither_make_nor_hide_cuts(tmp_path):
    signal, changes = talk([LOW, HIGH] * 4, 0.2)
    # Without the search for a gap, the border would fall in the middle of the fourth turn.
    before = round(SPAN - changes[2] - 1)
    write_wav(path := tmp_path / "long.wav", np.pad(signal, (before * RATE, 60 * RATE)) + 0.1)
    cutter = Cutter(TrainingAudio(2, 0, 0, False))
    spans = cutter.cut(Part(Clip(str(path))), decode).parts
    segments = [segment for span in spans for segment in cutter.cut(span, decode).segments]
    in_spans = cuts([(segment.start, segment.start + segment.audio.seconds) for segment in segments])
    assert len(spans) == 2
    assert in_spans == pytest.approx(before + changes, abs=0.2)


@pytest.mark.parametrize(("preparation", "margins"), [("none", (0.05, 0.8)), ("full", (MARGIN, MARGIN))])
def test_only_a_model_that_keeps_silence_gets_its_training_clips_margins(tmp_path, preparation, margins):
    write_wav(path := tmp_path / "one.wav", np.pad(utterance(*HIGH, 0), 2 * RATE))
    cutter = Cutter(TrainingAudio(2, 0.05, 0.8, False), "speech")
    segmenter = Segmenter(cutter, [feature_set("IS09", preparation=preparation)], WHOLE, "cpu")
    (row,) = segmenter(Part(Clip(str(path)))).usable_rows
    ((start, end),) = find_speech(decode.read(Clip(str(path))).signal)
    assert (start - row["start"], row["end"] - end) == pytest.approx(margins, abs=0.002)
