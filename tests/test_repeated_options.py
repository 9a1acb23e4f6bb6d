"""No occurrence of a repeated option is dropped."""

import pytest

from scb_dask import ScbError
from scb_dask.cli.parser import parse
from scb_dask.settings import COMMANDS


def parse_settings(arguments):
    command, options = parse(arguments.split())
    return COMMANDS[command].parse(options)


@pytest.mark.parametrize(
    ("flags", "name", "expected"),
    [
        ("--n 1,3 --n=5", "n", [1, 3, 5]),
        ("--features IS09 --quiet --features IS10", "features", ["IS09", "IS10"]),
        ("--merge-labels a=b --merge-labels c=d", "merge_labels", {"a": "b", "c": "d"}),
        ("--test a,b c --test d", "test", ["a,b", "c", "d"]),
        ("--seed 3 --seed 3", "seed", 3),
        ("--nested --nested", "nested", True),
    ],
)
def test_repeated_option_adds_up(flags, name, expected):
    assert getattr(parse_settings(f"search corpus --out run {flags}"), name) == expected


@pytest.mark.parametrize("command", COMMANDS)
def test_every_repeated_option_is_kept_or_refused(command):
    settings_class = COMMANDS[command]
    for name, field in settings_class.model_fields.items():
        if name in settings_class.positional or field.annotation is bool:
            continue
        flag = settings_class.flag(name)
        try:
            _, options = parse([command, *settings_class.positional, flag, "first", flag, "second"])
        except ScbError as error:
            assert f"{flag} takes one value" in str(error)
        else:
            assert options[name] in ("first,second", ["first", "second"])


def test_repeated_option_after_a_job_file_is_refused(tmp_path):
    (job := tmp_path / "job.toml").write_text('command = "label"\n')
    with pytest.raises(ScbError, match="--out takes one value"):
        parse(["run", str(job), "--out", "a.csv", "--out", "b.csv"])


def test_job_file_key_in_both_spellings_is_refused(tmp_path):
    (job := tmp_path / "job.toml").write_text('command = "label"\nmin-confidence = 0.5\nmin_confidence = 0.6\n')
    with pytest.raises(ScbError, match="sets 'min_confidence' twice"):
        parse(["run", str(job)])


@pytest.mark.parametrize("flags", ["--merge-labels a=b --merge-labels a=c", "--cluster slurm,a=1,a=2"])
def test_key_with_two_values_is_refused(flags):
    with pytest.raises(ScbError, match="'a' is given twice"):
        parse_settings(f"search corpus --out run {flags}")
