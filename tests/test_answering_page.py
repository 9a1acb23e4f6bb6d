"""The answering page: its order, its keys, the validity of answers, and its next command."""

import shlex

import pytest
from answer_helpers import (
    ANSWERS,
    PageClient,
    draw_sample,
    edit_column,
    fill_true_labels,
    project,  # noqa: F401
    read_column,
    read_logged_answers,
    read_rows,
    run_adapt,
    write_rows,
)
from helpers import scb

import scb_dask
from scb_dask import ScbError
from scb_dask.listening.answer_text import AnswerParser

uses_project = pytest.mark.usefixtures("project")
INVALID_ANSWERS = [
    *("#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#BEZUG!", "#NV", "#SPILL!", "####", "Err:502"),
    *("0", "0.0", "-0,5", "1E+05", "50%", "01.02.2024", "2-Jan", "12:00 PM", "TRUE", "...", "a\x07b", "x" * 300),
]


def test_parser_rejects_spreadsheet_artefacts():
    assert [answer for answer in INVALID_ANSWERS if not AnswerParser(["anger"]).find_problem(answer)] == []


def test_parser_accepts_names_and_known_classes():
    parser = AnswerParser(["1", "x" * 50])
    names = ["1.0", "x" * 50, "weary", "level 2", "e1", "#sarcasm", "怒り", "😀", "may", "خشم\u200cگین"]
    assert [name for name in names if parser.find_problem(parser.parse_answer(name))] == []


@uses_project
@pytest.mark.parametrize(
    "answer", ["#REF!", pytest.param("0", marks=pytest.mark.slow), pytest.param("x" * 300, marks=pytest.mark.slow)]
)
def test_adapt_refuses_invalid_answers_by_row(answer):
    draw_sample(24)
    fill_true_labels()
    edit_column({1: answer, 4: answer})
    with pytest.raises(ScbError, match=r"invalid answers: '.{1,21}' in rows 3, 6 "):
        run_adapt()


@uses_project
@pytest.mark.slow
def test_new_labels_admits_number_but_no_spreadsheet_error():
    draw_sample(24)
    fill_true_labels()
    edit_column({1: "0"})
    assert "0" in run_adapt(new_labels="0").summary["shares"]
    with pytest.raises(ScbError, match="--new-labels: '#REF!' is a spreadsheet error"):
        run_adapt(new_labels="0,#REF!")


@uses_project
@pytest.mark.slow
def test_invalid_cell_is_reported_and_becomes_no_class():
    draw_sample()
    client = PageClient()
    client.post_answer(0, "anger")
    edit_column({0: "#REF!"})
    sheet = client.get_sheet()
    assert len(sheet["classes"]) == 4 and "invalid answer in row 2" in sheet["notes"][0]
    assert read_column()[0] == "#REF!" and [record["label"] for record in read_logged_answers()] == ["anger"]
    assert client.post_answer(0, "neutral")["notes"] == []


@uses_project
@pytest.mark.slow
@pytest.mark.parametrize("name", ["0", "#REF!", "n/a", "tired, bored"])
def test_page_refuses_class_name_that_adapt_cannot_take(name):
    draw_sample()
    with pytest.raises(ScbError, match="Choose another"):
        PageClient().post_answer(0, name)


@uses_project
def test_sorted_table_is_asked_in_order_of_draw():
    draw_sample(6)
    draw_sample(4)
    header, *rows = read_rows()
    write_rows([header, *sorted(rows)], "sorted.csv")
    assert PageClient("sorted.csv").get_names() == [row[0] for row in rows] != sorted(row[0] for row in rows)


@uses_project
@pytest.mark.slow
@pytest.mark.parametrize(("open_indices", "has_note"), [(range(22, 32), False), (range(0, 30, 3), True)])
def test_adapt_notes_answers_out_of_draw_order(open_indices, has_note):
    draw_sample(32)
    fill_true_labels()
    edit_column(dict.fromkeys(open_indices, ""))
    assert ("order of the draw" in run_adapt().text) == has_note


@uses_project
def test_class_shortcuts_are_same_after_restart():
    draw_sample()
    client = PageClient()
    for index, answer in (3, "withdrawn"), (2, "weary"), (0, "bored"), (3, ""):
        client.post_answer(index, answer)
    classes = PageClient().get_sheet()["classes"]
    assert classes == client.get_sheet()["classes"]
    assert [(entry["name"], entry["shortcut_index"]) for entry in classes[4:]] == [("weary", 5), ("bored", 6)]


@uses_project
@pytest.mark.slow
def test_next_command_accepts_rare_and_similar_custom_classes():
    draw_sample(22)
    fill_true_labels()
    client = PageClient()
    client.post_answer(0, "-it's odd")
    result = scb(*shlex.split(client.post_answer(1, "sad")["afterwards"])[1:])
    assert result.returncode == 0 and "Adapted to 22 answers" in result.stdout


@uses_project
@pytest.mark.slow
def test_next_command_draws_more_when_answers_are_too_few():
    draw_sample()
    fill_true_labels()
    sheet = PageClient().post_answer(0, "can't tell")
    assert "needs 20 answers with a class, and there are 3" in sheet["missing"]
    assert scb(*shlex.split(sheet["afterwards"])[1:]).returncode == 0 and len(read_column()) == 24


@uses_project
@pytest.mark.slow
def test_next_step_names_misspelt_cell_and_offers_no_command():
    draw_sample(22)
    fill_true_labels()
    edit_column({2: "angry"})
    sheet = PageClient().get_sheet()
    assert "'angry' in row 4 (did you mean 'anger'?)" in sheet["missing"] and not sheet["afterwards"]


@pytest.fixture
def tab(project, browser):  # noqa: F811
    """The answering page of four rows in Chromium, with its first segment playing."""
    draw_sample()
    with scb_dask.review(ANSWERS, no_browser=True) as page, browser.new_page() as tab:
        tab.goto(page.url)
        tab.locator("#position").wait_for()
        tab.keyboard.press("Space")
        wait_for_playback(tab, 1, 0.05)
        yield tab


def wait_for_playback(tab, position, seconds):
    tab.locator("#position").filter(has_text=f"segment {position}").wait_for()
    tab.wait_for_function("seconds => document.querySelector('audio').currentTime > seconds", arg=seconds)


@pytest.mark.services
def test_class_key_pressed_twice_gives_one_answer(tab):
    # The second press is timed in the page, as soon as the next segment plays: a slow machine cannot delay it.
    tab.evaluate("""() => document.querySelector("audio").addEventListener("playing", () => setTimeout(() => {
        document.body.dispatchEvent(new KeyboardEvent("keydown", {key: "1", bubbles: true}));
    }, 60), {once: true})""")
    tab.keyboard.press("1")
    tab.locator("#said").filter(has_text="too soon").wait_for()
    wait_for_playback(tab, 2, 0.8)
    tab.keyboard.press("4")
    tab.locator("#count").filter(has_text="2 of 4").wait_for()
    assert read_column() == ["anger", "sadness", "", ""]


@pytest.mark.services
def test_page_reports_stale_save_after_reload(tab):
    stale_rows = read_rows()
    tab.keyboard.press("1")
    tab.locator("#count").filter(has_text="1 of 4").wait_for()
    tab.reload()
    write_rows(stale_rows)
    tab.locator("#notes").filter(has_text="older copy").wait_for()
    assert tab.inner_text("#count") == "1 of 4 answered" and read_column()[0] == "anger"
