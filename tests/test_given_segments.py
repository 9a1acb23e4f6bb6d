"""Pauses, channels, time units and invalid lengths in the segments that a user gives."""

import json

import numpy as np
import pandas as pd
import pytest
import soundfile
from corpora import load, table

import scb_dask
from scb_dask import ScbError
from scb_dask.corpus.load import load_inputs
from scb_dask.corpus.segments import apply_segments
from scb_dask.corpus.synthetic import utterance
from scb_dask.settings import Reading


def write_silence(path, channel_count=1, seconds=10):
    soundfile.write(path, np.zeros((seconds * 1000, channel_count)), 1000)
    return path


def write_textgrid(path, intervals, tier_name="words"):
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", 0, 10, "<exists>", 1]
    lines += ['"IntervalTier"', f'"{tier_name}"', 0, 10, len(intervals)]
    lines += [field for start, end, label in intervals for field in (start, end, f'"{label}"')]
    path.write_text("\n".join(map(str, lines)))
    return path


def write_rttm(path, turns):
    """Each turn is (recording, channel, start, duration)."""
    path.write_text("".join(f"SPEAKER {' '.join(map(str, turn))} <NA> <NA> A <NA> <NA>\n" for turn in turns))
    return path


def read_segments(audio_path, annotation_path, **options):
    reading = Reading.parse(options)
    return apply_segments(load_inputs([str(audio_path)], reading), str(annotation_path), None, reading)


def read_inputs(table_path, **options):
    return load_inputs([str(table_path)], Reading.parse(options))


def write_channel_table(directory, cells, column_name="channel", speakers="pq"):
    rows = {"file": "call.wav", "start": [0, 2], "end": [1, 3], column_name: cells, "speaker": list(speakers)}
    return table(directory, pd.DataFrame(rows).to_csv(index=False))


@pytest.fixture
def call_path(tmp_path):
    """Two speakers who talk at once: anger on the left and sadness on the right."""
    samples = np.column_stack([utterance("anger", 1, 0), utterance("sadness", 2, 0)])
    soundfile.write(tmp_path / "call.wav", samples, 16000)
    return tmp_path / "call.wav"


@pytest.mark.parametrize(
    "mark", ["silent", "SIL", "sp", "<p:>", "<eps>", "#", "{SL}", "[noise]", "non-speech", "(0.4)"]
)
def test_textgrid_pause_mark_gives_no_segment(tmp_path, mark):
    grid_path = write_textgrid(tmp_path / "a.TextGrid", [(0, 1, mark), (1, 2, "a silent night"), (2, 3, "spn")])
    corpus = read_segments(write_silence(tmp_path / "a.wav"), grid_path)
    assert corpus.table["start"].tolist() == [1, 2]
    assert corpus.notes == [f"Left out as pauses: 1 interval ('{mark}')."]


def test_textgrid_sp_without_words_is_speech(tmp_path):
    grid_path = write_textgrid(tmp_path / "a.TextGrid", [(0, 1, "sil"), (1, 2, "sp")])
    assert read_segments(write_silence(tmp_path / "a.wav"), grid_path).table["start"].tolist() == [1]


def test_textgrid_of_pauses_only_keeps_its_recording(tmp_path):
    grid_path = write_textgrid(tmp_path / "a.TextGrid", [(0, 10, "silent")])
    assert read_segments(write_silence(tmp_path / "a.wav"), grid_path).table["end"].isna().tolist() == [True]


def test_praat_table_pause_rows_give_no_segment(tmp_path):
    table_path = table(tmp_path, "file,tmin,text,tmax\na.wav,0,silent,1\na.wav,1,sounding,2\n")
    assert read_inputs(table_path).table["start"].tolist() == [1]


@pytest.mark.parametrize(
    ("cells", "channel_count", "expected"),
    [
        ((1, 2), 2, [1, 2]),
        ((0, 1), 2, [1, 2]),
        (("A", "B"), 2, [1, 2]),
        ((2, 2), 2, [2, 2]),
        ((1, 1), 2, [0, 0]),
        ((0, 0), 2, [0, 0]),
        (("<NA>", 1), 2, [0, 0]),
        ((1, 2), 1, [0, 0]),
    ],
)
def test_rttm_channel_field_selects_channel(tmp_path, cells, channel_count, expected):
    rttm_path = write_rttm(tmp_path / "a.rttm", [("a", cell, start, 1) for start, cell in enumerate(cells)])
    corpus = read_segments(write_silence(tmp_path / "a.wav", channel_count), rttm_path)
    assert corpus.table["channel"].tolist() == expected


def test_rttm_file_for_each_channel_selects_channels(tmp_path):
    for channel in 1, 2:
        write_rttm(tmp_path / f"side{channel}.rttm", [("a", channel, channel, 1)])
    assert read_segments(write_silence(tmp_path / "a.wav", 2), tmp_path).table["channel"].tolist() == [1, 2]


def test_channel_option_overrides_given_channels(tmp_path):
    audio_path = write_silence(tmp_path / "call.wav", 2)
    rttm_path = write_rttm(tmp_path / "a.rttm", [("call", 1, 0, 1), ("call", 2, 1, 1)])
    assert read_segments(audio_path, rttm_path, channel=2).table["channel"].tolist() == [2, 2]
    assert read_inputs(write_channel_table(tmp_path, [1, 2]), channel=2).table["channel"].tolist() == [2, 2]


def test_scb_textgrid_tier_selects_channel_and_speaker(tmp_path):
    grid_path = write_textgrid(tmp_path / "a.TextGrid", [(1, 2, "anger")], "emotion (Ann) (channel 1)")
    segments = read_segments(write_silence(tmp_path / "a.wav", 2), grid_path).table
    assert segments[["speaker", "channel"]].to_numpy().tolist() == [["Ann", 1]]


@pytest.mark.parametrize(
    ("cells", "speakers", "expected"),
    [
        ([1, 2], "pq", [1, 2]),
        ([1, 0], "pq", [2, 1]),
        (["Right", "L"], "pq", [2, 1]),
        (["ch_0", "ch_1"], "pq", [1, 2]),
        ([2.0, None], "pq", [2, 0]),
        ([1, 1], "pp", [1, 1]),
        ([1, 1], "pq", [0, 0]),
        (["phone", "web"], "pq", [0, 0]),
        ([7, 13], "pq", [0, 0]),
    ],
)
def test_table_channel_column_selects_channel(tmp_path, cells, speakers, expected):
    write_silence(tmp_path / "call.wav", 2)
    assert read_inputs(write_channel_table(tmp_path, cells, speakers=speakers)).table["channel"].tolist() == expected


def test_table_channel_column_is_ignored_for_mono_files(tmp_path):
    write_silence(tmp_path / "mono.wav")
    write_silence(tmp_path / "stereo.wav", 2)
    assert read_inputs(table(tmp_path, "file,channel\nmono.wav,2\nstereo.wav,2\n")).table["channel"].tolist() == [0, 2]
    assert read_inputs(table(tmp_path, "file,channel\nmono.wav,2\n")).table["channel"].tolist() == [0]


def test_table_channel_that_file_lacks_is_refused(tmp_path):
    write_silence(tmp_path / "call.wav", 2)
    with pytest.raises(ScbError, match=r"row 3: '3' under 'channel' is not a channel of call\.wav"):
        read_inputs(write_channel_table(tmp_path, [1, 3]))


def test_study_takes_each_channel_of_whole_file_as_clip(tmp_path):
    write_silence(tmp_path / "call.wav", 2)
    clips = load(table(tmp_path, "file,channel,label,age\ncall.wav,1,x,30\ncall.wav,2,y,50\n")).table
    assert clips[["channel", "label"]].to_numpy().tolist() == [[1, "x"], [2, "y"]]


@pytest.mark.parametrize(("cells", "expected"), [([1, 1], [2, 2]), ([0, 0], [1, 1]), ([[1], [0, 1]], [2, 0])])
@pytest.mark.slow
def test_lhotse_channels_count_from_zero(tmp_path, cells, expected):
    write_silence(tmp_path / "call.wav", 2)
    supervisions = (
        {"id": f"u{start}", "recording_id": "call", "start": start, "duration": 1, "channel": cell}
        for start, cell in enumerate(cells)
    )
    manifest_path = table(tmp_path, "\n".join(map(json.dumps, supervisions)), "supervisions.jsonl")
    assert read_inputs(manifest_path).table["channel"].tolist() == expected


def test_scb_output_as_input_keeps_channel_and_track(tmp_path):
    write_silence(tmp_path / "call.wav", 2)
    rows = "file,start,end,status,channel,speaker,clip_id,track\ncall.wav,0,1,ok,1,p,x,1\ncall.wav,2,3,ok,1,q,y,1\n"
    assert read_inputs(table(tmp_path, rows)).table[["channel", "track"]].to_numpy().tolist() == [[1, 1], [1, 1]]


@pytest.mark.slow
def test_label_reads_each_segment_from_its_channel(model, call_path, tmp_path):
    rttm_path = write_rttm(tmp_path / "call.rttm", [("call", 1, 0, 1.5), ("call", 2, 0, 1.5)])
    labels = scb_dask.label(model, call_path, tmp_path / "first.csv", segments=rttm_path, quiet=True).table
    assert labels[["channel", "label"]].to_numpy().tolist() == [[1, "anger"], [2, "sadness"]]
    relabelled = scb_dask.label(model, tmp_path / "first.csv", tmp_path / "second.csv", quiet=True).table
    assert relabelled[["channel", "label", "clip_id"]].equals(labels[["channel", "label", "clip_id"]])


@pytest.mark.parametrize(
    ("text", "unit"),
    [
        ("file,start,end\na.wav,0,3670\na.wav,5170,6686\n", "milliseconds"),
        ("file,start,end\na.wav,0,3670\n", "milliseconds"),
        ("file,start,duration\na.wav,1.5,2170\na.wav,5.17,1516\n", "milliseconds"),
        ("file,start,end\na.wav,0,58720\na.wav,82720,106976\n", "samples"),
    ],
)
def test_table_times_in_other_unit_are_refused(tmp_path, text, unit):
    write_silence(tmp_path / "a.wav")
    with pytest.raises(ScbError, match=f"look like {unit}, not seconds.*start_ms"):
        read_inputs(table(tmp_path, text))


def test_rttm_times_in_milliseconds_are_refused(tmp_path):
    rttm_path = write_rttm(tmp_path / "a.rttm", [("a", 1, 0, 3670), ("a", 1, 5170, 1516)])
    with pytest.raises(ScbError, match="look like milliseconds"):
        read_segments(write_silence(tmp_path / "a.wav"), rttm_path)


@pytest.mark.parametrize(
    ("text", "expected_ends"),
    [
        ("file,start_ms,end_ms\na.wav,0,3670\n", [3.67]),
        ("file,start_s,end_s\na.wav,0,3670\n", [3670]),
        ("file,start,end\na.wav,0,9999\n", [9999]),
        ("file,start,end\na.wav,0,120\na.wav,1,120\n", [120, 120]),
        ("file,start,end\na.wav,500,503\n", [503]),
    ],
)
@pytest.mark.slow
def test_plausible_or_explicit_times_past_end_are_accepted(tmp_path, text, expected_ends):
    write_silence(tmp_path / "a.wav")
    assert read_inputs(table(tmp_path, text)).table["end"].tolist() == expected_ends


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "duration"), [("end", 0), ("end", -0.5), ("duration", -0.5), ("rttm", 0), ("rttm", -2), ("textgrid", 0)]
)
def test_label_skips_segment_without_duration(model, call_path, tmp_path, source, duration):
    spans = [(0, 1), (1, duration)]
    if source == "rttm":
        inputs, segments = call_path, write_rttm(tmp_path / "call.rttm", [("call", 1, *span) for span in spans])
    elif source == "textgrid":
        intervals = [(start, start + length, "word") for start, length in spans]
        inputs, segments = call_path, write_textgrid(tmp_path / "call.TextGrid", intervals)
    else:
        rows = "".join(f"call.wav,{start},{length + start * (source == 'end')}\n" for start, length in spans)
        inputs, segments = table(tmp_path, f"file,start,{source}\n{rows}"), None
    options = {"segments": segments, "also": "textgrid", "store": tmp_path / "store.zarr", "channel": 1, "quiet": True}
    labels = scb_dask.label(model, inputs, tmp_path / "labels.csv", **options).table
    assert labels["status"][1] == "end not after start"
    assert labels["label"].notna().tolist() == [True, False]


def test_table_keeps_row_without_duration_for_reporting(tmp_path):
    clips = load(table(tmp_path, "file,start,end,label\na.wav,0,1,x\na.wav,2,3,y\na.wav,5,5,x\n")).table
    assert clips["end"].tolist() == [1, 3, 5]


def test_label_studio_regions_are_refused(tmp_path):
    regions = json.dumps([{"start": 1.5, "end": 3.6, "channel": 0, "labels": ["anger"]}])
    table_path = table(tmp_path, pd.DataFrame({"audio": ["a.wav"], "label": [regions]}).to_csv(index=False))
    with pytest.raises(ScbError, match="row 2: 'label' holds a list of regions"):
        read_inputs(table_path)
    assert len(read_inputs(table_path, start_column="none").table) == 1
