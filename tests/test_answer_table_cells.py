"""Writing an answer changes no cell of the user's, and no property of the file."""

import csv
import os
import re
import stat
import subprocess
from pathlib import Path

import pytest
from answer_helpers import (
    ANSWERS,
    LOG,
    PageClient,
    draw_sample,
    fill_true_labels,
    project,  # noqa: F401
    read_column,
    read_rows,
    run_adapt,
    write_rows,
)
from helpers import program
from hypothesis import given
from hypothesis import strategies as st

from scb_dask import ScbError
from scb_dask.listening.delimited_document import DelimitedDocument

USER_CELLS = ["-0,5", "+49 170", "@Anna", "  Zoë\r\n=1+1 "]
uses_project = pytest.mark.usefixtures("project")


def remove_markers(text):
    return re.sub(r"rev[0-9a-f]{14}", "", text)


def add_columns(headers, index=None):
    """Insert columns of USER_CELLS, after the others by default."""
    header, *rows = read_rows()
    index = len(header) if index is None else index
    columns = [[name, *(f"{cell}{number}" for cell in USER_CELLS)] for number, name in enumerate(headers)]
    write_rows([*row[:index], *cells, *row[index:]] for row, *cells in zip([header, *rows], *columns, strict=True))


@uses_project
@pytest.mark.parametrize(
    "index", [None, pytest.param(0, marks=pytest.mark.slow), pytest.param(3, marks=pytest.mark.slow)]
)
def test_repeated_and_empty_headers_keep_every_cell(index):
    draw_sample()
    PageClient().post_answer(0, "anger")
    add_columns(["label", "note", "note", "", ""], index)
    expected = remove_markers(ANSWERS.read_bytes().decode()).replace(",,labels.csv", ",sadness,labels.csv", 1)
    draw_sample(2)
    PageClient().post_answer(1, "sadness")
    assert remove_markers(ANSWERS.read_bytes().decode()).startswith(expected)


@uses_project
@pytest.mark.parametrize(
    ("encoding", "prefix", "separator", "terminator"),
    [
        ("cp1252", "", ";", "\r\n"),
        pytest.param("utf-8", "\ufeff", ",", "\n", marks=pytest.mark.slow),
        pytest.param("utf-16-be", "\ufeff", "\t", "\r\n", marks=pytest.mark.slow),
        pytest.param("utf-8", "sep=;\rMy answers\r\r", ";", "\r", marks=pytest.mark.slow),
    ],
)
def test_answer_changes_only_its_own_bytes(encoding, prefix, separator, terminator):
    draw_sample()
    add_columns(["note"])
    rows = read_rows()
    with open(ANSWERS, "w", encoding=encoding, newline="") as file:
        file.write(prefix)
        csv.writer(file, delimiter=separator, lineterminator=terminator, quoting=csv.QUOTE_ALL).writerows(rows)
    expected = ANSWERS.read_bytes().decode(encoding).replace('""', "müde", 1)
    expected = re.sub('"rev[0-9a-f]{14}"', "", expected, count=1)
    PageClient().post_answer(0, "müde")
    assert re.sub("rev[0-9a-f]{14}", "", ANSWERS.read_bytes().decode(encoding), count=1) == expected


@uses_project
@pytest.mark.slow
def test_free_text_column_inserted_before_empty_answers_is_not_written():
    draw_sample()
    add_columns(["label"], 3)
    PageClient().post_answer(0, "anger")
    assert read_rows()[1][3:5] == [f"{USER_CELLS[0]}0", "anger"]


@uses_project
@pytest.mark.slow
def test_answer_that_the_encoding_lacks_is_refused():
    draw_sample()
    add_columns(["note"])
    ANSWERS.write_bytes(content := ANSWERS.read_bytes().decode().encode("cp1252"))
    client = PageClient()
    with pytest.raises(ScbError, match="Save the table as UTF-8"):
        client.post_answer(0, "怒り")
    assert ANSWERS.read_bytes() == content and client.get_answers()[0] == ""


@uses_project
def test_answer_keeps_mode_and_symbolic_link():
    draw_sample()
    LOG.unlink()
    Path("private").mkdir()
    target = ANSWERS.rename("private/mine.csv")
    target.chmod(0o600)
    ANSWERS.symlink_to(target)
    PageClient().post_answer(0, "anger")
    assert ANSWERS.is_symlink() and read_column(path=target)[0] == "anger"
    assert {stat.S_IMODE(os.stat(path).st_mode) for path in (target, "private/mine.csv.log.jsonl")} == {0o600}


@uses_project
@pytest.mark.slow
def test_answer_keeps_hard_link():
    draw_sample()
    os.link(ANSWERS, "linked.csv")
    PageClient().post_answer(0, "anger")
    assert ANSWERS.samefile("linked.csv") and read_column(path="linked.csv")[0] == "anger"


@uses_project
@pytest.mark.slow
def test_refused_adapt_leaves_table_unchanged():
    draw_sample()
    fill_true_labels()
    content = ANSWERS.read_bytes()
    with pytest.raises(ScbError, match="at least 20"):
        run_adapt()
    assert ANSWERS.read_bytes() == content


@pytest.mark.parametrize("text", ['a,b\n1,"open\n2,x\n', 'a,b\n1,"open\n2,"x"\n', 'a,b\n1,"open'])
def test_document_with_unclosed_quote_is_refused(tmp_path, text):
    (path := tmp_path / "table.csv").write_text(text)
    with pytest.raises(ScbError, match=r'row 2: a quote \("\) is never closed'):
        DelimitedDocument(str(path), ["a", "b"])


@given(
    st.lists(st.lists(st.text('x ,;"\r\n=é', max_size=5), min_size=1, max_size=4), min_size=1, max_size=3), st.data()
)
def test_document_edit_keeps_other_cells_for_csv_reader(tmp_path_factory, rows, data):
    path = tmp_path_factory.getbasetemp() / "document.csv"
    write_rows([["a", "b"], *rows], path)
    row = data.draw(st.sampled_from(rows))
    column_index, row_number = data.draw(st.integers(0, len(row) - 1)), rows.index(row) + 2
    document = DelimitedDocument(str(path), ["a", "b"])
    document.set_cell(row_number, column_index, 'new,"value"')
    document.save()
    rows[row_number - 2][column_index] = 'new,"value"'
    assert read_rows(path) == [["a", "b"], *rows]


def convert_with_libreoffice(source, target_format, output_directory, profile, *options):
    arguments = [f"-env:UserInstallation={profile.as_uri()}", "--headless", *options, "--convert-to", target_format]
    subprocess.run(
        [program("soffice"), *arguments, "--outdir", output_directory, source],
        check=True,
        capture_output=True,
        timeout=240,
    )


@pytest.mark.services
def test_stale_save_by_libreoffice_loses_no_answer_or_cell(project):  # noqa: F811
    draw_sample()
    client = PageClient()
    client.post_answer(0, "anger")
    client.post_answer(1, "=müde")
    header, *rows = read_rows()
    notes = ["+49 170", "@Anna", 'Zoë said; "no"', "two\nlines"]
    rows[3][header.index("label")] = "Sadness"
    write_rows([[*header, "label"], *([*row, note] for row, note in zip(rows, notes, strict=True))], "opened.csv")
    convert_with_libreoffice("opened.csv", "ods", "workbook", project / "profile", "--infilter=CSV:44,34,76")
    client.post_answer(0, "neutral")
    client.post_answer(2, "can't tell")
    # Semicolons, Windows-1252, and quotes around all text.
    csv_format = "csv:Text - txt - csv (StarCalc):59,34,1,1,,0,true"
    convert_with_libreoffice("workbook/opened.ods", csv_format, "saved", project / "profile")
    ANSWERS.write_bytes(Path("saved/opened.csv").read_bytes())
    assert PageClient().get_answers() == ["neutral", "=müde", "can't tell", "sadness"]
    with open(ANSWERS, encoding="cp1252", newline="") as file:
        saved_rows = list(csv.reader(file, delimiter=";"))[1:]
    assert [row[3] for row in saved_rows] == ["neutral", "'=müde", "can't tell", "Sadness"]
    assert [row[-1] for row in saved_rows] == notes
