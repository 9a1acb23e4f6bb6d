import csv
import io
import json

import openpyxl
import pandas as pd
import pytest
from corpora import folder, load, pairs, table
from helpers import SHARED, needs_shared, scb
from hypothesis import given
from hypothesis import strategies as st

import scb_dask
from scb_dask import ScbError
from scb_dask.corpus.load import load_corpus, load_inputs
from scb_dask.settings import CorpusSettings, Reading


@pytest.mark.parametrize(
    ("layout", "names", "expected"),
    [
        ("emodb", ["wav/03a01Fa.wav", "wav/16b10Tb.wav", "laryngo/03a01Fa.wav"], "03 happiness 16 sadness"),
        ("savee", ["AudioData/DC/sa01.wav", "AudioData/JE/sa01.wav"], "DC sadness JE sadness"),
        ("savee", ["AudioVisualClip/DC/a1.avi", "AudioVisualClip/JE/sa12.avi"], "DC anger JE sadness"),
        (
            "savee",
            ["AudioData/DC/a01.wav", "AudioVisualClip/DC/a1.avi", "AudioVisualClip/DC/a10.avi", "AudioData/KL/a01.wav"],
            "DC anger DC anger KL anger",
        ),
        ("savee", ["DC_a01.wav", "KLsu15.wav"], "DC anger KL surprise"),
        ("rml", ["rml-1/s1/f1_english/an1.avi", "rml-1/s2/an1.avi", "rml-1/s2/Thumbs.db"], "s1 anger s2 anger"),
        (
            "ravdess",
            ["Actor_12/03-01-05-01-02-01-12.wav", "copy/Actor_12/03-01-05-01-02-01-12.wav", "03-02-02-01-01-01-01.wav"],
            "12 anger",
        ),
        ("crema-d", ["AudioWAV/1040_ITH_SAD_X.wav", "AudioMP3/1040_ITH_SAD_X.mp3"], "1040 sadness"),
        ("tess", ["OAF_neutral/OA_bite_neutral.wav", "YAF_Pleasant/YAF_back_ps.wav"], "OAF neutral YAF surprise"),
    ],
)
def test_public_layouts(tmp_path, layout, names, expected):
    corpus = load(folder(tmp_path, *names))
    assert corpus.layouts == [layout] and " ".join(word for pair in pairs(corpus) for word in pair) == expected
    assert len(load_inputs([str(tmp_path)], Reading()).table) == sum(not name.endswith(".db") for name in names)


def test_a_folder_per_label(tmp_path):
    root = folder(tmp_path, "train/Wut/a.WAV", "test/Wut/b.mp3", "train/Freude/c.wav", "notes.txt", "train/Wut/._a.wav")
    assert pairs(load(root)) == [("", "Freude"), ("", "Wut"), ("", "Wut")]


def test_a_users_folders_override_a_public_corpus_s_names(tmp_path):
    root = folder(tmp_path, "high/03a01Wa.wav", "high/08a01Fa.wav", "low/03a01Ta.wav")
    assert pairs(load(root)) == [("03", "high"), ("03", "low"), ("08", "high")]
    assert pairs(load(root, layout="emodb")) == [("03", "anger"), ("03", "sadness"), ("08", "happiness")]


def test_speaker_folders_are_not_taken_for_labels(tmp_path):
    root = folder(tmp_path, "speaker1/glad_1.wav", "speaker2/cross_1.wav")
    with pytest.raises(ScbError, match="--pattern"):
        load(root)
    for pattern in "{speaker}/{label}_*", r"(?P<speaker>speaker\d)/(?P<label>[a-z]+)":
        assert pairs(load(root, pattern=pattern)) == [("speaker1", "glad"), ("speaker2", "cross")]
    with pytest.raises(ScbError, match="matches no file"):
        load(root, pattern="{label}-x.wav")


def test_several_corpora_keep_speakers_apart_and_labels_can_be_chosen(tmp_path):
    one = folder(tmp_path / "emodb", "03a01Wa.wav", "03a01La.wav", "03a01Na.wav")
    other = folder(tmp_path / "ravdess", "03-01-02-01-01-01-03.wav", "03-01-05-01-01-01-03.wav")
    expected = [("emodb/03", "anger"), ("emodb/03", "neutral"), ("ravdess/03", "anger"), ("ravdess/03", "neutral")]
    assert pairs(load(one, other, merge_labels="calm=neutral", drop_labels="Boredom")) == expected
    assert pairs(load(tmp_path, merge_labels={"calm": "neutral"}, keep_labels="anger,neutral")) == expected
    with pytest.raises(ScbError, match="Did you mean 'anger'"):
        load(one, keep_labels="angry")


WORDS = st.text("abcäß面 ,;\"'=|", min_size=1, max_size=6).map(lambda word: f"x{word}y")


@given(
    rows=st.lists(st.tuples(WORDS, st.sampled_from(["03", "30", "TRUE", "1e3"])), min_size=1, max_size=5),
    separator=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    header=st.sampled_from([("file", "label", "speaker"), (" Path", "EMOTION ", "Speaker ID")]),
    above=st.sampled_from([[], [["Files"], []], [["Study 2", "", ""]]]),
    gap=st.sampled_from([[], [[]], [["", "", ""]]]),
)
def test_a_table_reads_the_same_however_it_was_saved(
    tmp_path_factory, rows, separator, encoding, ending, header, above, gap
):
    body = [line for index, row in enumerate(rows) for line in ([f"{index}.wav", *row], *gap)]
    csv.writer(text := io.StringIO(), delimiter=separator, lineterminator=ending).writerows([*above, header, *body])
    (path := tmp_path_factory.mktemp("table") / "t.csv").write_bytes(text.getvalue().encode(encoding))
    found = load(path).table
    assert list(zip(found["label"], found["speaker"], strict=True)) == rows
    assert found["uri"].tolist() == [str(path.parent / f"{index}.wav") for index in range(len(rows))]


def test_every_table_format_gives_the_same_corpus(tmp_path):
    data = {"wav": ["a.wav", "a.wav"], "start": [0, 1.5], "end": [1.5, None], "emotion": ["Ärger", "joy"]}
    frame = pd.DataFrame(data | {"speaker_id": ["03", "04"], "id": [7, 8]})
    frame.to_csv(tmp_path / "t.csv", index=False, sep=";", decimal=",", encoding="cp1252")
    frame.to_excel(tmp_path / "t.xlsx", index=False, startrow=2)
    (tmp_path / "t.jsonl").write_text(frame.to_json(orient="records", lines=True))
    audformat = frame.assign(**{name: pd.to_timedelta(frame[name], "s") for name in ("start", "end")})
    audformat.set_index(["wav", "start", "end"]).to_parquet(tmp_path / "t.parquet")
    audformat.to_csv(tmp_path / "t.tsv", index=False, sep="\t")
    for name in "t.csv", "t.xlsx", "t.jsonl", "t.parquet", "t.tsv":
        found = load(tmp_path / name).table[["start", "end", "label", "speaker", "id"]].fillna(-1)
        assert json.loads(found.to_json(orient="values")) == [[0, 1.5, "Ärger", "03", "7"], [1.5, -1, "joy", "04", "8"]]


def test_files_are_found_from_ids_other_columns_and_windows_paths(tmp_path):
    folder(tmp_path, "audio/deep/a.flac", "audio/b.wav")
    expected = [str(tmp_path / "audio/deep/a.flac"), str(tmp_path / "audio/b.wav")]
    assert load(table(tmp_path, "file_id,label\na,x\nb,y\n")).table["uri"].tolist() == expected
    path = table(tmp_path, "Datei,Gefühl\ndeep\\a.flac,x\n.\\b.wav,y\n")
    found = load(path, file_column="datei", label_column="Gefühl", audio_root=tmp_path / "audio")
    assert found.table["uri"].tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,mood\na.wav,x\n", "columns are: file, mood. Pick one with --label-column"),
        ("name,label\na.wav,x\n", "--file-column"),
        ("file,label\n", "no rows"),
        ("file,label\na.wav,x\nb.wav,x\na.wav,y\n", "a.wav has two labels: 'x' in row 2 and 'y' in row 4"),
        ("file,label,emotion\na.wav,1,x\n", "'label', 'emotion' differ"),
        ("file,label\na,b.wav,x\n", "row 2: more cells"),
        ('file,label\na.wav,"x\nb.wav,y\n', "row 2: a quote"),
        ('file,label\n"a.wav,x\nb.wav,y\n', "row 2: a quote"),
        ("file,label,start,end\na.wav,x,2,1\n", "row 2: the end, 1 s, is not after"),
        ("file,label,start\na.wav,x,1:30\n", "row 2: start '1:30' is not a time"),
        ('file,label,start\na.wav,x,"1,234"\n', "decimal comma or a thousands separator"),
        ("file,label,start_sample,end_sample\na.wav,x,0,900\n", "not in seconds"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(ScbError, match=message):
        load(table(tmp_path, text))


@needs_shared
@pytest.mark.slow
def test_every_example_table_gives_its_stated_result(model, tmp_path):
    tables, columns = SHARED / "inputs/tables", ["uri", "start", "end", "label", "speaker"]
    clean = scb_dask.inspect(tables / "clean.csv")
    assert clean.summary["clips"] == 36 and "03" in set(clean.table["speaker"])
    for path in (path for path in tables.iterdir() if not path.name.startswith("bad")):
        assert scb_dask.inspect(path).table[columns].equals(clean.table[columns])
        assert clean.text.split("\n\n")[1] in scb("inspect", path).stdout
    for name, message in ("bad-no-label-column", "file, speaker. Pick one"), ("bad-two-labels", "03a01Wa.wav has two"):
        assert message in scb("train", tables / f"{name}.csv", "--out", tmp_path / "m.scb").stderr
        with pytest.raises(ScbError, match=message):
            scb_dask.train(tables / f"{name}.csv", tmp_path / "m.scb")
    assert scb_dask.label(model, tables / "bad-no-label-column.csv", tmp_path / "l.csv").summary["labelled"] == 36


def test_a_merged_cell_holds_for_each_of_its_rows(tmp_path):
    book = openpyxl.Workbook()
    for row in ["file", "label", "speaker"], ["a.wav", "x", "p"], ["b.wav", "y"], ["c.wav", "x", "q"]:
        book.active.append(row)
    book.active.merge_cells("C2:C3")
    book.save(path := tmp_path / "corpus.xlsx")
    assert load_corpus(CorpusSettings.parse({"corpus": path})).table["speaker"].tolist() == ["p", "p", "q"]


def test_inspect_finds_the_same_on_workers_as_in_this_process(few, on):
    (few.parent / "voice00_anger_0.wav").write_bytes(b"")
    (link := few.parent / "voice01_anger_0.wav").unlink()
    link.symlink_to("nowhere")
    here, there = scb_dask.inspect(few), scb_dask.inspect(few, **on)
    assert here.table.equals(there.table) and here.summary["clips"] == 6
    assert list(filter(None, here.table["reason"])) == ["empty file", "missing"]
