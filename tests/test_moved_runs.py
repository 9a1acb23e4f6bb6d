"""A run works after it was moved with its recordings and model, and a run of format 1 still opens."""

import json
import shutil
import uuid
from urllib.error import HTTPError

import fsspec
import pandas as pd
import pytest
from helpers import REPOSITORY
from run_helpers import MODEL, create_project, fetch_first_audio, get_json, write_answers

import scb_dask
from scb_dask.corpus.synthetic import utterance, write_corpus, write_wav

FORMAT_1 = REPOSITORY / "tests/fixtures/run-1"


@pytest.fixture(autouse=True)
def state_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture
def project(tmp_path):
    return create_project(tmp_path / "before", take_count=1)


def replace_recordings(directory):
    """Write other audio under the names that `create_project` uses."""
    for path in write_corpus(directory / "recordings", range(2), 1).parent.glob("*.wav"):
        write_wav(path, utterance("sadness", 7, 7, seconds=2))


def move_labels(source, target):
    target.mkdir(exist_ok=True)
    for name in "labels.csv", "labels.csv.run":
        (source / name).move_into(target)
    return target / "labels.csv"


def convert_to_format_1(run_directory):
    facts = json.loads((run_directory / "run.json").read_text())
    facts = {key: value for key, value in facts.items() if key not in ("location", "recording_hashes")}
    (run_directory / "run.json").write_text(json.dumps(facts | {"format_version": 1}))


def test_playback_follows_moved_project(project, tmp_path):
    expected = fetch_first_audio(project / "labels.csv")
    assert fetch_first_audio(project.move(tmp_path / "after") / "labels.csv") == expected


@pytest.mark.slow
def test_playback_follows_move_to_path_that_is_not_utf8(project, tmp_path):
    expected = fetch_first_audio(project / "labels.csv")
    assert fetch_first_audio(project.move(tmp_path / "caf\udce9") / "labels.csv") == expected


@pytest.mark.slow
def test_playback_follows_upload_to_object_store(project):
    expected, url = fetch_first_audio(project / "labels.csv"), f"memory://{uuid.uuid4().hex}/project"
    fsspec.filesystem("memory").put(f"{project}/", url, recursive=True)
    shutil.rmtree(project)
    assert fetch_first_audio(f"{url}/labels.csv") == expected


@pytest.mark.slow
def test_playback_ignores_other_recordings_at_original_path(project, tmp_path):
    expected, moved = fetch_first_audio(project / "labels.csv"), project.move(tmp_path / "after")
    replace_recordings(project)
    assert fetch_first_audio(moved / "labels.csv") == expected


@pytest.mark.slow
def test_labels_moved_alone_never_play_other_recordings_of_same_names(project, tmp_path):
    expected, labels = fetch_first_audio(project / "labels.csv"), move_labels(project, tmp_path / "other")
    replace_recordings(labels.parent)
    assert fetch_first_audio(labels) == expected
    shutil.rmtree(project)
    with pytest.raises(HTTPError) as caught:
        fetch_first_audio(labels)
    with caught.value as response:
        assert b"missing" in response.read()


@pytest.mark.slow
def test_playback_finds_moved_and_unmoved_inputs_of_one_run(tmp_path):
    tables = [write_corpus(tmp_path / name, range(1), 1) for name in ("before/near", "far")]
    scb_dask.label(MODEL, tables, tmp_path / "before/results/labels.csv", quiet=True)
    (tmp_path / "deeper").mkdir()
    moved = (tmp_path / "before").move(tmp_path / "deeper/after")
    with scb_dask.review(moved / "results/labels.csv", no_browser=True) as page:
        directories = page.table["uri"].str.rpartition("/")[0]
    assert directories.tolist() == [str(moved / "near")] * 4 + [str(tmp_path / "far")] * 4


@pytest.mark.slow
@pytest.mark.parametrize("format_version", [1, 2])
def test_sample_and_adapt_work_across_two_moves(tmp_path, format_version):
    project = create_project(tmp_path / "first")
    expected = fetch_first_audio(project / "labels.csv")
    if format_version == 1:
        convert_to_format_1(project / "labels.csv.run")
    project = project.move(tmp_path / "second")
    write_answers(project / "labels.csv", project / "answers.csv")
    scb_dask.adapt(project / "labels.csv", project / "answers.csv", project / "adapted.csv", quiet=True)
    project = project.move(tmp_path / "third")
    assert scb_dask.sample(project / "adapted.csv", project / "answers.csv", count=2).summary["answered"] == 20
    outcome = scb_dask.adapt(project / "adapted.csv", project / "answers.csv", project / "again.csv", quiet=True)
    assert outcome.summary["sampled"] == 20
    assert {fetch_first_audio(project / name) for name in ("labels.csv", "adapted.csv", "again.csv")} == {expected}


@pytest.fixture
def format_1_project(tmp_path):
    """The fixture that tests/fixtures/make_run.py wrote, on disk, with its recordings and model beside it."""
    directory = shutil.copytree(FORMAT_1, tmp_path / "study")
    write_corpus(directory / "recordings", range(2), 3)
    shutil.copyfile(MODEL, directory / "model.scb")
    memory = fsspec.filesystem("memory")
    memory.put(f"{directory}/", "memory://study", recursive=True)
    yield directory
    memory.rm("memory://study", recursive=True)


@pytest.mark.parametrize("name", ["labels.csv", "adapted.csv"])
def test_format_1_run_is_browsed_whole(format_1_project, name):
    expected = pd.read_csv(FORMAT_1 / name)
    with scb_dask.review(format_1_project / name, no_browser=True) as page:
        assert get_json(page, "run")["segments"] == 24
        assert page.table["label"].tolist() == expected["label"].tolist()
    assert fetch_first_audio(format_1_project / name).startswith(b"RIFF")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["labels.csv", "adapted.csv"])
def test_format_1_run_is_sampled_and_adapted(format_1_project, name):
    labels, answers = format_1_project / name, format_1_project / "answers.csv"
    assert scb_dask.sample(labels, answers, count=2).summary["rows"] == 22
    outcome = scb_dask.adapt(labels, answers, format_1_project / "again.csv", quiet=True)
    assert outcome.summary["sampled"] == 20 and len(outcome.table) == 24


@pytest.mark.slow
def test_format_1_run_does_not_take_namesake_for_deleted_recording(project):
    convert_to_format_1(project / "labels.csv.run")
    for path in sorted((project / "recordings").glob("*.wav"))[:2]:
        path.move_into(project)
    with scb_dask.review(project / "labels.csv", no_browser=True) as page:
        assert page.table["uri"].str.startswith(f"{project}/recordings/").all()
