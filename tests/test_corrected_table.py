"""The corrected table of a study's suspects has the guarantees of a table of answers."""

from pathlib import Path

import pandas as pd
import pytest
from answer_helpers import PageClient, edit_column, edit_rows, read_column, read_rows, write_rows

import scb_dask
from scb_dask import ScbError
from scb_dask.corpus.synthetic import utterance, write_wav
from scb_dask.listening import logged_table
from scb_dask.listening.review.suspected import SuspectedQuestions
from scb_dask.listening.suspects import synchronise_corrections, write_suspects

CORRECTED = Path("corrected.csv")
pytestmark = pytest.mark.slow


def write_study(first_digest=1):
    """Write the results of a study of four clips, whose first three are suspects."""
    names = [f"clip{index}.wav" for index in range(4)]
    corpus = pd.DataFrame({"file": names, "uri": [str(Path(name).absolute()) for name in names]})
    corpus = corpus.assign(start=0.0, end=float("nan"), channel=0, track=0, speaker="", split="", id="")
    corpus = corpus.assign(label=["anger", "sadness"] * 2, digest=[index << 32 for index in (first_digest, 2, 3, 4)])
    write_suspects(Path.cwd(), corpus[:3].assign(suggested="anger", label_probability=0.1), corpus)


def open_page():
    return PageClient(questions=SuspectedQuestions("suspects.csv", str(CORRECTED)))


@pytest.fixture
def client(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logged_table, "DEBOUNCE_SECONDS", 0)
    write_study()
    return open_page()


def test_stale_save_reverts_no_correction_and_no_user_cell(client):
    client.post_answer(0, "can't tell")
    stale_rows = [[*row, "+49 170" if index else "label", "@Anna"] for index, row in enumerate(read_rows(CORRECTED))]
    client.post_answer(0, "sadness")
    client.post_answer(1, "not speech")
    write_rows(stale_rows, CORRECTED)
    assert open_page().get_answers() == ["sadness", "not speech", ""]
    assert read_column("label", CORRECTED) == ["sadness", "", "anger", "sadness"]
    assert [row[-2:] for row in read_rows(CORRECTED)] == [row[-2:] for row in stale_rows]


@pytest.mark.parametrize("column", ["heard", "label"])
def test_edit_of_either_column_is_an_answer(client, column):
    client.post_answer(0, "weary")
    edit_column({0: "sadness", 1: "anger"}, column, CORRECTED)
    assert client.get_answers() == read_column("heard", CORRECTED)[:3] == ["sadness", "anger", ""]
    assert read_column("label", CORRECTED) == ["sadness", "anger", "anger", "sadness"]


def test_emptied_answer_restores_original_label(client):
    client.post_answer(0, "not speech")
    client.post_answer(1, "anger")
    edit_column({0: "", 1: ""}, "heard", CORRECTED)
    assert client.get_answers() == [""] * 3 and read_column("label", CORRECTED) == ["anger", "sadness"] * 2


def test_emptied_label_and_label_of_other_clip_stay(client):
    edit_column({1: "", 3: "weary"}, "label", CORRECTED)
    client.post_answer(0, "sadness")
    assert read_column("label", CORRECTED) == ["sadness", "", "anger", "weary"]


def test_stale_save_is_repaired_without_study(client):
    stale_rows = edit_rows(read_rows(CORRECTED), {3: "weary"})
    client.post_answer(0, "sadness")
    write_rows(stale_rows, CORRECTED)
    assert "older copy" in synchronise_corrections(str(CORRECTED))[0]
    assert read_column("label", CORRECTED) == ["sadness", "sadness", "anger", "weary"]


def test_command_reads_corrections_after_stale_save(client):
    for index in range(4):
        write_wav(Path(f"clip{index}.wav"), utterance("anger", 1, index))
    stale_rows = read_rows(CORRECTED)
    client.post_answer(0, "sadness")
    write_rows(stale_rows, CORRECTED)
    assert scb_dask.inspect(CORRECTED, quiet=True).summary["labels"] == {"anger": 1, "sadness": 3}


def test_table_without_revision_column_takes_corrections(client):
    old_rows = edit_rows([row[:-1] for row in read_rows(CORRECTED)], {0: "sadness"}, "heard")
    write_rows(old_rows := edit_rows(old_rows, {0: "sadness"}), CORRECTED)
    open_page().post_answer(0, "can't tell")
    write_rows(old_rows, CORRECTED)
    assert open_page().get_answers()[0] == "can't tell" and read_column("label", CORRECTED)[0] == "anger"


def test_corrections_for_replaced_audio_are_refused(client):
    client.post_answer(0, "sadness")
    write_study(first_digest=9)
    with pytest.raises(ScbError, match=r"corrections for other audio .*clip0\.wav"):
        open_page()
