import re
import subprocess
import sys

import pytest
from helpers import REPOSITORY, scb

from scb_dask.cli import main
from scb_dask.cli.parser import parse
from scb_dask.evaluation.baselines import BASELINES
from scb_dask.features.smile_sets import OPENSMILE_SETS
from scb_dask.learners.regressors import STRENGTH_MODELS
from scb_dask.method.kinds import CLASSIFIERS
from scb_dask.method.oracles import ORACLES
from scb_dask.method.selection import SELECTORS
from scb_dask.settings import COMMANDS


@pytest.mark.slow
def test_the_demo(tmp_path):
    result = scb("demo", cwd=tmp_path)
    assert result.returncode == 0 and "synthetic" in result.stdout and "Warning" not in result.stderr
    assert (tmp_path / "scb-demo/run/report.html").exists() and (tmp_path / "scb-demo/labels.csv").exists()
    assert "Adapted to 30 answers" in result.stdout and (tmp_path / "scb-demo/adapted.csv.run/model.scb").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("serach", "Did you mean 'search'?"),
        ("search CORPUS", "--out is missing"),
        ("search nowhere --out o", "nowhere does not exist"),
        ("search CORPUS --out o --overlap 1", "--overlap: Input should be less than 1"),
        ("search CORPUS --out o --n 0", "--n: Input should be greater than or equal to 1"),
        ("search CORPUS --out o --folds 1", "There cannot be 1 folds"),
        ("search CORPUS --out o --folds nowhere.csv", "nowhere.csv does not exist"),
        ("search CORPUS --out o --classifer svm", "Did you mean '--classifier'?"),
        ("search CORPUS --out o --oracle maximum", "Unknown oracle 'maximum'"),
        ("search CORPUS --out o --keep-labels anger", "Training needs two labels"),
        ("search CORPUS --out s3://key:hunter2@bucket/x", "Give credentials through the environment"),
        ("train CORPUS --out m.scb --n 3,5", "train takes one value for --n"),
        ("label CORPUS CORPUS --out l.csv", "is not a model file"),
        ("run nowhere.toml", "Cannot read the job file"),
    ],
)
def test_a_mistake_gets_one_message(arguments, message, corpus, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main([str(corpus) if word == "CORPUS" else word for word in arguments.split()]) == 1
    errors = capsys.readouterr().err
    assert message in errors and errors.count("\n") == 1 and "hunter2" not in errors


def test_help_names_every_choice(capsys):
    for name in COMMANDS:
        with pytest.raises(SystemExit):
            main([name, "--help"])
    text = capsys.readouterr().out
    for table in BASELINES, OPENSMILE_SETS, STRENGTH_MODELS, CLASSIFIERS, ORACLES, SELECTORS:
        assert all(name in text for name in table)


def test_help_loads_no_heavy_library():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "scb_dask", "--help"], capture_output=True, text=True
    )
    assert "search" in result.stdout and not any(name in result.stderr for name in ("numpy", "pandas", "fsspec"))
    assert "scb_dask.api.keywords" not in result.stderr


def test_a_job_file_takes_arguments_and_overrides(tmp_path, capsys):
    (job := tmp_path / "job.toml").write_text(
        'command = "label"\nmodel = "m.scb"\nmin-confidence = 0.5\nout = "a.csv"\n'
    )
    command, options = parse(["run", str(job), "one", "two", "--out", "b.csv"])
    assert command == "label"
    assert options == {
        "model": str(tmp_path / "m.scb"),
        "inputs": ["one", "two"],
        "min_confidence": 0.5,
        "out": "b.csv",
    }
    job.write_text('command = "search"\noverlaps = [0.2]\n')
    assert main(["run", str(job)]) == 1 and "Did you mean 'overlap'?" in capsys.readouterr().err


@pytest.mark.parametrize("job", sorted(REPOSITORY.glob("jobs/*.toml")), ids=lambda path: path.name)
def test_the_example_jobs_are_valid(job):
    command, options = parse(["run", str(job), "first", "second", "--out", "out.csv"])
    assert "second" in str(COMMANDS[command].parse(options))


def test_help_puts_each_flag_under_its_heading(capsys):
    def headings(command):
        with pytest.raises(SystemExit):
            main([command, "--help"])
        sections = re.findall(r"^(\w.*):\n((?: .*\n)+)", capsys.readouterr().out, re.MULTILINE)
        return {flag: title for title, text in sections for flag in re.findall(r"^  (--[\w-]+)", text, re.MULTILINE)}

    search, label = headings("search"), headings("label")
    assert search["--precision"] == "What to try" and search["--device"] == "Where the work runs"
    assert search["--track"] == search["--keep-labels"] == "How to read the corpus"
    assert label["--track"] == "How to read the inputs"
    assert label["--keep-labels"] == label["--overwrite"] == label["--verbose"] == "options"


def test_verbose_logs_the_settings_and_the_traceback(tmp_path):
    errors = scb("download", "emdb", "--verbose", cwd=tmp_path).stderr
    assert "Running download with" in errors and "name=emdb" in errors and "Traceback" in errors
    assert errors.splitlines()[-1] == "scb: Unknown corpus 'emdb'. Did you mean 'emodb'?"
