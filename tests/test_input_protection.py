"""No command replaces a file that it reads or that its input run depends on, even with --overwrite."""

import os
import shutil

import pandas as pd
import pytest
from helpers import ONE_CANDIDATE
from run_helpers import MODEL, create_project, read_files, write_answers

import scb_dask
from scb_dask import ScbError
from scb_dask.corpus.synthetic import write_corpus
from scb_dask.outputs import OutputFolder

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """labels.csv -> adapted.csv, whose model gave next.csv -> next-adapted.csv."""
    directory = create_project(tmp_path_factory.mktemp("project"))
    answers = write_answers(directory / "labels.csv", directory / "answers.csv")
    scb_dask.adapt(directory / "labels.csv", answers, directory / "adapted.csv", quiet=True)
    model, corpus = directory / "adapted.csv.run/model.scb", directory / "recordings/corpus.csv"
    scb_dask.label(model, corpus, directory / "next.csv", quiet=True)
    answers = write_answers(directory / "next.csv", directory / "next-answers.csv")
    scb_dask.adapt(directory / "next.csv", answers, directory / "next-adapted.csv", quiet=True)
    (directory / "link").symlink_to(directory)
    return directory


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize(
    ("labels", "out"),
    [
        ("next.csv", "adapted.csv"),
        ("next.csv", "link/adapted.csv"),
        ("next.csv.run", "adapted.csv"),
        ("next-adapted.csv", "adapted.csv"),
        ("next-adapted.csv.run", "next-adapted.csv"),
        ("next.csv", "recordings/corpus.csv"),
        ("next.csv", "next-answers.csv"),
    ],
)
def test_adapt_refuses_output_that_its_run_depends_on(project, labels, out, overwrite):
    before = read_files(project)
    with pytest.raises(ScbError, match="is an input"):
        scb_dask.adapt(project / labels, project / "next-answers.csv", project / out, overwrite=overwrite, quiet=True)
    assert read_files(project).items() >= before.items()


@pytest.mark.parametrize("out", ["labels.csv", "answers.csv.log.jsonl"])
def test_adapt_refuses_output_that_its_answers_depend_on(project, out):
    before = read_files(project)
    with pytest.raises(ScbError, match="is an input"):
        scb_dask.adapt(project / "next.csv", project / "answers.csv", project / out, overwrite=True, quiet=True)
    assert read_files(project).items() >= before.items()


def test_adapt_protects_model_after_project_was_copied(project, tmp_path):
    copy = shutil.copytree(project, tmp_path / "copy", symlinks=True)
    with pytest.raises(ScbError, match=r"copy/adapted\.csv\.run/model\.scb is an input"):
        scb_dask.adapt(copy / "next.csv", copy / "next-answers.csv", copy / "adapted.csv", overwrite=True, quiet=True)


def test_adapt_replaces_its_own_earlier_output(project, tmp_path):
    copy = shutil.copytree(project, tmp_path / "copy", symlinks=True)
    outcome = scb_dask.adapt(copy / "next.csv", copy / "next-answers.csv", copy / "next-adapted.csv", quiet=True)
    assert outcome.summary["answers"] == 20


@pytest.fixture
def demo_directory(tmp_path):
    """An output directory whose marker lists recordings, as that of `scb demo` does."""
    output = OutputFolder(str(tmp_path / "demo"), "demo", False, [])
    with output.claim(), output.publishing() as scratch:
        write_corpus(scratch / "corpus", range(2), 1).unlink()
    return tmp_path / "demo"


@pytest.mark.parametrize("source", ["directory", "table"])
def test_score_refuses_to_delete_its_recordings(demo_directory, tmp_path, source):
    paths = sorted((demo_directory / "corpus").iterdir())
    pd.DataFrame({"file": paths}).to_csv(tmp_path / "corpus.csv", index=False)
    corpus = demo_directory / "corpus" if source == "directory" else tmp_path / "corpus.csv"
    with pytest.raises(ScbError, match=r"\.wav is an input"):
        scb_dask.score(MODEL, corpus, demo_directory, pattern="{speaker}_{label}_*.wav", overwrite=True, quiet=True)
    assert all(path.exists() for path in paths)


@pytest.mark.parametrize("option", ["noise_folder", "room_folder"])
def test_train_refuses_to_replace_augmentation_audio(few, demo_directory, option):
    recording = next((demo_directory / "corpus").iterdir())
    with pytest.raises(ScbError, match="is an input"):
        scb_dask.train(few, recording, overwrite=True, quiet=True, **ONE_CANDIDATE, **{option: recording.parent})


def test_train_refuses_to_replace_encoder_weights(few, tmp_path):
    (tmp_path / "config.json").write_text("{}")
    (weights := tmp_path / "model.safetensors").write_text("weights")
    with pytest.raises(ScbError, match="is an input"):
        scb_dask.train(few, weights, features=f"IS09+{tmp_path}@2", overwrite=True, quiet=True)


def test_label_recognises_input_by_inode(few, tmp_path):
    # A hard link stands in for another letter case, or a bind mount.
    os.link(few, tmp_path / "labels.csv")
    with pytest.raises(ScbError, match="is an input"):
        scb_dask.label(MODEL, few, tmp_path / "labels.csv", overwrite=True, quiet=True)
