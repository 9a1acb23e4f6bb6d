import doctest
import inspect
import logging
import os
import runpy
import shutil
import subprocess
import sys
import threading
import typing
from contextlib import contextmanager
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from importlib.metadata import version

import pandas as pd
import pytest
from helpers import REPOSITORY, recording

import scb_dask
from scb_dask import ScbError
from scb_dask.api import WORKFLOWS, keywords
from scb_dask.corpus.synthetic import write_corpus, write_wav
from scb_dask.settings import Computing

each_function = pytest.mark.parametrize("name", WORKFLOWS)


@each_function
def test_keywords_and_defaults_are_those_of_the_settings(name):
    function, fields = getattr(scb_dask, name), WORKFLOWS[name].model_fields
    parameters = dict(inspect.signature(function).parameters)
    assert (parameters.pop("client", None) is not None) == issubclass(WORKFLOWS[name], Computing)
    changes = [f"remove `{keyword}`" for keyword in parameters if keyword not in fields]
    for keyword, field in fields.items():
        default = inspect.Parameter.empty if field.is_required() else field.default
        line = f"{keyword}: {inspect.formatannotation(field.annotation)}"
        if not field.is_required():
            line += f" = {default!r}"
        if keyword not in parameters:
            changes.append(f"add `{line},`")
        elif repr(parameters[keyword].default) != repr(default):
            changes.append(f"give `{keyword}` the default {default!r}")
    assert not changes, f"In {function.__module__}.{name}: {'; '.join(changes)}. Then run: python docs/make_api.py"
    assert typing.get_type_hints(function).keys() >= parameters.keys()
    for keyword, field in fields.items():
        assert f"{keyword}: {field.description}" in " ".join(function.__doc__.split())


def test_a_keyword_at_its_default_is_not_given(monkeypatch):
    monkeypatch.setattr(keywords, "execute", lambda command, given, client: given)
    assert scb_dask.search("c", "o", seed=0, nested=True) == {"corpus": "c", "out": "o", "nested": True}
    table = pd.DataFrame({"file": ["a.wav"], "fold": [1]})
    assert scb_dask.train(table, "m.scb", folds=table).keys() == {"corpus", "out", "folds"}


def test_a_misspelt_keyword_gets_a_suggestion():
    with pytest.raises(ScbError, match=r"Unknown setting 'classifer'\. Did you mean 'classifier'\?"):
        scb_dask.search("corpus", "out", classifer="svm")


@pytest.mark.slow
def test_mypy_checks_the_keywords(tmp_path):
    pytest.importorskip("mypy")
    calls = [
        'scb_dask.search("corpus", "out", n=[1, 3], top="all", group_by="clip", merge_labels={"a": "b"})',
        'scb_dask.search("corpus", "out", classifer="svm")',
        'scb_dask.label("model", "audio", "labels.csv", min_confidence="high")',
        'scb_dask.load_features("corpus", "store", n=[1, 3])',
        'scb_dask.serach("corpus", "out")',
    ]
    script = tmp_path / "script.py"
    script.write_text("\n".join(["import scb_dask", *calls]))
    mypy = [sys.executable, "-m", "mypy", "--follow-imports=silent", script]
    output = subprocess.run(mypy, cwd=REPOSITORY, capture_output=True, text=True, check=False).stdout
    errors = [(line.split(":")[1], line.split()[-1]) for line in output.splitlines() if ": error:" in line]
    assert errors == [("3", "[call-arg]"), ("4", "[arg-type]"), ("5", "[arg-type]"), ("6", "[attr-defined]")], output


def test_the_version():
    assert scb_dask.__version__ == version("scb-dask")


def test_load_features_has_the_estimators_defaults():
    parameters = inspect.signature(scb_dask.load_features).parameters
    assert parameters["n"].default == scb_dask.SCBClassifier().n
    with pytest.raises(ScbError, match="--n: Input should be a valid integer"):
        scb_dask.load_features("corpus", "store", n=[1, 3])


def test_a_data_frame_serves_as_a_table(few, on, tmp_path):
    options = {"store": tmp_path / "store", "features": "IS09", "n": 1} | on
    from_frame = scb_dask.load_features(pd.read_csv(few), audio_root=few.parent, **options)
    from_file = scb_dask.load_features(few, **options)
    assert from_frame.X.shape == (8, 384) and (from_frame.X == from_file.X).all()
    assert list(from_frame.y) == list(from_file.y)


def test_the_library_adds_a_handler_only_while_it_is_verbose(few, on, tmp_path, capsys, caplog):
    logger = logging.getLogger("scb_dask")
    options = {"features": "IS09", "n": 1, "cluster": "slurm,job_script_prologue=export KEY=hunter2"} | on
    scb_dask.extract(few, tmp_path / "first", verbose=True, **options)
    log = capsys.readouterr().err
    assert all(part in log for part in ("features=IS09", "job_script_prologue", "Running on", "8 clips", "finished"))
    assert "hunter2" not in log and not logger.handlers and logger.level == logging.NOTSET
    caplog.clear()
    with caplog.at_level(logging.INFO, "scb_dask"):
        scb_dask.extract(few, tmp_path / "first", **options)
    assert "Running extract" in caplog.text and capsys.readouterr().err == ""


def test_the_reference_is_current():
    script = runpy.run_path(str(REPOSITORY / "docs/make_api.py"))
    assert script["PAGE"].read_text("utf-8") == script["reference"](), "Run: python docs/make_api.py"


@pytest.mark.parametrize("name", [*WORKFLOWS, "run"])
def test_a_docstring_has_every_section(name):
    assert all(
        f"{section}:" in getattr(scb_dask, name).__doc__ for section in ("Args", "Returns", "Raises", "Examples")
    )


def examples(name):
    member = getattr(scb_dask, name)
    found = doctest.DocTestFinder().find(member, name, globs={"scb_dask": scb_dask})
    return [example for example in found if example.examples]


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in scb_dask.__all__ if examples(name)])
def test_the_docstrings_examples_run(name, client, model, tmp_path, monkeypatch):
    from scb_dask.cluster import connect
    from scb_dask.corpus.public import RELEASES, content_token

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(connect, "connect", lambda settings, resources: (client, connect.no_upkeep))
    write_corpus(tmp_path / "corpus", range(8), 3).rename(tmp_path / "corpus/labels.csv")
    write_corpus(tmp_path / "other", range(8, 11), 1).rename(tmp_path / "other/labels.csv")
    write_wav(tmp_path / "recordings/interview.wav", recording(10)[0])
    shutil.copytree(REPOSITORY / "jobs", tmp_path / "jobs")
    shutil.copy(model, tmp_path / "model.scb")
    with serving(shutil.make_archive("mirror", "zip", "other")) as url:
        mirror = RELEASES["emodb"]._replace(url=url, content=content_token((tmp_path / "other").glob("*.wav")))
        monkeypatch.setitem(RELEASES, "emodb", mirror)
        for example in examples(name):
            assert doctest.DocTestRunner().run(example).failed == 0


@contextmanager
def serving(path):
    handler = partial(SimpleHTTPRequestHandler, directory=os.path.dirname(path))
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/{os.path.basename(path)}"
        finally:
            server.shutdown()
