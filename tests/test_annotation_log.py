"""The annotation log: imports, stale saves, copies, and splitting and joining."""

import getpass
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import fsspec
import pytest
from answer_helpers import (
    ANSWERS,
    LOG,
    PageClient,
    draw_sample,
    edit_column,
    edit_rows,
    fill_true_labels,
    project,  # noqa: F401
    read_column,
    read_logged_answers,
    read_rows,
    run_adapt,
    write_rows,
)
from helpers import command, started

from scb_dask import ScbError, locking
from scb_dask.listening import logged_table
from scb_dask.listening.delimited_document import DelimitedDocument

pytestmark = pytest.mark.usefixtures("project")


@pytest.fixture
def client():
    """A page on a table of four rows, of which the first has the answer "anger"."""
    draw_sample()
    client = PageClient()
    client.post_answer(0, "anger")
    return client


def test_log_appends_every_answer_with_annotator_and_time(client):
    first_content = LOG.read_bytes()
    client.post_answer(0, "")
    edit_column({1: "Sadness"})
    client.get_sheet()
    records = read_logged_answers()
    assert LOG.read_bytes().startswith(first_content)
    assert [(record["label"], record["source"]) for record in records] == [
        ("anger", "page"),
        ("", "page"),
        ("sadness", "table"),
    ]
    assert {record["annotator"] for record in records} == {getpass.getuser()}
    assert all(datetime.now(UTC) - datetime.fromisoformat(record["time"]) < timedelta(minutes=9) for record in records)
    assert records[2]["segment"]["file"] == read_column("file")[1] and records[2]["segment"]["digest"]


@pytest.mark.parametrize("restarts", [False, True])
def test_stale_save_reverts_no_answer(client, restarts):
    stale_rows = read_rows()
    client.post_answer(0, "neutral")
    client.post_answer(1, "sadness")
    write_rows(edit_rows(stale_rows, {3: "happiness"}))
    client = PageClient() if restarts else client
    assert client.get_answers() == read_column() == ["neutral", "sadness", "", "happiness"]
    assert "newer answers for rows 2, 3" in client.get_sheet()["notes"][0]


@pytest.mark.slow
def test_stale_save_does_not_restore_withdrawn_answer(client):
    stale_rows = read_rows()
    client.post_answer(0, "")
    write_rows(stale_rows)
    assert client.get_answers() == read_column() == [""] * 4


@pytest.mark.slow
def test_repeated_save_of_open_spreadsheet_does_not_repeat_its_edit(client):
    write_rows(open_rows := edit_rows(read_rows(), {1: "sadness"}))
    client.post_answer(1, "neutral")
    write_rows(open_rows)
    assert client.get_answers()[1] == "neutral"


@pytest.mark.slow
@pytest.mark.parametrize("value", ["anger", ""])
def test_edit_back_to_earlier_value_is_imported(client, value):
    client.post_answer(0, "neutral")
    edit_column({0: value})
    assert client.get_answers()[0] == value == read_logged_answers()[-1]["label"]


@pytest.mark.slow
def test_emptied_stale_cell_keeps_answer_that_it_never_showed(client):
    stale_rows = read_rows()
    client.post_answer(0, "neutral")
    write_rows(edit_rows(stale_rows, {0: ""}))
    assert client.get_answers()[0] == "neutral"


@pytest.mark.slow
def test_edit_of_stale_cell_wins_with_note(client):
    stale_rows = read_rows()
    client.post_answer(0, "neutral")
    write_rows(edit_rows(stale_rows, {0: "sadness"}))
    assert client.get_answers()[0] == "sadness" and "In row 2" in client.get_sheet()["notes"][0]


@pytest.mark.slow
def test_stale_save_without_revision_column_reverts_nothing(client):
    stale_rows = [row[:-1] for row in read_rows()]
    client.post_answer(0, "neutral")
    write_rows(stale_rows)
    assert client.get_answers()[0] == "neutral"


@pytest.mark.slow
def test_adapt_uses_logged_answers_after_stale_save():
    draw_sample(24)
    stale_rows = read_rows()
    fill_true_labels()
    expected_labels, expected_shares = read_column(), run_adapt().summary["shares"]
    write_rows(stale_rows)
    outcome = run_adapt()
    assert outcome.summary["shares"] == expected_shares and "older copy" in outcome.text
    assert read_column() == expected_labels


@pytest.mark.slow
def test_cell_emptied_after_adapt_withdraws_its_answer():
    draw_sample(24)
    fill_true_labels()
    run_adapt()
    edit_column({0: ""})
    assert run_adapt().summary["answers"] == 23


def test_stale_save_keeps_rows_of_later_draw(client):
    stale_rows = read_rows()
    draw_sample(2)
    client.post_answer(5, "sadness")
    expected_tickets = read_column("ticket")
    write_rows(stale_rows)
    assert client.get_answers() == ["anger", "", "", "", "", "sadness"] and read_column("ticket") == expected_tickets


@pytest.mark.slow
def test_deliberately_deleted_draw_stays_deleted(client):
    draw_sample(2)
    write_rows(read_rows()[:5])
    assert len(client.get_answers()) == len(read_column()) == 4


@pytest.mark.slow
def test_table_copied_without_log_keeps_its_answers(client):
    shutil.copy(ANSWERS, "copy.csv")
    copy_client, stale_rows = PageClient("copy.csv"), read_rows("copy.csv")
    assert copy_client.get_answers()[0] == "anger"
    copy_client.post_answer(0, "neutral")
    write_rows(stale_rows, "copy.csv")
    assert copy_client.get_answers()[0] == "neutral" and client.get_answers()[0] == "anger"


@pytest.mark.slow
def test_joined_parts_keep_answers_of_parts_and_of_whole(client):
    header, *rows = read_rows()
    write_rows([header, *rows[:2]], "first.csv")
    write_rows([header, *rows[2:]], "second.csv")
    PageClient("first.csv").post_answer(1, "sadness")
    PageClient("second.csv").post_answer(0, "happiness")
    client.post_answer(0, "neutral")
    ANSWERS.write_bytes(Path("second.csv").read_bytes() + b"\xef\xbb\xbf" + Path("first.csv").read_bytes())
    assert client.get_answers() == ["neutral", "sadness", "happiness", ""]


@pytest.mark.slow
def test_conflicting_duplicate_rows_stay_until_page_resolves_them(client):
    rows = read_rows()
    write_rows([*rows, edit_rows(rows, {0: "sadness"})[1]])
    assert "conflicting answers in rows 2, 6" in client.get_sheet()["notes"][0]
    assert read_column() == ["anger", "", "", "", "sadness"]
    client.post_answer(0, "neutral")
    assert read_column() == ["neutral", "", "", "", "neutral"]
    assert [record["label"] for record in read_logged_answers()] == ["anger", "sadness", "neutral"]


@pytest.mark.slow
def test_truncated_log_line_is_recovered_from_table(client):
    LOG.write_bytes(LOG.read_bytes()[:-30])
    PageClient().post_answer(1, "sadness")
    edit_column({0: "", 1: ""}, "scb_revision")
    write_rows(edit_rows(read_rows(), {0: "", 1: ""}))
    assert PageClient().get_answers()[:2] == ["anger", "sadness"]


@pytest.mark.slow
def test_log_of_newer_release_is_refused(client):
    LOG.write_text(LOG.read_text().replace('"format_version":1', '"format_version":2'))
    with pytest.raises(ScbError, match="newer scb-dask"):
        PageClient()


@pytest.mark.slow
def test_redrawn_table_gets_logged_answers_back(client):
    ANSWERS.unlink()
    assert "Restored 1 answer" in draw_sample().text and read_column() == ["anger", "", "", ""]


@pytest.mark.slow
def test_answer_reaches_table_that_was_temporarily_unwritable(client, monkeypatch):
    def deny_write(document):
        raise PermissionError("The file is being used by another process")

    with monkeypatch.context() as patch:
        patch.setattr(DelimitedDocument, "save", deny_write)
        assert "are in the log" in client.post_answer(1, "sadness")["notes"][-1] and read_column()[1] == ""
    client.get_sheet()
    assert read_column()[1] == "sadness"


@pytest.mark.slow
def test_save_between_read_and_write_of_update_is_kept(client, monkeypatch):
    append_records, pending_edits = logged_table.AnnotationLog.append_records, [{2: "happiness"}]

    def append_then_edit(log, records):
        append_records(log, records)
        while pending_edits:
            edit_column(pending_edits.pop())

    monkeypatch.setattr(logged_table.AnnotationLog, "append_records", append_then_edit)
    client.post_answer(1, "sadness")
    assert read_column() == ["anger", "sadness", "happiness", ""]


@pytest.mark.slow
def test_partly_written_table_is_not_imported(client, monkeypatch):
    monkeypatch.setattr(logged_table, "DEBOUNCE_SECONDS", 1.0)
    edit_column({3: "happiness"})
    content = ANSWERS.read_bytes()
    cut = content.rindex(b",happiness") + len(",happ")

    def finish_write(file):
        time.sleep(0.3)
        file.write(content[cut:])

    with ANSWERS.open("wb", buffering=0) as file:
        file.write(content[:cut])
        (writer := threading.Thread(target=finish_write, args=[file])).start()
        client.get_sheet()
        writer.join()
    assert [record["label"] for record in read_logged_answers()] == ["anger", "happiness"]


def test_concurrent_sample_calls_keep_all_rows():
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda seed: draw_sample(3, seed=seed), range(3)))
    assert len(read_column("file")) == len(set(read_column("file"))) == 9


@pytest.mark.slow
def test_sample_commands_during_page_answers_lose_nothing(client):
    arguments = command("sample", "labels.csv", "--out", ANSWERS, "--count", 5)
    with started(arguments) as first, started(arguments) as second:
        answer_count = 0
        while None in (first.poll(), second.poll()):
            client.post_answer(1, ["sadness", "neutral"][answer_count % 2])
            answer_count += 1
            time.sleep(0.1)
    assert (first.returncode, second.returncode) == (0, 0) and len(set(read_column("file"))) == 14
    assert len(read_logged_answers()) == 1 + answer_count


@pytest.mark.slow
def test_table_in_object_store_survives_stale_save(project, monkeypatch):  # noqa: F811
    monkeypatch.setattr(locking, "HEARTBEAT_SECONDS", 0.01)
    memory, path = fsspec.filesystem("memory"), f"{project.name}/answers.csv"
    draw_sample(path=f"memory://{path}")
    stale_content = memory.cat_file(path)
    PageClient(f"memory://{path}").post_answer(0, "anger")
    memory.pipe_file(path, stale_content)
    assert PageClient(f"memory://{path}").get_answers()[0] == "anger" and b",anger," in memory.cat_file(path)


@pytest.mark.slow
def test_table_rewritten_by_pandas_from_one_data_frame_gives_each_version():
    rows = draw_sample(24).table
    true_labels = rows["file"].str.split("_").str[1]
    for labels in true_labels, true_labels.replace("anger", "neutral"), true_labels:
        rows.assign(label=labels).to_csv(ANSWERS, index=False)
        answered = run_adapt().table.query("status == 'answered'").set_index("file")["label"]
        assert answered.to_dict() == dict(zip(rows["file"], labels, strict=True))
