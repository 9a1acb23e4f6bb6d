"""No audio is used both to train a model and to score it."""

import numpy as np
import pandas as pd
import pytest
import soundfile
from helpers import ONE_CANDIDATE
from hypothesis import given
from hypothesis import strategies as st

import scb_dask
from scb_dask import ScbError
from scb_dask.corpus.synthetic import utterance, write_wav
from scb_dask.evaluation.checks import study_warnings
from scb_dask.evaluation.folds import make_folds, part_folds
from scb_dask.evaluation.shared_audio import AudioSpans
from scb_dask.settings import Protocol


def make_windows(file_count=20, window_count=3, hop=0.25, **columns):
    """Return a table of 1 s windows, labelled by file. Each of `columns` is a function of (file, window)."""
    file, window = np.indices((file_count, window_count)).reshape(2, -1)
    names = [f"/corpus/{index}.wav" for index in file]
    table = pd.DataFrame({"file": names, "uri": names, "start": hop * window, "end": hop * window + 1})
    table = table.assign(label=np.array(["x", "y"])[file % 2], speaker="", digest=np.arange(len(file)))
    return table.assign(**{name: function(file, window).astype(str) for name, function in columns.items()})


def build_folds(table, notes=None, **protocol):
    return make_folds(table, Protocol.parse(protocol), 1, [] if notes is None else notes)


def count_folds_per(column, table, folds):
    return pd.Series(folds.assignment[0]).groupby(table[column].to_numpy()).nunique().max()


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 12), st.integers(0, 4), st.integers(0, 40)), min_size=1))
def test_audio_spans_match_pairwise_comparison(rows):
    file, start, length, digest = np.array(rows).T
    end = np.where(length > 0, start + length, np.nan)
    spans = AudioSpans.from_table(pd.DataFrame({"file_id": file, "start": start, "end": end, "digest": digest}))
    is_identical = digest[:, None] == digest
    overlaps = (file[:, None] == file) & ~(start[:, None] >= end) & ~(end[:, None] <= start)
    shares_audio = is_identical @ overlaps @ is_identical
    assert spans.find_shared(np.arange(len(rows))[::3]).tolist() == shares_audio[::3].any(axis=0).tolist()
    groups = spans.group_overlaps()
    assert ((groups[:, None] == groups) == np.linalg.matrix_power(shares_audio, len(rows))).all()


@pytest.mark.parametrize("hop", [0.25, 1, 2])
@pytest.mark.parametrize("speaker", ["", "anna"])
def test_default_folds_without_speakers_keep_a_file_together(hop, speaker):
    table = make_windows(hop=hop).assign(speaker=speaker)
    folds = build_folds(table)
    assert (folds.scheme, folds.group_count, count_folds_per("file", table, folds)) == ("5 folds by recording", 20, 1)


@pytest.mark.parametrize(("hop", "group_count"), [(0.75, 20), (0.995, 60), (1, 60)])
def test_folds_by_clip_join_only_overlapping_windows(hop, group_count):
    assert build_folds(make_windows(hop=hop), group_by="clip").group_count == group_count


def test_channels_of_a_file_share_a_fold():
    table = make_windows(window_count=2, hop=0).assign(end=np.nan, channel=[1, 2] * 20)
    assert count_folds_per("file", table, build_folds(table, group_by="clip")) == 1


@pytest.mark.parametrize("extension", ["wav", "flac"])
def test_windows_of_a_copied_file_share_a_fold(tmp_path, extension):
    for index, samples in enumerate(np.random.default_rng(0).integers(-9999, 9999, (6, 24_000), np.int16)):
        soundfile.write(tmp_path / f"{index}.wav", samples, 16_000)
        soundfile.write(tmp_path / f"{index}-copy.{extension}", samples, 16_000)
    uris = [f"{tmp_path}/{index}{ending}" for index in range(6) for ending in (".wav", f"-copy.{extension}")]
    table = make_windows(6, 2).assign(uri=uris)
    assert build_folds(table).group_count == build_folds(table, group_by="clip").group_count == 6


@pytest.mark.parametrize("protocol", [{}, {"folds": "loso"}, {"group_by": "speaker"}])
def test_speakers_of_one_recording_share_a_fold(protocol):
    table = make_windows(window_count=4, hop=2, speaker=lambda file, window: file // 2 * 2 + window % 2)
    folds = build_folds(table, **protocol)
    assert (folds.group_by, folds.group_count) == ("speaker", 10)
    assert count_folds_per("file", table, folds) == count_folds_per("speaker", table, folds) == 1


@pytest.mark.parametrize(
    ("label", "unit", "column"),
    [(lambda file, _: file % 2, "recording", "file"), (lambda _, window: window // 2 % 2, "speaker", "speaker")],
)
def test_host_in_every_recording_gives_folds_by_the_unit_that_could_leak(label, unit, column):
    table = make_windows(window_count=8, hop=2, label=label, speaker=lambda file, window: (file + 1) * (window % 2))
    folds = build_folds(table)
    assert (folds.group_by, count_folds_per(column, table, folds)) == (unit, 1)


def test_single_recording_without_speakers_is_divided_by_clip():
    table = make_windows(1, 20, hop=1, label=lambda _, window: window % 2)
    assert build_folds(table).scheme == "5 folds by clip"


def test_single_chain_of_overlapping_windows_is_refused():
    with pytest.raises(ScbError, match="linked by identical or overlapping audio"):
        build_folds(make_windows(1, 20, label=lambda _, window: window % 2))


def test_given_folds_move_overlapping_windows_together():
    table = make_windows(split=lambda file, window: (file + window) % 4)
    folds = build_folds(table)
    assert len(folds.names) == 4 and count_folds_per("file", table, folds) == 1


def test_given_folds_that_all_hold_the_same_audio_are_refused():
    with pytest.raises(ScbError, match="every training clip of fold 0 shares audio"):
        build_folds(make_windows(split=lambda _, window: window))


def test_split_drops_only_the_training_windows_that_overlap_the_test_part():
    table = make_windows(4, 10, hop=0.5, split=lambda _, window: np.where(window < 7, "train", "test"))
    division = build_folds(table).division
    assert division.unused["start"].tolist() == [3] * 4 and len(division.parts["test"]) == 12
    assert set(division.unused["reason"]) == {"overlaps a dev or test clip"}


def test_test_part_without_speakers_is_resampled_by_recording():
    folds = build_folds(make_windows(hop=2, split=lambda file, _: np.where(file < 14, "train", "test")))
    assert part_folds(folds.division, "test").group_count == folds.describe()["groups"] == 6


def test_clips_without_speaker_are_left_out_of_folds_by_speaker():
    table, notes = make_windows(40, 1, speaker=lambda file, _: file // 4), []
    table.loc[::5, "speaker"] = ""
    folds = build_folds(table, notes)
    assert folds.assignment.shape == (1, 32) and "8 of 40 clips have no speaker" in notes[0]
    assert study_warnings(table, folds) == []


def test_mostly_blank_speaker_column_is_refused():
    with pytest.raises(ScbError, match="30 of 40 clips have no speaker"):
        build_folds(make_windows(40, 1, speaker=lambda file, _: np.where(file % 4, "", file.astype(str))))


@pytest.fixture(scope="module")
def random_windows(tmp_path_factory):
    """Three overlapping windows of each of 40 files, with a random label for each file."""
    directory, table = tmp_path_factory.mktemp("windows"), make_windows(40, hop=0.1)
    for index in range(40):
        write_wav(directory / f"{index}.wav", utterance("neutral", index, index))
    labels = np.random.default_rng(0).permutation(["x", "y"] * 20).repeat(3)
    return table[["start", "end"]].assign(file=table["file"].str.replace("/corpus", str(directory)), label=labels)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"group_by": "clip", "nested": True}])
def test_search_on_overlapping_windows_with_random_labels_is_at_chance(random_windows, store, on, tmp_path, options):
    grid = ONE_CANDIDATE | {"gamma": [0.5, 1], "learning_curve": True}
    summary = scb_dask.search(random_windows, tmp_path, store=store, **grid, **options, **on).summary
    assert summary["estimate"]["uar"] < 0.7 and summary["protocol"]["groups"] == 40
    assert max(point["uar"] for point in summary["learning_curve"]["points"].values()) < 0.7


@pytest.mark.slow
def test_training_purges_windows_that_overlap_another_speakers(random_windows, store, on, tmp_path):
    # Three speakers overlap in each of 30 files, so no fold can hold a whole file.
    speakers = np.r_[np.tile(["a", "b", "c"], 30), np.resize(["a", "b", "c"], 10).repeat(3)]
    table = random_windows.assign(speaker=speakers)
    outcome = scb_dask.train(table, tmp_path / "model.scb", store=store, group_by="speaker", **ONE_CANDIDATE, **on)
    assert outcome.summary["estimate"]["uar"] < 0.7
    assert any("90 clips overlap a clip of another fold" in note for note in outcome.summary["notes"])


@pytest.mark.slow
def test_test_corpus_counts_overlapping_windows_as_seen(random_windows, store, on, tmp_path):
    train, test = random_windows[:60:3], random_windows[1::3]
    summary = scb_dask.search(train, tmp_path, test=test, store=store, **ONE_CANDIDATE, **on).summary
    assert summary["test"]["seen_in_training"] == 20


@pytest.mark.slow
def test_marked_copy_that_overlaps_another_clip_is_not_trained_on(random_windows, store, on, tmp_path):
    clips = random_windows[::3].assign(id=[f"clip{index}" for index in range(40)], copy_of="")
    # The first copy is a shifted window of its original, and the second one of another file.
    copies = random_windows.iloc[[1, 7]].assign(id="", copy_of=["clip0", "clip1"], label=clips["label"][:2].to_numpy())
    outcome = scb_dask.train(pd.concat([clips, copies]), tmp_path / "model.scb", store=store, **ONE_CANDIDATE, **on)
    assert outcome.summary["copies"]["marked"] == 1
