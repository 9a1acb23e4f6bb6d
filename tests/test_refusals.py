"""Limits, and the form of every error."""

import errno
import fcntl
import os
import pickle
import resource
import signal
import subprocess
import sys
from importlib.util import find_spec

import pytest
from helpers import free_port, scb, started

import scb_dask
from scb_dask import ScbError, files, locking
from scb_dask.cli import main
from scb_dask.errors import LONGEST_MESSAGE, Reason, UnusableAudio

LIMITS = [
    ("--n 10000", "--n: 10000 is past the limit of 500"),
    ("--top 99999999999", "past the limit of 1,000,000"),
    ("--c 1e300", "past the limit of 1,000,000"),
    ("--gamma 1e-300", "under the limit of 0.000001"),
    ("--c nan", "finite number"),
    ("--repeats 100000", "past the limit of 100."),
    ("--folds 99999999", "past the limit of 10,000 folds"),
    ("--seed 99999999999", "past the limit of 2,147,483,647"),
    ("--worker-timeout 1e300", "past the limit of 31,536,000"),
    ("--workers 9000", "past this machine's limit of"),
    ("--workers 99999 --cluster slurm", "past the limit of 10,000"),
    ("--cluster slurm,cores=99999999", "past the limit of 1,024"),
    ("--cluster kubernetes,image=x,cores=0", "cores must be a whole number from 1"),
    ("--dashboard 99999", "a port up to 65535"),
    ("--top " + ",".join(map(str, range(1, 20_000))), "more values than the limit of 10,000"),
]


@pytest.mark.parametrize(("flags", "message"), LIMITS, ids=[flags[:30] for flags, _ in LIMITS])
def test_a_limit_is_named(flags, message, capsys):
    assert main(["search", "nowhere", "--out", "nowhere", *flags.split()]) == 1
    errors = capsys.readouterr().err
    assert message in errors and errors.count("\n") == 1


@pytest.mark.parametrize("arguments", ["search c --out o --workers 9000", "search c --out o --n 10000", "run huge"])
def test_a_limit_is_refused_at_once_in_little_memory(arguments, tmp_path):
    with open(tmp_path / "huge", "wb") as file:
        file.truncate(3 * 2**30)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    result = scb(
        *arguments.split(), cwd=tmp_path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2**31,) * 2)
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert result.returncode == 1 and "limit of" in result.stderr and result.stderr.count("\n") == 1
    assert after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime < 2


@pytest.mark.parametrize("quoted", ["x" * 10**6, "word " * 10**5, "a\nb\r\n" * 1000, "\x1b[2J\x00"], ids=range(4))
def test_a_message_quotes_at_most_a_line(quoted):
    message = str(ScbError(f"The cause is '{quoted}'. The remedy."))
    assert message.startswith("The cause is '") and message.endswith("'. The remedy.")
    assert message.isprintable() and len(message) <= LONGEST_MESSAGE and message.count("b") <= 1


def test_an_error_survives_the_way_from_a_worker():
    error = pickle.loads(pickle.dumps(UnusableAudio(Reason.SILENT)))
    assert error.reason is Reason.SILENT and str(error) == "silent"


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), "No space left on device. Free some space"),
        (PermissionError(errno.EACCES, "Permission denied", "audio"), "'audio'. Check the path, and its permissions"),
        (MemoryError(), "Out of memory"),
    ],
)
def test_a_system_error_is_the_same_in_python_as_from_the_command(error, message, monkeypatch, capsys):
    def fail(location):
        raise error

    monkeypatch.setattr(files, "filesystem", fail)
    with pytest.raises(ScbError, match=message) as raised:
        scb_dask.inspect("audio")
    assert raised.value.__cause__ is error
    assert main(["inspect", "audio"]) == 1 and capsys.readouterr().err == f"scb: {raised.value}\n"


@pytest.mark.skipif(not find_spec("s3fs"), reason="needs the extra 's3'")
def test_missing_s3_credentials_get_one_line(tmp_path):
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "FSSPEC_"))}
    variables |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}"}
    for name in "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG":
        variables[name] = str(tmp_path / "none")
    script = """
import scb_dask, scb_dask.cli
try:
    scb_dask.inspect("s3://lab/audio")
except scb_dask.ScbError as error:
    print("scb:", error)
raise SystemExit(scb_dask.cli.main(["label", "s3://lab/model.scb", "audio", "--out", "labels.csv"]))
"""
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=variables, capture_output=True, text=True, check=False
    )
    assert result.returncode == 1 and result.stdout == result.stderr
    assert "Set AWS_ACCESS_KEY_ID" in result.stderr and result.stderr.count("\n") == 1


HOLDER = """
import errno, fcntl, sys, time
from scb_dask import locking

def flock(*arguments):
    raise OSError(int(sys.argv[2]), "no locks")

fcntl.flock, locking.HEARTBEAT_SECONDS = flock, 0.05
with locking.locked(sys.argv[1]):
    print("held", flush=True)
    time.sleep(60)
"""


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_without_flock_a_second_run_is_refused_and_a_killed_one_does_not_block(code, tmp_path, monkeypatch):
    def flock(*arguments):
        raise OSError(code, "no locks")

    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(locking, "HEARTBEAT_SECONDS", 0.05)
    with started([sys.executable, "-c", HOLDER, tmp_path, code], stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == "held\n"
        with pytest.raises(locking.Busy), locking.locked(str(tmp_path)):
            pass
        # Stopped, it is what a run that was killed on another node looks like: nothing here says that it is dead.
        holder.send_signal(signal.SIGSTOP)
        monkeypatch.setattr(locking, "STALE_SECONDS", 0.3)
        with locking.locked(str(tmp_path)):
            pass
    assert not list(tmp_path.glob("*lease"))


def test_with_flock_a_second_run_is_refused(tmp_path):
    with locking.locked(str(tmp_path)), pytest.raises(locking.Busy), locking.locked(str(tmp_path)):
        pass
    with locking.locked(str(tmp_path)):
        pass
