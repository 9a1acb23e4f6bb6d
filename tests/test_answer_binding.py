"""An answer belongs to its audio, whatever the file is called. Tables of the first ticket layout go on working."""

import os
import shutil
import time
from pathlib import Path

import fsspec
import pytest
import soundfile
from answer_helpers import (
    ANSWERS,
    MODEL,
    PageClient,
    draw_sample,
    fill_true_labels,
    label_directory,
    project,  # noqa: F401
    read_column,
    read_rows,
    run_adapt,
    write_rows,
)
from helpers import REPOSITORY

import scb_dask
from scb_dask import ScbError
from scb_dask.corpus.synthetic import utterance, write_wav

pytestmark = [pytest.mark.usefixtures("project"), pytest.mark.slow]
# Release 439bfe6 labelled the clips of `project` from memory://clips, drew 22 and then 6, and took 24 answers.
OLD_PROJECT = REPOSITORY / "tests/fixtures/answers-1"
OLD_ANGER_SHARE = 0.24979


def write_namesakes(directory):
    """Write neutral speech under the names, and with the durations, of the project's clips."""
    for index, path in enumerate(sorted(Path("audio").iterdir())):
        write_wav(Path(directory, path.name), utterance("neutral", 5, index, soundfile.info(path).duration))


def drop_columns(*names):
    rows = read_rows()
    write_rows([cell for name, cell in zip(rows[0], row, strict=True) if name not in names] for row in rows)


@pytest.fixture
def answered():
    draw_sample(24)
    fill_true_labels()


@pytest.mark.parametrize("variant", ["in its own directory", "copied beside the labels", "without tickets"])
def test_adapt_refuses_answers_for_namesakes(answered, variant):
    write_namesakes("february/audio")
    label_directory("february/audio", "february/labels.csv")
    if variant == "without tickets":
        drop_columns("ticket")
    answers = shutil.copy(ANSWERS, "february") if variant == "copied beside the labels" else ANSWERS
    with pytest.raises(ScbError, match=r"answers other audio .* row 2 \(voice"):
        run_adapt("february/labels.csv", answers)


def test_adapt_refuses_answers_for_overwritten_recordings(answered):
    write_namesakes("audio")
    label_directory("audio", "labels.csv")
    with pytest.raises(ScbError, match="answers other audio"):
        run_adapt()


def test_adapt_leaves_out_answer_for_one_replaced_recording(answered):
    path = Path("audio", read_column("file")[0])
    write_wav(path, utterance("neutral", 5, 0, soundfile.info(path).duration))
    label_directory("audio", "labels.csv")
    outcome = run_adapt()
    assert outcome.summary["answers"] == 23 and "Left out 1 answer for other audio" in outcome.text


def test_page_refuses_to_play_replaced_recording():
    draw_sample()
    client = PageClient()
    segment = client.get_sheet()["segments"][0]
    write_wav(path := Path("audio", segment["name"]), utterance("neutral", 5, 0))
    os.utime(path, (time.time() + 5,) * 2)
    with pytest.raises(ScbError, match="has changed since it was labelled"):
        client.page.clip(segment["key"])


def test_answers_follow_renamed_and_losslessly_converted_recordings(answered):
    expected_shares, true_labels = run_adapt().summary["shares"], {}
    Path("renamed").mkdir()
    for index, path in enumerate(sorted(Path("audio").iterdir())):
        soundfile.write(f"renamed/{index:02}.flac", *soundfile.read(path, dtype="int16"))
        true_labels[f"{index:02}.flac"] = path.name.split("_")[1]
    label_directory("renamed", "renamed.csv")
    outcome = run_adapt("renamed.csv")
    rows = outcome.table.query("status == 'answered'")
    assert len(rows) == 24 and rows["label"].tolist() == rows["file"].map(true_labels).tolist()
    assert outcome.summary["shares"] == expected_shares


def test_answers_teach_after_same_recordings_are_cut_again(answered):
    rows = [[path.name, 0.1, soundfile.info(path).duration - 0.1] for path in Path("audio").iterdir()]
    write_rows([["file", "start", "end"], *rows], "audio/cuts.csv")
    scb_dask.label(MODEL, "audio/cuts.csv", "labels.csv", quiet=True, overwrite=True)
    assert run_adapt().summary["answers"] == 24


def test_log_survives_moving_whole_project(project, monkeypatch):  # noqa: F811
    draw_sample()
    stale_rows = read_rows()
    PageClient().post_answer(0, "anger")
    paths = list(project.iterdir())
    (destination := project / "moved").mkdir()
    for path in paths:
        path.rename(destination / path.name)
    monkeypatch.chdir(destination)
    label_directory("audio", "labels.csv")
    write_rows(stale_rows)
    assert PageClient().get_answers()[0] == "anger"


@pytest.fixture
def old_project(project):  # noqa: F811
    shutil.rmtree("labels.csv.run")
    shutil.copytree(OLD_PROJECT, project, dirs_exist_ok=True)


@pytest.fixture
def old_audio():
    memory = fsspec.filesystem("memory")
    for path in Path("audio").iterdir():
        memory.pipe_file(f"clips/{path.name}", path.read_bytes())
    yield "memory://clips"
    memory.rm("clips", recursive=True)


def test_old_table_gives_same_estimates(old_project):
    summary = run_adapt(model=MODEL).summary
    assert summary["sampled"] == 24 and summary["shares"]["anger"]["estimate"] == pytest.approx(
        OLD_ANGER_SHARE, abs=1e-3
    )


def test_old_table_takes_answers_and_rows_and_survives_stale_save(old_project):
    old_rows = read_rows()
    client = PageClient()
    client.post_answer(0, "can't tell")
    draw_sample(2)
    client.post_answer(29, "anger")
    write_rows(old_rows)
    assert PageClient().get_answers() == ["can't tell", *(row[3] for row in old_rows[2:]), "", "anger"]
    assert run_adapt(model=MODEL).summary["sampled"] == 24


def test_sorted_old_table_is_asked_in_order_of_draw(old_project):
    header, *rows = read_rows()
    write_rows([header, *sorted(rows)])
    assert PageClient().get_names() == [Path(row[0]).name for row in rows]


def test_old_table_matches_new_labels_of_same_recordings(old_project, old_audio):
    scb_dask.label(MODEL, old_audio, "labels.csv", quiet=True, overwrite=True)
    assert run_adapt().summary["sampled"] == 24


@pytest.mark.parametrize("is_copied", [False, True])
def test_old_table_is_refused_for_namesakes(old_project, is_copied):
    write_rows([Path(row[0]).name, *row[1:]] for row in read_rows())
    write_namesakes("february/audio")
    label_directory("february/audio", "february/labels.csv")
    with pytest.raises(ScbError, match="answers other audio"):
        run_adapt("february/labels.csv", shutil.copy(ANSWERS, "february") if is_copied else ANSWERS)
