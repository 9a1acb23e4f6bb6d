"""review, sample and adapt refuse an edited table of labels, and accept one that was only saved again."""

import csv
import shutil
import subprocess

import pandas as pd
import pytest
from helpers import program
from run_helpers import MODEL, create_project, write_answers

import scb_dask
from scb_dask import ScbError
from scb_dask.corpus.synthetic import write_corpus

# Values that spreadsheets convert or misread.
SPEAKERS = ["007", "Zoë", "=Anna", "2024-01-05", "4917012345678", "李", "1.50", "TRUE"]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    directory = tmp_path_factory.mktemp("edits")
    table = pd.read_csv(write_corpus(directory, range(2), 1)).assign(start=0.125, end=1.0625, speaker=SPEAKERS)
    table.loc[len(table)] = {"file": "missing.wav", "speaker": "007", "start": 0, "end": 1}
    table.to_csv(directory / "corpus.csv", index=False)
    scb_dask.label(MODEL, directory / "corpus.csv", directory / "labels.csv", quiet=True)
    return directory


@pytest.fixture
def labels(original, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    shutil.copytree(original / "labels.csv.run", tmp_path / "labels.csv.run")
    return shutil.copyfile(original / "labels.csv", tmp_path / "labels.csv")


def read_cells(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def set_cell(table, column, value):
    return table.assign(**{column: table[column].mask(table.index == 1, value)})


def format_numbers(table, template):
    numbers = table[["confidence", "anger"]].map(lambda cell: cell and template.format(float(cell)))
    return table.assign(**numbers)


def count_browsed_rows(labels):
    with scb_dask.review(labels, no_browser=True) as page:
        return len(page.table)


EDITS = {
    "label": (lambda table: set_cell(table, "label", "fear"), "row 3 has 'fear' as its label"),
    "cleared label": (lambda table: set_cell(table, "label", ""), "row 3 has '' as its label"),
    "label after sorting": (lambda table: set_cell(table, "label", "fear")[::-1], "row 9 has 'fear'"),
    "speaker": (lambda table: set_cell(table, "speaker", "Zoe"), "as its speaker"),
    "start": (lambda table: set_cell(table, "start", "0"), "as its start"),
    "confidence": (lambda table: set_cell(table, "confidence", "0.01"), "as its confidence"),
    "deleted row": (lambda table: table[1:], "it has 8 rows, and scb wrote 9"),
    "no rows": (lambda table: table[:0], "it has 0 rows"),
    "added row": (lambda table: table.iloc[[0, *range(9)]], "it has 10 rows"),
    "replaced row": (lambda table: table.iloc[[0, 0, *range(2, 9)]], "row"),
    "deleted label column": (lambda table: table.drop(columns="label"), "no column 'label'"),
}
NON_EDITS = {
    "sorted": lambda table: table[::-1],
    "sorted without clip_id": lambda table: table[::-1].drop(columns="clip_id"),
    "sorted with rounded clip_id": lambda table: set_cell(table, "clip_id", "1.23457E+19")[::-1],
    "added column": lambda table: table.assign(remark="loud"),
    "added column headed label": lambda table: pd.concat([table[["file"]].set_axis(["label"], axis=1), table], axis=1),
    "added column with no header": lambda table: table.assign(**{"": "loud"}),
    "added total": lambda table: pd.concat([table, pd.DataFrame({"end": ["9.5"]})]),
    "reordered columns": lambda table: table.iloc[:, ::-1],
    "two decimal places": lambda table: format_numbers(table, "{:.2f}"),
    "percent": lambda table: format_numbers(table, "{:.0%}"),
    "converted text": lambda table: table.replace(
        {"speaker": {"007": "7", "2024-01-05": "1/5/2024", "4917012345678": "4.91701E+12", "1.50": "1.5"}}
    ),
}


@pytest.mark.parametrize("name", EDITS)
def test_review_refuses_edit_and_names_it(labels, name):
    edit, expected_message = EDITS[name]
    edit(read_cells(labels)).to_csv(labels, index=False)
    with pytest.raises(ScbError, match=f"was edited: .*{expected_message}"):
        count_browsed_rows(labels)


@pytest.mark.parametrize("name", NON_EDITS)
def test_review_accepts_change_that_is_no_edit(labels, name):
    NON_EDITS[name](read_cells(labels)).to_csv(labels, index=False)
    assert count_browsed_rows(labels) == 9


def test_review_accepts_semicolons_decimal_commas_and_windows_1252(labels):
    table = read_cells(labels).replace(r"^(\d+)\.(\d+)$", r"\1,\2", regex=True)
    table.to_csv(labels, index=False, sep=";", encoding="cp1252", errors="replace", quoting=csv.QUOTE_ALL)
    assert count_browsed_rows(labels) == 9


def test_review_accepts_utf8_that_was_read_as_windows_1252(labels):
    labels.write_bytes(labels.read_bytes().decode("cp1252", "ignore").encode("utf-8-sig"))
    assert count_browsed_rows(labels) == 9


def test_run_directory_opens_unedited_labels_beside_edited_table(labels):
    read_cells(labels)[1:].to_csv(labels, index=False)
    assert count_browsed_rows(f"{labels}.run") == 9


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".tsv", ".parquet", ".jsonl"])
def test_edit_is_told_from_rewrite_in_other_formats(original, tmp_path, monkeypatch, suffix):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    table = scb_dask.label(MODEL, original / "corpus.csv", path := tmp_path / f"labels{suffix}", quiet=True).table
    write_table = {
        ".tsv": lambda rows: rows.to_csv(path, sep="\t", index=False),
        ".parquet": lambda rows: rows.to_parquet(path),
        ".jsonl": lambda rows: rows.to_json(path, orient="records", lines=True),
    }[suffix]
    write_table(table[::-1])
    assert count_browsed_rows(path) == 9
    write_table(set_cell(table, "label", "fear"))
    with pytest.raises(ScbError, match="'fear' as its label"):
        count_browsed_rows(path)


@pytest.fixture(scope="module")
def adapted_project(tmp_path_factory):
    directory = create_project(tmp_path_factory.mktemp("adapted"))
    answers = write_answers(directory / "labels.csv", directory / "answers.csv")
    scb_dask.adapt(directory / "labels.csv", answers, directory / "adapted.csv", quiet=True)
    return directory


@pytest.mark.slow
@pytest.mark.parametrize("name", ["labels.csv", "adapted.csv"])
@pytest.mark.parametrize("command", ["sample", "adapt"])
def test_sample_and_adapt_accept_rewrite_but_refuse_deleted_rows(adapted_project, tmp_path, name, command):
    project = shutil.copytree(adapted_project, tmp_path / "project")
    run_command = {
        "sample": lambda out: scb_dask.sample(project / name, out, count=5),
        "adapt": lambda out: scb_dask.adapt(project / name, project / "answers.csv", out, quiet=True),
    }[command]
    read_cells(project / name).assign(remark="x").to_csv(project / name, index=False, sep=";")
    run_command(project / "accepted.csv")
    read_cells(adapted_project / name)[4:].to_csv(project / name, index=False)
    with pytest.raises(ScbError, match="it has 20 rows, and scb wrote 24"):
        run_command(project / "refused.csv")
    assert (project / "accepted.csv").exists() and not (project / "refused.csv").exists()


@pytest.mark.slow
def test_sample_refuses_adapted_labels_whose_source_was_replaced(adapted_project, tmp_path):
    project = shutil.copytree(adapted_project, tmp_path / "project")
    scb_dask.label(MODEL, project / "recordings/voice00_anger_0.wav", project / "labels.csv", quiet=True)
    with pytest.raises(ScbError, match="replaced by a run of other segments"):
        scb_dask.sample(project / "adapted.csv", project / "more.csv")


@pytest.mark.services
@pytest.mark.parametrize("language_id", [1033, 1031], ids=["English", "German"])
def test_review_accepts_table_saved_by_libreoffice(labels, tmp_path, language_id):
    before = labels.read_bytes()
    arguments = [program("soffice"), f"-env:UserInstallation=file://{tmp_path}/profile", "--headless"]
    # Comma-separated UTF-8, with the detection of dates on; saved with semicolons, as displayed.
    arguments += [f"--infilter=CSV:44,34,76,1,,{language_id},false,true", "--convert-to"]
    arguments += ["csv:Text - txt - csv (StarCalc):59,34,76,1,,0,false,true,true", "--outdir", tmp_path / "out", labels]
    subprocess.run(arguments, check=True, capture_output=True, timeout=200)
    (tmp_path / "out/labels.csv").replace(labels)
    assert labels.read_bytes() != before and count_browsed_rows(labels) == 9
