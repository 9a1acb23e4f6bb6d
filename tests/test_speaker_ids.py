"""Missing speakers, speakers written once for a block of rows, and the scope of a speaker id."""

import subprocess

import openpyxl
import pandas as pd
import pytest
from corpora import folder, load, table
from helpers import ONE_CANDIDATE, program

import scb_dask
from scb_dask import ScbError
from scb_dask.corpus.load import load_corpus, load_inputs
from scb_dask.corpus.segments import apply_segments
from scb_dask.settings import Reading, Search


def write_speakers(directory, speakers, **columns):
    rows = {"file": [f"{index}.wav" for index in range(len(speakers))], "label": "x", "speaker": speakers}
    return table(directory, pd.DataFrame(rows | columns).to_csv(index=False))


def write_turns(directory, speakers_by_recording):
    rows = [
        {"file": f"{recording}.wav", "start": start, "end": start + 1, "label": "x", "speaker": speaker}
        for recording, speakers in speakers_by_recording.items()
        for start, speaker in enumerate(speakers)
    ]
    return table(directory, pd.DataFrame(rows).to_csv(index=False))


def read_speakers(source, directory, speakers_by_recording, **options):
    """Return the speakers that labeling gets, when the same turns are given as a table or as RTTM files."""
    reading = Reading.parse(options)
    if source == "table":
        return load_inputs([str(write_turns(directory, speakers_by_recording))], reading).table["speaker"].tolist()
    for recording, speakers in speakers_by_recording.items():
        folder(directory, f"audio/{recording}.wav")
        lines = (f"SPEAKER {recording} 1 {start} 1 <NA> <NA> {name} <NA> <NA>\n" for start, name in enumerate(speakers))
        table(directory, "".join(lines), f"{recording}.rttm")
    corpus = load_inputs([str(directory / "audio")], reading)
    return apply_segments(corpus, str(directory), None, reading).table["speaker"].tolist()


def load_study(table_path, **options):
    return load_corpus(Search.parse({"corpus": table_path, "out": "unused"} | options))


@pytest.mark.parametrize("placeholder", ["Unknown", "UNK", "unknown speaker", "NA", "n/a", "None", "?", "-1", "#REF!"])
def test_placeholder_is_missing_speaker(tmp_path, placeholder):
    corpus = load(write_speakers(tmp_path, ["03", "03", "08", "08", placeholder, placeholder]))
    assert corpus.table["speaker"].tolist() == ["03", "03", "08", "08", "", ""]
    assert corpus.table["person"].tolist()[4:] == ["", ""]
    assert corpus.notes[0].startswith(f"Read as no speaker: '{placeholder}', in 2 rows")


@pytest.mark.parametrize("speakers", [["NA", "JK"], ["unknown_1", "unknown_2"], ["0", "Nona"]])
@pytest.mark.slow
def test_id_that_resembles_placeholder_is_speaker(tmp_path, speakers):
    assert load(write_speakers(tmp_path, speakers)).table["speaker"].tolist() == speakers


def test_rttm_placeholder_is_missing_speaker(tmp_path):
    assert read_speakers("rttm", tmp_path, {"a": ["Ann", "unknown"]}) == ["Ann", ""]


def test_speaker_with_trailing_period_is_one_person(tmp_path):
    assert set(load(write_speakers(tmp_path, ["Ann.", "Ann"])).table["speaker"]) == {"Ann"}


@pytest.mark.slow
def test_search_leaves_out_clips_of_unknown_speakers(corpus, store, on, tmp_path):
    clips = pd.read_csv(corpus)
    clips["speaker"] = clips["speaker"].mask(clips["speaker"] >= "voice04", "Unknown")
    outcome = scb_dask.search(clips, tmp_path / "run", audio_root=corpus.parent, store=store, **ONE_CANDIDATE, **on)
    assert (outcome.summary["speakers"], outcome.summary["clips"]) == (4, 64)
    assert pd.read_csv(tmp_path / "run/skipped.csv")["reason"].value_counts().to_dict() == {"no speaker": 64}


@pytest.mark.parametrize(
    ("speakers", "row"),
    [
        pytest.param(["p", "", "", "q", "", ""], 3, id="first row"),
        pytest.param(["", "", "p", "", "", "q"], 2, id="last row"),
        pytest.param(["p", "", "q", "", "p", "", "q", ""], 3, id="on change"),
        pytest.param(["p", "q", "", "", "", ""], 4, id="sorted afterwards"),
        pytest.param([*"oooooo", "p", "", "", "q", "", ""], 9, id="some blocks"),
        pytest.param(["p", "NA", "NA", "q", "NA", "NA"], 3, id="saved by R"),
        pytest.param(["p", '"', "q", "q"], 3, id="ditto mark"),
    ],
)
def test_speaker_once_for_each_block_stops_study(tmp_path, speakers, row):
    with pytest.raises(ScbError, match=f"row {row}: the speaker is written only once for each block"):
        load(write_speakers(tmp_path, speakers))


def test_speaker_once_for_each_block_is_noted_in_labeling(tmp_path):
    corpus = load_inputs([str(write_speakers(tmp_path, ["p", "", "", "q", "", ""]))], Reading())
    assert "only once for each block" in corpus.notes[0]


@pytest.mark.parametrize("speakers", [[*"ppp", "", *"qqq", ""], [*"ppqq", *[""] * 6], ["p", "unknown", "q", "unknown"]])
@pytest.mark.slow
def test_missing_speakers_outside_blocks_are_accepted(tmp_path, speakers):
    assert len(load(write_speakers(tmp_path, speakers)).table) == len(speakers)


def test_copies_without_speaker_are_no_blocks(tmp_path):
    table_path = write_speakers(tmp_path, ["p", "", "q", ""], copy_of=["", "0.wav", "", "2.wav"])
    assert load(table_path).table["speaker"].tolist() == ["p", "q"]


def test_file_once_for_each_block_is_refused(tmp_path):
    with pytest.raises(ScbError, match="row 3: the file is written only once for each block"):
        load(table(tmp_path, "file,start,end,label\na.wav,0,1,x\n,1,2,y\nb.wav,0,1,x\n,1,2,y\n"))


@pytest.mark.services
@pytest.mark.parametrize("suffix", ["csv", "ods"])
def test_merged_speaker_cells_saved_by_libreoffice_stop_study(tmp_path, suffix):
    workbook = openpyxl.Workbook()
    for row in ["file", "label", "speaker"], ["a.wav", "x", "p"], ["b.wav", "y"], ["c.wav", "x", "q"], ["d.wav", "y"]:
        workbook.active.append(row)
    for cell_range in "C2:C3", "C4:C5":
        workbook.active.merge_cells(cell_range)
    workbook.save(tmp_path / "clips.xlsx")
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    arguments = [program("soffice"), profile, "--headless", "--convert-to", suffix, "clips.xlsx"]
    subprocess.run(arguments, cwd=tmp_path, check=True, capture_output=True, timeout=180)
    with pytest.raises(ScbError, match="row 3: the speaker is written only once"):
        load(tmp_path / f"clips.{suffix}")


@pytest.mark.parametrize("source", ["table", "rttm"])
class TestSpeakerScope:
    @pytest.mark.parametrize("ids", [("SPEAKER_00", "SPEAKER_01"), ("spk_0", "spk_1"), ("A", "B"), ("agent", "caller")])
    def test_diarizer_ids_and_roles_are_local(self, tmp_path, source, ids):
        expected = [f"{recording}/{name}" for recording in "ab" for name in ids]
        assert read_speakers(source, tmp_path, {"a": ids, "b": ids}) == expected

    @pytest.mark.parametrize(
        "speakers_by_recording",
        [
            {"a": ["MEE009", "FEE005"], "b": ["MEE009", "MEE001"]},
            {"a": ["01", "02"], "b": ["01", "03"]},
            {"a": ["spk1", "spk2"], "b": ["spk3", "spk4"], "c": ["spk2", "spk3"]},
        ],
    )
    def test_other_ids_are_global(self, tmp_path, source, speakers_by_recording):
        expected = [name for names in speakers_by_recording.values() for name in names]
        assert read_speakers(source, tmp_path, speakers_by_recording) == expected

    def test_corpus_scope_joins_diarizer_ids(self, tmp_path, source):
        turns = {"a": ["SPEAKER_00"] * 2, "b": ["SPEAKER_00"]}
        assert read_speakers(source, tmp_path, turns, speaker_scope="corpus") == ["SPEAKER_00"] * 3

    def test_recording_scope_separates_other_ids(self, tmp_path, source):
        turns = {"a": ["MEE009"], "b": ["MEE009"]}
        assert read_speakers(source, tmp_path, turns, speaker_scope="recording") == ["a/MEE009", "b/MEE009"]


def test_local_ids_of_recordings_with_one_name_stay_apart(tmp_path):
    speakers = read_speakers("table", tmp_path, {"jan/call": ["A", "B"], "feb/call": ["A", "B"]})
    assert len(set(speakers)) == 4


def test_study_with_diarizer_ids_needs_scope(tmp_path):
    table_path = write_turns(tmp_path, dict.fromkeys("ab", ("SPEAKER_00", "SPEAKER_01")))
    with pytest.raises(ScbError, match=r"--speaker-scope recording.*--speaker-scope corpus"):
        load_study(table_path)
    assert load_study(table_path, speaker_scope="recording").table["speaker"].nunique() == 4
    assert load_study(table_path, speaker_scope="corpus").table["speaker"].nunique() == 2


@pytest.mark.parametrize("times", [{}, {"start": 0.2, "end": 1.5}])
def test_study_with_one_clip_for_each_file_keeps_speakers(tmp_path, times):
    speakers = ["SPEAKER_00", "SPEAKER_01"] * 2
    assert load_study(write_speakers(tmp_path, speakers, **times)).table["speaker"].tolist() == speakers
