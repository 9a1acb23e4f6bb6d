"""A column that looks like times, a speaker or a split is understood, or named in a refusal."""

import json
import os
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from corpora import folder, load, table

from scb_dask import ScbError
from scb_dask.corpus.load import load_corpus, load_inputs
from scb_dask.corpus.sheets import read_sheet
from scb_dask.corpus.synthetic import write_wav
from scb_dask.settings import Inspect, Reading

WHOLE = [(0, -1), (0, -1)]


def inputs(source, **options):
    source = source if isinstance(source, pd.DataFrame) else str(source)
    return load_inputs([source], Reading.parse(options)).table


def spans(clips):
    return list(zip(clips["start"].round(6), clips["end"].fillna(-1).round(6), strict=True))


def two_files(root, header, first, second):
    return table(root, f"file,{header}\na.wav,{first}\nb.wav,{second}\n")


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("onset,offset", "1.5,3.4", "4.9,6.5"),
        ("offset,duration", "1.5,1.9", "4.9,1.6"),
        ("offset,end", "1.5,3.4", "4.9,6.5"),
        ("onset,duration,response_time", "1.5,1.9,n/a", "4.9,1.6,0.3"),
        ("onset,offset,duration", "1.5,3.4,1.9", "4.9,6.5,1.6"),
        ("Begin Time - ss.msec,End Time - ss.msec", "1.5,3.4", "4.9,6.5"),
        ("Begin Time - msec,End Time - msec,Duration - msec", "1500,3400,1900", "4900,6500,1600"),
        (
            "Begin Time - hh:mm:ss.ms,Begin Time - ss.msec,Begin Time - PAL,Duration - hh:mm:ss.ms",
            "00:00:01.500,1.5,00:00:01:12,00:00:01.900",
            "00:00:04.900,4.9,00:00:04:22,00:00:01.600",
        ),
        ("tmin,tier,tmax", "1.5,A,3.4", "4.9,A,6.5"),
        ("segment-begin,segment-end", "1.5,3.4", "4.9,6.5"),
        ("Start (ms),Duration [s]", "1500,1.9", "4900,1.6"),
        ("startTimeInSeconds,endTimeInSeconds", "1.5,3.4", "4.9,6.5"),
        ("start,end,offset,word_start,word_end,start_frame", "1.5,3.4,9,2,3,37", "4.9,6.5,9,5,6,122"),
    ],
)
def test_other_tools_times_are_understood(tmp_path, header, first, second):
    path = table(tmp_path, f"file,{header}\ntalk.wav,{first}\ntalk.wav,{second}\n")
    assert spans(inputs(path)) == [(1.5, 3.4), (4.9, 6.5)]


def test_a_nemo_manifest_gives_its_segments(tmp_path):
    rows = [{"audio_filepath": "talk.wav", "offset": offset, "duration": 2} for offset in (0, 4.5, 8)]
    path = table(tmp_path, "\n".join(map(json.dumps, rows)), "manifest.jsonl")
    assert spans(inputs(path)) == [(0, 2), (4.5, 6.5), (8, 10)]


def test_an_empty_start_beside_a_duration_is_the_file_s_start(tmp_path):
    assert spans(inputs(two_files(tmp_path, "offset,duration", ",2", "1,"))) == [(0, 2), (1, -1)]


def test_kaldi_s_names_and_open_end(tmp_path):
    folder(tmp_path, "wav/call.wav")
    clips = inputs(table(tmp_path, "utt_id,recording_id,tbeg,tend,spk\nu1,call,0,2,A\nu2,call,2,-1,B\n"))
    assert spans(clips) == [(0, 2), (2, -1)] and set(clips["uri"]) == {str(tmp_path / "wav/call.wav")}


@pytest.mark.parametrize(
    ("header", "first", "second", "named"),
    [
        ("offset", "1.5", "4.9", "'offset' alone"),
        ("vad_start,vad_end", "1,2", "3,4", "'vad_start', 'vad_end' look like times"),
        ("from,to", "0:01,0:02", "0:03,0:04", "'from', 'to' look like times"),
        ("start,length", "1,2", "3,1", "'start', 'length' look like times"),
        ("start,end_frame", "1,50", "3,100", "'end_frame' are not in seconds"),
        ("duration,start,stop", "3.0,0,48000", "2.0,16000,48000", "not in seconds"),
        ("start_min,start_sec", "1,30", "2,5", "'start_min', 'start_sec' differ"),
        ("onset,offset,duration", "1,5,2", "1,5,2", "'offset', 'duration' differ"),
    ],
)
def test_times_that_are_not_understood_are_named(tmp_path, header, first, second, named):
    path = two_files(tmp_path, header, first, second)
    with pytest.raises(ScbError, match=named):
        inputs(path)
    assert spans(inputs(path, start_column="none")) == WHOLE


def test_a_named_column_keeps_the_unit_and_meaning_of_its_name(tmp_path):
    path = two_files(tmp_path, "cue (ms),duration", "1500,2", "3000,1")
    assert spans(inputs(path, start_column="cue (ms)", end_column="duration")) == [(1.5, 3.5), (3, 4)]


def test_plain_columns_are_left_alone(tmp_path):
    header = "speaker_age,age_of_speaker,native_speaker,patient,start_date,end_date,f0_start,f0_end,"
    header += "from,to,dc_offset,set,part,offset"
    clips = inputs(
        two_files(tmp_path, header, "31,31,de,yes,2020,2021,100,120,x,y,0.1,A,1,0", "4,4,en,no,1,2,9,10,y,x,0,B,2,0")
    )
    assert spans(clips) == WHOLE and set(clips["speaker"]) == set(clips["split"]) == {""}


def test_a_duration_alone_must_be_the_file_s_length(tmp_path):
    for name in "a.wav", "b.wav":
        write_wav(tmp_path / name, np.zeros(5 * 16000))
    assert spans(inputs(two_files(tmp_path, "duration", "5.0", "4.99"))) == WHOLE
    path = two_files(tmp_path, "duration", "5.0", "2")
    with pytest.raises(ScbError, match="row 3: 'duration' is 2 s with no start"):
        inputs(path)
    assert spans(inputs(path, end_column="duration")) == [(0, 5), (0, 2)]
    assert spans(inputs(path, end_column="none")) == WHOLE


def test_rows_that_repeat_a_file_with_no_times_are_refused(tmp_path):
    path = table(tmp_path, "file,label,alku,loppu\ntalk.wav,x,1,2\nb.wav,y,1,2\n./talk.wav,x,3,4\n")
    for read in inputs, load:
        with pytest.raises(ScbError, match=r"talk\.wav is in rows 2 and 4.*differ in 'alku', 'loppu'"):
            read(path)
    assert spans(inputs(path, start_column="alku", end_column="loppu")) == [(1, 2), (1, 2), (3, 4)]
    copied = load(table(tmp_path, "file,label,sex\na.wav,x,f\na.wav,X,f\n"))
    assert len(copied.table) == 1 and "Used once each" in copied.notes[-1]


@pytest.mark.parametrize("name", ["talker", "client_id", "Speaker Name", "spkr", "subj", "patient_id", "Informant"])
def test_other_names_for_the_speaker(tmp_path, name):
    assert inputs(two_files(tmp_path, f"speaker_age,{name}", "30,p", "30,q"))["speaker"].tolist() == ["p", "q"]


def test_a_doubtful_speaker_column_is_named(tmp_path):
    path = two_files(tmp_path, "target_speaker", "p", "q")
    with pytest.raises(ScbError, match=r"'target_speaker'.*--speaker-column"):
        inputs(path)
    assert set(inputs(path, speaker_column="none")["speaker"]) == {""}
    with pytest.raises(ScbError, match="'talker', 'informant'"):
        inputs(two_files(tmp_path, "talker,informant", "p,1", "q,1"))
    assert inputs(two_files(tmp_path, "speaker,talker", "p,1", "q,1"))["speaker"].tolist() == ["p", "q"]


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("split", ("train", " Test "), ["train", "Test"]),
        ("Split_Set", ("Development", "Test1"), ["Development", "Test1"]),
        ("fold", ("1", "2"), ["1", "2"]),
        ("partition", ("A", "B"), ["A", "B"]),
        ("subset", ("train-clean-100", "other"), ["train-clean-100", "other"]),
        ("mode", ("train", "valid"), ["train", "valid"]),
        ("is_test", ("False", "True"), ["train", "test"]),
        ("session", ("test", "retest"), ["", ""]),
        ("dataset", ("testimony", "values"), ["", ""]),
    ],
)
def test_a_split_is_found_by_name_or_by_values(tmp_path, name, values, expected):
    assert inputs(two_files(tmp_path, name, *values))["split"].tolist() == expected


def test_two_splits_stop_only_what_would_use_one(tmp_path):
    path = two_files(tmp_path, "label,split,fold", "x,train,1", "y,test,2")
    with pytest.raises(ScbError, match=r"'split', 'fold' differ.*--split-column"):
        load_corpus(Inspect.parse({"corpus": path}))
    assert len(inputs(path)) == len(load_corpus(Inspect.parse({"corpus": path, "folds": 2})).table) == 2
    assert load(path, split_column="fold").table["split"].tolist() == ["1", "2"]
    both = table(tmp_path, "file,label,split\na.wav,x,train\na.wav,x,test\n")
    with pytest.raises(ScbError, match="two splits"):
        load_corpus(Inspect.parse({"corpus": both}))


def test_folders_and_sources_named_train_and_test_are_a_split(tmp_path):
    folder(tmp_path, "test/joy/a.wav", "test/fear/b.wav", "train/joy/c.wav", "train/fear/d.wav")
    for sources in [tmp_path], [tmp_path / "test", tmp_path / "train"]:
        assert load(*sources).table["split"].tolist() == ["test", "test", "train", "train"]
        assert set(load(*sources, split_column="none").table["split"]) == {""}
    assert set(load(tmp_path / "train").table["split"]) == {""}


def test_a_data_frame_is_a_table(tmp_path, monkeypatch):
    times = [pd.to_timedelta(seconds, "s") for seconds in ([0, 1.5], [1.5, None])]
    index = pd.MultiIndex.from_arrays([[Path("a.wav"), Path("a.wav")], *times], names=["file", "start", "end"])
    frame = pd.DataFrame({"emotion": pd.Categorical([1.0, 2.0]), "speaker": [3, None], 0: [np.ones(2), [1]]}, index)
    before = frame.copy(deep=True)
    monkeypatch.chdir(tmp_path)
    clips = load(frame).table
    assert spans(clips) == [(0, 1.5), (1.5, -1)] and set(clips["uri"]) == {str(tmp_path / "a.wav")}
    assert clips["label"].tolist() == ["1", "2"] and clips["speaker"].tolist() == ["3", ""]
    assert set(inputs(frame, audio_root=folder(tmp_path / "in", "a.wav"))["uri"]) == {str(tmp_path / "in/a.wav")}
    assert read_sheet(frame, ["file"])["start"].tolist() == ["0", "1.5"]
    pd.testing.assert_frame_equal(frame, before)


def test_a_data_frame_may_name_a_file_that_is_not_utf_8(tmp_path):
    (path := tmp_path / os.fsdecode(b"\xe9.wav")).touch()
    frame = pd.DataFrame({"file": [path, str(path)], "text": "half \ud83d"}, dtype=object)
    assert inputs(frame)["uri"].tolist() == inputs(tmp_path)["uri"].tolist() * 2


def test_a_workbook_s_error_cell_is_no_time_and_no_label(tmp_path):
    book = openpyxl.Workbook()
    for row in ["file", "label", "start"], ["a.wav", "x", "#DIV/0!"], ["b.wav", "#REF!", 1]:
        book.active.append(row)
    book.save(path := tmp_path / "t.xlsx")
    with pytest.raises(ScbError, match="row 2: start '#DIV/0!' is not a time"):
        load(path)
    assert load(path, start_column="none").table["label"].tolist() == ["x", ""]


def test_embedded_audio_is_refused_in_one_line_unless_there_are_paths(tmp_path):
    audio = [{"bytes": b"RIFF\0" * 50_000, "path": name} for name in ("a.wav", "b.wav")]
    pd.DataFrame({"audio": audio}).to_parquet(path := tmp_path / "t.parquet")
    with pytest.raises(ScbError, match="'audio' holds the audio itself") as refusal:
        inputs(path)
    assert len(str(refusal.value)) < 200
    pd.DataFrame({"audio": audio, "file": ["a.wav", "b.wav"]}).to_parquet(path)
    assert inputs(path)["file"].tolist() == ["a.wav", "b.wav"]
    pd.DataFrame({"audio": [entry | {"bytes": None} for entry in audio]}).to_parquet(path)
    assert inputs(path)["file"].tolist() == ["a.wav", "b.wav"]


LONG = "word\n" * 5000


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"file": [LONG], "label": ["x"]}, {}),
        ({"file": ["a.wav"], "label": ["x"], "start": [LONG]}, {}),
        ({"file": ["a.wav"] * 2, "label": [LONG, "x"]}, {}),
        ({"file": ["a.wav"], LONG: ["x"]}, {}),
        ({LONG: ["x"]}, {}),
        ({"file": ["a.wav"], "label": [LONG]}, {"keep_labels": "joy"}),
        ({"file": ["a.wav"]} | {f"mfcc{index}": [0] for index in range(200)}, {"label_column": "z"}),
    ],
)
def test_no_message_quotes_more_than_a_line(tmp_path, columns, options):
    pd.DataFrame(columns).to_parquet(path := tmp_path / "t.parquet")
    with pytest.raises(ScbError) as refusal:
        load(path, **options)
    assert len(str(refusal.value).replace(str(path), "")) < 300 and "\n" not in str(refusal.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("label", ["ß", "dégoût", "não", "ÄÖÜ°°§§", "“€”"])
def test_a_short_table_reads_right_in_each_encoding(tmp_path, encoding, label):
    (path := tmp_path / "t.csv").write_bytes(f"file,label\na.wav,{label}".encode(encoding))
    assert load(path).table["label"].tolist() == [label]


def test_inputs_to_label_keep_their_other_columns(tmp_path):
    (table := tmp_path / "calls.csv").write_text(
        "File,Start,Duration,Speaker,Site,Date\na.wav,1,2,s1,North,2024-05-01\n"
    )
    inputs = load_inputs([str(table)], Reading()).table
    assert inputs.filter(like="by:").to_dict("records") == [{"by:Site": "North", "by:Date": "2024-05-01"}]
