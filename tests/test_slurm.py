"""On a real Slurm of one node, which these tests start on loopback."""

import getpass
import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from helpers import REPOSITORY, command, free_port, program, scb, small_grid_flags, started, wait_until

pytestmark = [pytest.mark.services, pytest.mark.usefixtures("slurm")]
CLUSTER = ["--cluster", "slurm,cores=1,memory=2GB,walltime=00:10:00,interface=lo"]
CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
KillWait=2
NodeName={host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=16000
PartitionName=main Nodes={host} Default=YES State=UP
"""


def ask(*arguments):
    return subprocess.run(list(map(str, arguments)), capture_output=True, text=True, check=False).stdout.split()


def jobs(state="pending,configuring,running,completing"):
    return ask("squeue", "--noheader", "--format=%i", f"--states={state}")


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    folder, host = tmp_path_factory.mktemp("slurm"), socket.gethostname().partition(".")[0]
    text = CONFIGURATION.format(host=host, user=getpass.getuser(), folder=folder, ports=[free_port(), free_port()])
    (folder / "slurm.conf").write_text(text)
    (folder / "munge.key").write_bytes(os.urandom(128))
    munge = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        patch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        patch.chdir(folder)
        stack.enter_context(started([program("munged"), "-F", "--force", f"--socket={folder}/munge.socket", *munge]))
        wait_until((folder / "munge.socket").exists)
        for daemon in "slurmctld", "slurmd":
            stack.enter_context(started([program(daemon), "-D"]))
        wait_until(lambda: ask("sinfo", "--noheader", "--format=%T") == ["idle"])
        yield
        ask("scancel", "--partition=main")
        wait_until(lambda: not jobs())


def with_a_job_cancelled(arguments, is_under_way):
    with started(command(*arguments, *CLUSTER), stderr=subprocess.PIPE) as process:
        wait_until(lambda: process.poll() is not None or (is_under_way() and jobs("running")))
        assert process.poll() is None, process.stderr.read()
        ask("scancel", cancelled := jobs("running")[0])
        errors = process.communicate(timeout=200)[1]
    assert process.returncode == 0 and "Traceback" not in errors and "Dashboard: http://127.0.0.1:" in errors, errors
    assert "Waiting up to 600 s for a worker" in errors
    assert "JobState=CANCELLED" in ask("scontrol", "show", "job", cancelled)
    wait_until(lambda: not jobs(), 20)


def test_a_search_goes_on_without_one_of_its_jobs(corpus, run, tmp_path):
    arguments = ["search", corpus, "--out", tmp_path, *small_grid_flags(), "--workers", 2]
    with_a_job_cancelled(arguments, lambda: any(tmp_path.glob("store.zarr/digest/c/*")))
    for name in "results.csv", "predictions.parquet", "model.scb":
        assert (tmp_path / name).read_bytes() == (run / name).read_bytes()


def test_labeling_replaces_its_only_job(model, corpus, local_labels, tmp_path):
    arguments = ["label", model, corpus, "--out", tmp_path / "labels.csv", "--workers", 1]
    with_a_job_cancelled(arguments, lambda: any(tmp_path.glob("*.run/work/*/done/*.jsonl")))
    assert (tmp_path / "labels.csv").read_bytes() == local_labels


@pytest.fixture
def held_partition():
    """Jobs stay pending until the test sets the partition's state to UP."""
    set_partition_state("DOWN")
    yield
    set_partition_state("UP")


def set_partition_state(state):
    subprocess.run(["scontrol", "update", "PartitionName=main", f"State={state}"], check=True)


@pytest.mark.usefixtures("held_partition")
def test_job_cancelled_while_pending_is_replaced_after_a_refused_resubmission(few, tmp_path):
    arguments = command("extract", few, "--store", tmp_path / "s", "--worker-timeout", 90, "--verbose", *CLUSTER)
    with started(arguments, stderr=subprocess.PIPE) as process:
        [job_id] = wait_until(lambda: jobs("pending"))
        set_partition_state("INACTIVE")  # sbatch now refuses jobs.
        ask("scancel", job_id)
        assert any("The queue refused a worker job" in line for line in process.stderr)
        set_partition_state("UP")
        errors = process.communicate(timeout=120)[1]
    assert process.returncode == 0, errors
    wait_until(lambda: not jobs(), 20)


def test_job_that_fails_at_its_start_is_replaced_without_tls(few, tmp_path):
    prologue = f"job_script_prologue=mkdir {tmp_path}/first-job && exit 1"
    cluster = f"{CLUSTER[1]},security=false,{prologue}"
    result = scb("extract", few, "--store", tmp_path / "s", "--worker-timeout", 60, "--cluster", cluster)
    assert result.returncode == 0 and (tmp_path / "first-job").exists(), result.stderr


def test_jobs_that_always_fail_are_resubmitted_with_backoff_until_the_timeout(few, tmp_path):
    cluster = f"{CLUSTER[1]},job_script_prologue=echo >> {tmp_path}/starts; exit 1"
    result = scb("extract", few, "--store", tmp_path / "s", "--worker-timeout", 12, "--cluster", cluster)
    assert result.returncode == 1 and "ended before its worker connected" in result.stderr
    assert 2 <= len((tmp_path / "starts").read_text()) <= 4


def test_ctrl_c_cancels_the_jobs(corpus, tmp_path):
    with started(command("extract", corpus, "--store", tmp_path / "s", "--workers", 6, *CLUSTER)) as process:
        wait_until(lambda: jobs("pending") and any(tmp_path.glob("s/key")) and jobs("running"))
        assert {path.stat().st_mode & 0o77 for path in Path().glob(".scb-keys-*/*")} == {0}
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(60) == 130
    wait_until(lambda: not jobs(), 20)
    assert not list(Path().glob(".scb-keys-*"))


@pytest.mark.parametrize(("option", "message"), [("queue=nowhere", "invalid partition"), ("qeue=main", "'queue'?")])
def test_a_wrong_option_is_named(few, tmp_path, option, message):
    result = scb("extract", few, "--store", tmp_path / "s", CLUSTER[0], f"{CLUSTER[1]},{option}")
    assert result.returncode == 1 and message in result.stderr and "Traceback" not in result.stderr


@pytest.mark.parametrize(("script", "flags"), [("one-node", []), ("many-nodes", CLUSTER)])
def test_the_batch_scripts(model, corpus, local_labels, tmp_path, script, flags):
    size = ["--cpus-per-task=2", "--mem=4G", f"--output={tmp_path}/log"]
    label = ["label", model, corpus, "--out", tmp_path / "labels.csv", *flags]
    assert ask("sbatch", *size, REPOSITORY / f"deploy/slurm/{script}.sbatch", *label)
    wait_until(lambda: not jobs())
    assert "Labelled 128" in (tmp_path / "log").read_text() and (tmp_path / "labels.csv").read_bytes() == local_labels
