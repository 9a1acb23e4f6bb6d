import io
import json
import os
import random
import shutil
import subprocess
import sys
import tracemalloc
import zipfile
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from distributed import Client
from helpers import REPOSITORY

import scb_dask
from scb_dask import ScbError
from scb_dask.corpus.load import load_inputs
from scb_dask.corpus.synthetic import utterance
from scb_dask.method import training
from scb_dask.model import file as model_file
from scb_dask.model.archive import Archive, as_archive
from scb_dask.settings import Reading
from scb_dask.workflows import train as train_workflow

FIXTURES = REPOSITORY / "tests/fixtures"
NAMES = ["svm", "rf", "nb", "joint"]
VERSIONS = range(1, model_file.FORMAT_VERSION + 1)
QUICK = {"features": "IS09", "n": 1, "classifier": "ridge"}


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(members, path, compression=zipfile.ZIP_STORED, comment=b""):
    with zipfile.ZipFile(path, "w", compression) as archive:
        archive.comment = comment
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def document_of(path):
    with open(path, "rb") as file:
        archive = Archive(file)
        return archive.with_arrays(archive.document())


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=True)
    return buffer.getvalue()


def is_accepted(location):
    try:
        model_file.read_model(location)
    except ScbError:
        return False
    return True


def verdicts(path):
    """All that a model says of some made-up features."""
    model = model_file.read_model(str(path))
    noise = np.random.default_rng(0).normal(size=(20, 1 + model.recipe.n, len(model.columns[0])))
    selected = [(model.novelty.mean + model.novelty.scale * noise).astype(np.float32)]
    found = [*model.judge(selected, with_evidence=True), model.trust(model.distance(selected))]
    return model.classes, [array.tolist() for array in found], scb_dask.inspect(path, quiet=True).text


def assert_one_line_with_a_remedy(error, path):
    message = str(error)
    assert "\n" not in message and len(message) < 350 + len(str(path)), message
    assert "train it anew" in message or "Upgrade" in message, message


@contextmanager
def refused(path, cause=None):
    with pytest.raises(ScbError, match=cause) as caught:
        yield
    assert_one_line_with_a_remedy(caught.value, path)


def test_a_model_labels_with_no_scikit_learn_and_no_dask(model, few):
    script = (
        "import sys; sys.modules.update(sklearn=None, dask=None, distributed=None); import scb_dask; "
        "print(scb_dask.load_model(sys.argv[1]).label(sys.argv[2]).label[0])"
    )
    arguments = [sys.executable, "-c", script, model, few.parent / "voice00_sadness_0.wav"]
    assert subprocess.run(arguments, capture_output=True, text=True, check=True).stdout == "sadness\n"
    assert b"scb_dask" not in zipfile.ZipFile(model).read("model.json")


def test_the_selection_is_kept_in_the_model(model):
    described = scb_dask.inspect(model)
    assert len(described.summary["selected_features"]["IS09"]) == 100 and "100 of IS09" in described.text


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("name", NAMES)
def test_every_model_format_still_gives_its_labels(version, name):
    expected = pd.read_csv(FIXTURES / f"model-{version}/{name}.csv")
    labeler = scb_dask.load_model(FIXTURES / f"model-{version}/{name}.scb")
    found = pd.concat(labeler.label(utterance(label, 9, 0), 16000) for label in labeler.classes)
    assert np.allclose(found[labeler.classes], expected[labeler.classes], atol=0.02)


def damaged(source, path, chance):
    """One byte range or member of the file is deleted, cut short or altered."""

    def spoil(content):
        first = chance.randrange(len(content))
        past = min(first + chance.choice([1, 1, 4, 200]), len(content))
        middle = chance.choice([b"", bytes(past - first), chance.randbytes(past - first)])
        return content[:first] if chance.random() < 0.2 else content[:first] + middle + content[past:]

    content, members = source.read_bytes(), members_of(source)
    name, way = chance.choice(list(members)), chance.randrange(5)
    if way == 0:
        path.write_bytes(spoil(content))
    elif way == 1:  # The zip's directory is small, and would seldom be hit.
        directory = content.index(b"PK\x01\x02")
        path.write_bytes(content[:directory] + spoil(content[directory:]))
    else:
        if way == 2:
            del members[name]
        elif way == 3 or source.parent.name == "model-1":
            # With no checksum of its own, format 1 cannot tell plausible new values that a new zip vouches for.
            members[name] = members[name][: chance.randrange(len(members[name]))]
        else:
            members[name] = spoil(members[name])
        zipped(members, path, comment=zipfile.ZipFile(source).comment)
    return path


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("name", NAMES)
def test_a_damaged_model_gives_the_undisturbed_labels_or_one_line(version, name, tmp_path):
    source, chance = FIXTURES / f"model-{version}/{name}.scb", random.Random(f"{version}{name}")
    undisturbed = verdicts(source)
    assert is_accepted(str(source))
    for _ in range(40):
        path = damaged(source, tmp_path / "model.scb", chance)
        try:
            assert verdicts(path) == undisturbed
        except ScbError as error:
            assert_one_line_with_a_remedy(error, path)
        if version > 1:
            assert is_accepted(str(path)) == (path.read_bytes() == source.read_bytes())


def places(value):
    """(container, key) of everything in a document."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(min(len(value), 2)):
            yield value, key
            yield from places(value[key])


def misfits(array):
    yield array[None]
    yield array.astype("U3")
    yield array.astype(np.int64 if array.dtype.kind == "f" else np.float64)
    if array.dtype.kind == "f":
        yield np.full_like(array, np.nan)
        yield np.full_like(array, np.inf)


@pytest.mark.parametrize("name", NAMES)
def test_every_ill_fitting_array_is_refused_where_no_checksum_helps(name, tmp_path):
    document, path = document_of(FIXTURES / f"model-1/{name}.scb"), tmp_path / "model.scb"
    chance = random.Random(name)
    arrays = [(holder, key) for holder, key in places(document) if isinstance(holder[key], np.ndarray)]
    assert len(arrays) > 15
    for holder, key in arrays:
        sound, wrong = holder[key], [chance.choice(list(misfits(holder[key])))]
        # Nothing else gives the number of digests, nor that of reference rows where no learner reads them.
        if sound.ndim and key not in ("digests", "reference"):
            wrong.append(sound[:-1])
        if sound.dtype.kind == "i" and key != "digests":
            wrong.append(sound + chance.choice([-1000, 1000]))
        for holder[key] in wrong:
            path.write_bytes(as_archive(document))
            with refused(path):
                model_file.read_model(str(path))
        holder[key] = sound


def test_a_json_value_of_another_type_is_refused_or_changes_nothing(tmp_path):
    source, path = FIXTURES / "model-1/svm.scb", tmp_path / "model.scb"
    document, undisturbed, chance = document_of(source), verdicts(source)[:2], random.Random(0)
    for holder, key in list(places(document)):
        sound = holder[key]
        holder[key] = chance.choice(
            [value for value in (None, "a\nb", [], {}, [[1]]) if type(value) is not type(sound)]
        )
        path.write_bytes(as_archive(document))
        try:
            assert verdicts(path)[:2] == undisturbed
        except ScbError as error:
            assert_one_line_with_a_remedy(error, path)
        holder[key] = sound


def test_wrong_value_type_is_reported_with_its_key_path(tmp_path):
    document, path = document_of(FIXTURES / "model-2/svm.scb"), tmp_path / "model.scb"
    document["plain"]["recipe"]["n"] = "2"
    path.write_bytes(as_archive(document))
    with refused(path, "'plain.recipe.n': Input should be a valid integer"):
        model_file.read_model(str(path))


def test_saving_keeps_integer_values_of_number_keys(tmp_path):
    document, path = document_of(FIXTURES / "model-2/svm.scb"), tmp_path / "model.scb"
    document["plain"]["recipe"]["c"] = 10
    path.write_bytes(as_archive(document))
    model_file.save_model(model_file.read_model(str(path)), str(path), "train")
    assert type(document_of(path)["plain"]["recipe"]["c"]) is int


def test_a_tree_with_a_cycle_is_refused(tmp_path):
    document, path = document_of(FIXTURES / "model-1/rf.scb"), tmp_path / "model.scb"
    document["plain"]["classifier"]["arrays"]["children"][0, 1] = 0
    path.write_bytes(as_archive(document))
    with refused(path, "trees"):
        model_file.read_model(str(path))


def test_plausible_changes_pickles_and_newer_formats_are_refused(model, tmp_path):
    path, members = tmp_path / "model.scb", members_of(model)
    changes = {
        "has changed": {"model.json": members["model.json"].replace(b'"anger"', b'"angst"')},
        "newer scb-dask": {"model.json": json.dumps({"format_version": model_file.FORMAT_VERSION + 1})},
        "recursion|overflow": {"model.json": "[" * 10**6},
    }
    for cause, change in changes.items():
        with refused(path, cause):
            model_file.read_model(str(zipped(members | change, path, comment=zipfile.ZipFile(model).comment)))
    pickled = members_of(FIXTURES / "model-1/svm.scb") | {"arrays/0.npy": npy(np.array([{}], object))}
    with refused(path, "does not hold numbers"):
        model_file.read_model(str(zipped(pickled, path)))


def test_a_model_that_expands_hugely_is_refused_before_it_takes_memory(tmp_path):
    members, header = members_of(FIXTURES / "model-1/svm.scb"), io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": (10**8,)})
    changes = [
        {"arrays/0.npy": npy(np.zeros(10**7))},
        {"arrays/0.npy": header.getvalue()},
        {"model.json": members["model.json"] + b" " * 20_000_000},
    ]
    for change in changes:
        path = zipped(members | change, tmp_path / "model.scb", zipfile.ZIP_DEFLATED)
        tracemalloc.start()
        with refused(path, "the limit"):
            model_file.read_model(str(path))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 5_000_000


def test_a_named_pipe_is_no_model(tmp_path):
    os.mkfifo(pipe := tmp_path / "model.scb")
    with pytest.raises(ScbError, match="no model file"):
        model_file.read_model(str(pipe))


def test_a_model_knows_whom_it_has_heard_and_names_nobody(model, corpus):
    persons = load_inputs([str(corpus)], Reading()).table["person"].unique().tolist()
    heard = model_file.read_model(str(model)).has_heard([*persons, "", "a stranger"])
    assert heard.tolist() == [True] * 8 + [False] * 2
    assert not any(person.encode() in model.read_bytes() for person in persons)
    assert not model_file.read_model(str(FIXTURES / "model-1/svm.scb")).has_heard(persons).any()


def test_train_replaces_its_own_model_with_the_same_bytes(corpus, store, on, tmp_path):
    shutil.copy(FIXTURES / "model-1/svm.scb", path := tmp_path / "model.scb")
    scb_dask.train(corpus, path, store=store, top="all", **QUICK, **on)
    first = path.read_bytes()
    # With 384 features, this is the same model.
    scb_dask.train(corpus, path, store=store, top=700, **QUICK, **on)
    assert path.read_bytes() == first and document_of(path)["command"] == "train"


def test_train_replaces_nothing_else_unless_asked(corpus, store, model, on, tmp_path):
    (tmp_path / "notes.scb").write_text("mine")
    zipped(members_of(model) | {"notes.txt": "mine"}, tmp_path / "edited.scb")
    model_file.save_model(model_file.read_model(str(model)), str(tmp_path / "searched.scb"), "search")
    shutil.copy(FIXTURES / "model-1/svm.scb", tmp_path / "listed.scb")
    (tmp_path / ".scb-output.json").write_text(json.dumps({"files": ["listed.scb"]}))
    for name in "notes", "edited", "searched", "listed":
        path = tmp_path / f"{name}.scb"
        before = path.read_bytes()
        with pytest.raises(ScbError, match="--overwrite"):
            scb_dask.train(corpus, path, **QUICK, **on)
        assert path.read_bytes() == before and not path.with_suffix(".store.zarr").exists()
    scb_dask.train(corpus, tmp_path / "notes.scb", store=store, overwrite=True, **QUICK, **on)
    assert is_accepted(str(tmp_path / "notes.scb"))


def test_train_never_replaces_an_input(few, on, tmp_path):
    (tmp_path / "link").symlink_to(few.parent)
    for path in few, tmp_path / "link/voice00_sadness_0.wav":
        before = path.read_bytes()
        with pytest.raises(ScbError, match="is an input"):
            scb_dask.train(few, path, overwrite=True, **QUICK, **on)
        assert path.read_bytes() == before


def test_train_spares_a_file_that_appears_while_it_works(corpus, store, on, tmp_path, monkeypatch):
    path, refit = tmp_path / "model.scb", train_workflow.refit

    def refit_while_a_file_appears(*arguments):
        path.write_text("mine")
        return refit(*arguments)

    monkeypatch.setattr(train_workflow, "refit", refit_while_a_file_appears)
    with pytest.raises(ScbError, match="--overwrite"):
        scb_dask.train(corpus, path, store=store, **QUICK, **on)
    assert path.read_text() == "mine"


@pytest.mark.parametrize("parts", [["train"] * 4 + ["dev"] * 2, ["train"] * 6], ids=["with dev", "without dev"])
def test_nothing_of_a_test_part_reaches_the_model(parts, corpus, store, on, tmp_path):
    table = pd.read_csv(corpus)
    table["split"] = table["speaker"].map(dict(zip(table["speaker"].unique(), [*parts, "test", "test"], strict=True)))
    is_test = table["split"] == "test"
    # Other test labels, and fewer test clips.
    other = table.assign(label=table["label"].mask(is_test, np.roll(table["label"], 5))).drop(table.index[is_test][::3])
    files = []
    for clips in table, other:
        clips.to_csv(listed := tmp_path / "clips.csv", index=False)
        scb_dask.train(listed, path := tmp_path / "model.scb", store=store, audio_root=corpus.parent, **QUICK, **on)
        files.append(bytes(as_archive(document_of(path) | {"about": None})))
    assert files[0] == files[1]
    model = model_file.read_model(str(path))
    assert len(model.digests) == len(model.plain.fitted.space.reference) == (table["split"] == "train").sum()
    assert len(model.persons) == parts.count("train") and model.shares.tolist() == [0.25] * 4


def test_a_large_corpus_model_is_read_back_with_its_rounding(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "KERNEL_LIMIT", 10)
    monkeypatch.setattr(training, "LANDMARKS", 30)
    with Client(processes=False, protocol="tcp", host="127.0.0.1", dashboard_address="127.0.0.1:0") as client:
        scb_dask.train(corpus, tmp_path / "model.scb", client=client, quiet=True, **QUICK)
    assert model_file.read_model(str(tmp_path / "model.scb")).plain.fitted.space.step == 2**-6
    document = document_of(tmp_path / "model.scb")
    document["plain"]["space"]["step"] = -1.0
    (tmp_path / "changed.scb").write_bytes(as_archive(document))
    with pytest.raises(ScbError, match="'step' is out of range"):
        model_file.read_model(str(tmp_path / "changed.scb"))
