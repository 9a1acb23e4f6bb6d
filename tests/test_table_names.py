"""When two labels, two speakers or two recordings' names are one."""

import os
import unicodedata

import pandas as pd
import pytest
from corpora import folder, load, table

import scb_dask
from scb_dask import ScbError, limits
from scb_dask.corpus.labels import in_order
from scb_dask.corpus.load import load_corpus, load_inputs
from scb_dask.corpus.segments import apply_segments
from scb_dask.corpus.synthetic import utterance, write_wav
from scb_dask.settings import CorpusSettings, Reading


def decomposed(text):
    return unicodedata.normalize("NFD", text)


def listing(root, name="table.csv", **columns):
    count = len(next(iter(columns.values())))
    defaults = {"file": [f"{name[:-4]}{index}.wav" for index in range(count)], "label": "x"}
    return table(root, pd.DataFrame(defaults | columns).to_csv(index=False), name)


@pytest.mark.parametrize(
    ("column", "spellings", "expected"),
    [
        ("speaker", ["03", "003", "03"], "03"),
        ("speaker", ["P01", "p1"], "p1"),
        ("speaker", ["3.0", "3"], "3"),
        ("speaker", [decomposed("René"), "René"], "René"),
        ("label", ["1.0", "1.0", "1", "01"], "1"),
        ("label", ["0.5", "0.50"], "0.5"),
        ("label", [decomposed("colère"), "colère"], "colère"),
    ],
)
def test_spellings_of_one_name_are_one_with_a_note(tmp_path, column, spellings, expected):
    corpus = load(listing(tmp_path, **{column: spellings}))
    assert set(corpus.table[column]) == {expected} and corpus.notes[0].startswith("Read ")


def test_names_that_only_look_alike_stay_apart(tmp_path):
    speakers, labels = ["1.1", "1.10", "1.01", "10", "100"], ["1", "10", "-1", "0.1", "0.01"]
    clips = load(listing(tmp_path, speaker=speakers, label=labels)).table
    assert clips["speaker"].tolist() == speakers and clips["label"].tolist() == labels
    assert clips["person"].is_unique


def test_labels_that_are_no_plain_classes_get_a_note(tmp_path):
    def notes(*labels):
        return " ".join(load(listing(tmp_path, label=labels)).notes)

    assert "'NA', 'null', in 3 rows" in notes("NA", "null", "NA", "joy", "")
    assert "2 clips with several labels in one (anger;fear)" in notes("anger;fear", "anger;fear", "joy")
    assert "several labels" in notes("anger, fear", "anger")
    assert "numbers (1, 2, 10)" in notes("10", "2", "1")
    assert notes("pleasant/calm", "tense", "0") == notes("0", "1") == ""


def test_numbers_are_in_order():
    expected = ["-2", "-1", "0.25", "0.5", "2", "10", "anger", "level2", "level10"]
    assert in_order(sorted(expected * 2)) == expected


def test_too_many_classes_are_refused_where_labels_are_needed(tmp_path):
    path = listing(tmp_path, label=[f"class {index}" for index in range(limits.MOST_CLASSES + 1)])
    with pytest.raises(ScbError, match=f"limit is {limits.MOST_CLASSES} classes"):
        load(path)
    assert len(load(path, drop_labels="class 0").table) == limits.MOST_CLASSES
    assert len(load_corpus(CorpusSettings.parse({"corpus": path}), need_labels=False).table) > limits.MOST_CLASSES


def test_a_test_corpus_may_lack_the_labels_that_the_settings_name(tmp_path):
    options = {"merge_labels": "calm=neutral,joy=glad", "keep_labels": "glad,neutral", "drop_labels": "fear"}
    settings = CorpusSettings.parse({"corpus": listing(tmp_path, label=["joy", "anger"]), **options})
    assert load_corpus(settings, lenient=True).table["label"].tolist() == ["glad"]
    with pytest.raises(ScbError, match="no clip has the label 'calm'"):
        load_corpus(settings)


def test_inspect_names_a_conflict_and_orders_numbers(tmp_path):
    for take in range(3):
        write_wav(tmp_path / f"{take}.wav", utterance("anger", 0, take, 0.5))
    frame = pd.DataFrame({"file": ["0.wav", "1.wav", "2.wav", "0.wav"], "label": [10, 2, 1, 2]})
    found = scb_dask.inspect(frame, audio_root=tmp_path, features="IS09")
    assert "0.wav has two labels: '10' in row 1 and '2' in row 4" in found.text and "Used once" not in found.text
    assert list(found.summary["labels"]) == found.text.split("\n\n")[1].split()[:3] == ["1", "2", "10"]


def test_a_person_in_two_tables_counts_once(tmp_path):
    one, other = listing(tmp_path, "a.csv", speaker=["03", "Ann"]), listing(tmp_path, "b.csv", speaker=["3", "bo"])
    corpus = load(one, other)
    assert corpus.table["speaker"].tolist() == ["03", "Ann", "03", "bo"] and "--distinct-speakers" in corpus.notes[0]
    apart = load(one, other, distinct_speakers=True)
    assert apart.table["speaker"].tolist() == ["a/03", "a/Ann", "b/3", "b/bo"] and not apart.notes
    assert load(one).table["person"][0] == load(other).table["person"][0] == "3"


def test_public_corpora_keep_their_own_people(tmp_path):
    first, second = folder(tmp_path / "1", "03a01Wa.wav"), folder(tmp_path / "2", "03b01Wa.wav")
    emodb = listing(tmp_path, "e.csv", file=["03a02Wa.wav"], speaker=["3"])
    ravdess = listing(tmp_path, "r.csv", file=["03-01-05-01-01-01-03.wav"], speaker=["03"])
    clips = load(first, second, emodb, ravdess).table
    assert clips["speaker"].tolist() == ["emodb/03"] * 3 + ["ravdess/03"]
    assert clips["person"].tolist() == ["emodb/3"] * 3 + ["ravdess/3"]
    by_chance = listing(tmp_path, file=["03a02Wa.wav", "interview.wav"], speaker=["03", "03"])
    assert load(by_chance).table["person"].tolist() == ["3", "3"]
    assert load(emodb, listing(tmp_path, speaker=["03"])).table["speaker"].nunique() == 1


def test_a_pipe_is_skipped_and_never_opened(tmp_path):
    folder(tmp_path, "a.wav", "camera.MTS", "stream.ts")
    pipes = [str(tmp_path / name) for name in ("pipe.wav", "pipe", "pipe.csv")]
    for pipe in pipes:
        os.mkfifo(pipe)
    (tmp_path / "link.wav").symlink_to("pipe")
    corpus = load_inputs([str(tmp_path), *pipes], Reading())
    assert [os.path.basename(uri) for uri in corpus.table["uri"]] == ["a.wav", "camera.MTS", "stream.ts"]
    assert len(corpus.notes) == 3
    with pytest.raises(ScbError, match="is a pipe"):
        scb_dask.inspect(pipes[1])


def test_inspect_reports_a_pipe_that_a_table_lists(tmp_path):
    os.mkfifo(tmp_path / "pipe.wav")
    write_wav(tmp_path / "a.wav", utterance("anger", 0, 0, 0.5))
    found = scb_dask.inspect(listing(tmp_path, file=["pipe.wav", "a.wav"]), features="IS09")
    assert found.table["file"].tolist() == ["a.wav"] and "device: pipe.wav" in found.text


def turns(root, recordings, *lines):
    corpus = load_inputs([str(folder(root / "audio", *recordings))], Reading())
    clips = apply_segments(corpus, str(table(root, "\n".join(lines), "turns.rttm")), None).table.dropna(subset="end")
    names = clips["uri"].map(os.path.basename)
    return list(zip(names, clips["start"], clips["end"], clips["speaker"].str.rpartition("/")[2], strict=True))


@pytest.mark.parametrize(
    ("file", "named"),
    [
        ("my call.wav", "my call"),
        ("call 2 1.wav", "call 2 1"),
        ("my call.wav", "my_call"),
        ("call.wav", "call.wav"),
        ("call.2.wav", "audio/call.2"),
        (decomposed("Müller.wav"), "Müller"),
        ("Müller.wav", decomposed("Müller")),
    ],
)
def test_rttm_finds_its_recording(tmp_path, file, named):
    lines = [
        f"SPEAKER {named} 1 {rest}" for rest in ("1.5 1.9 <NA> <NA> A 0.9 <NA>", "4 1 <NA> <NA> Guest 2 <NA> <NA>")
    ]
    assert turns(tmp_path, [file, "other.wav"], *lines) == [(file, 1.5, 3.4, "A"), (file, 4, 5, "Guest 2")]


def test_rttm_refuses_what_is_unclear(tmp_path):
    with pytest.raises(ScbError, match="several inputs are named 'a'"):
        turns(tmp_path, ["a.wav", "a.mp3"], "SPEAKER a 1 0 1 <NA> <NA> A")
    assert turns(tmp_path, [], "SPEAKER a.mp3 1 0 1 <NA> <NA> A") == [("a.mp3", 0, 1, "A")]
    for times in "-1 1", "1 1e999", "1,5 2", "1":
        with pytest.raises(ScbError, match="line 1: expected"):
            turns(tmp_path, [], f"SPEAKER a 1 {times} <NA> <NA> A <NA> <NA>")
