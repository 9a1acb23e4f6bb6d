"""What PBS, Grid Engine and LSF are asked for, as seen by mock submit commands."""

import os
import shlex
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import dask
import pytest

from scb_dask import ScbError
from scb_dask.cluster import job_monitor, jobqueue
from scb_dask.settings import Computing

pytestmark = pytest.mark.skipif(not find_spec("dask_jobqueue"), reason="needs the extra 'hpc'")
SUBMIT = """#!/bin/sh
script=$(cat "$@")
case $script in *nowhere*) echo "nowhere: No such queue. Job not submitted." >&2; exit 255;; esac
echo "$script" > "job-$$.sh"
echo "Job <$$> is submitted"
"""


@pytest.fixture(autouse=True)
def mock_queue(tmp_path, monkeypatch):
    programs, working = tmp_path / "bin", tmp_path / "my work"
    programs.mkdir()
    working.mkdir()
    scripts = dict.fromkeys(["qsub", "bsub", "sbatch"], SUBMIT)
    scripts |= dict.fromkeys(["qdel", "bkill", "scancel"], '#!/bin/sh\necho "$1" >> cancelled\n')
    for name, script in scripts.items():
        (programs / name).write_text(script)
        (programs / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(programs), prepend=os.pathsep)
    monkeypatch.chdir(working)


@contextmanager
def submitted(cluster, workers=1):
    settings = Computing.parse({"cluster": f"{cluster},host=127.0.0.1", "workers": workers, "dashboard": "off"})
    with jobqueue.job_cluster(settings):
        yield [path.read_text() for path in Path().glob("job-*.sh")]


@pytest.mark.parametrize(
    ("cluster", "lines"),
    [
        ("lsf,cores=4", ["#BSUB -W 02:00", "#BSUB -n 4"]),
        ("lsf,walltime=26:59:30", ["#BSUB -W 27:00"]),
        ("lsf,walltime=90", ["#BSUB -W 90"]),
        ("sge,cores=16,memory=32GiB", ["#$ -pe smp 16", "#$ -l mem_free=2048M", "#$ -l h_rt=02:00:00"]),
        ("sge,cores=2,parallel_environment=shared,job_extra_directives=-V", ["#$ -pe shared 2", "#$ -V"]),
        ("pbs,cores=16,memory=32GiB", ["#PBS -l select=1:ncpus=16:mem=32GB", "#PBS -l walltime=02:00:00"]),
    ],
)
def test_a_job_asks_for_what_it_uses(cluster, lines):
    with submitted(cluster) as [script]:
        assert set(lines) <= set(script.splitlines()) and "--nthreads 1 " in script


def test_grid_engine_requests_of_the_user_stand():
    with submitted("sge,cores=4,resource_spec=h_vmem=3G,job_extra_directives=-pe omp 4") as [script]:
        assert script.count("-pe ") == 1 and "h_vmem=3G" in script and "mem_free" not in script


@pytest.mark.parametrize("kind", ["slurm", "pbs", "sge", "lsf"])
def test_a_sites_walltime_is_kept(kind):
    with dask.config.set({f"jobqueue.{kind}.walltime": "07:15:00"}), submitted(kind) as [script]:
        assert "07:15" in script and "02:00" not in script


def test_a_sites_walltime_is_kept_where_it_equals_the_librarys(monkeypatch):
    monkeypatch.setenv("DASK_JOBQUEUE__PBS__WALLTIME", "00:30:00")
    with submitted("pbs") as [script]:
        assert "walltime=00:30:00" in script


@pytest.mark.parametrize("kind", ["pbs", "lsf"])
def test_a_refusal_shows_the_queues_reason(kind):
    with (
        pytest.raises(ScbError, match="refused a worker job: nowhere: No such queue"),
        submitted(f"{kind},queue=nowhere"),
    ):
        pass
    assert not list(Path().iterdir())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("option", "present", "absent"),
    [
        ("security=false", " tcp://", "tls"),
        ("security=False,protocol=tcp", " tcp://", "tls"),
        ("security=true", "--tls-key", "tcp://"),
        ("nanny=no", "--no-nanny", " --nanny"),
        ("death-timeout=1.5m", "--death-timeout 90", "1.5"),
        ("account=00123", "-A 00123", "-A 123"),
        ("log_directory=2027", "-o 2027/", "-o slurm"),
    ],
)
def test_option_text_is_converted_to_its_type(option, present, absent):
    with submitted(f"slurm,{option}") as [script]:
        assert present in script and absent not in script


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("security=maybe", "security must be true or false"),
        ("job_cpu=two", "job_cpu must be a whole number"),
        ("memory=16", "memory must be a size with its unit"),
        ("memory=lots", "memory must be a size with its unit"),
        ("death_timeout=soon", "death_timeout must be a duration"),
        ("scheduler_options=port", "scheduler_options must be a table"),
        ("job-name=a,job_name=b", "sets 'job_name' twice"),
    ],
)
def test_option_of_the_wrong_type_is_refused(option, message):
    with pytest.raises(ScbError, match=message), submitted(f"slurm,{option}"):
        pass


STATUS_LINES = {
    "pbs": ("qstat", "ID.server scb-worker user 0 STATE batch", "Q", "C"),
    "sge": ("qstat", "ID 0.5 scb-worker user STATE 01/08/2027 12:00:00 1", "qw", "Eqw"),
    "lsf": ("bjobs", "ID user STATE normal login - scb-worker Jan 8 12:00", "PEND", "EXIT"),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", STATUS_LINES)
@pytest.mark.parametrize("event", ["failed", "vanished", "pending", "query error"])
def test_unconnected_job_is_replaced_only_when_the_queue_reports_its_end(kind, event, tmp_path, monkeypatch):
    monkeypatch.setattr(job_monitor, "MIN_BACKOFF_SECONDS", 0)
    monkeypatch.setattr(job_monitor, "MAX_POLL_SECONDS", 0)
    command, line, pending_state, final_state = STATUS_LINES[kind]
    (tmp_path / "bin" / command).write_text("#!/bin/sh\ncat listing\n")
    (tmp_path / "bin" / command).chmod(0o755)
    settings = Computing.parse({"cluster": f"{kind},host=127.0.0.1,security=false", "dashboard": "off"})
    with jobqueue.job_cluster(settings) as (cluster, replace_ended_jobs):
        line = line.replace("ID", cluster.workers["worker0"].job_id)
        (listing := Path("listing")).write_text(line.replace("STATE", pending_state))
        replace_ended_jobs()
        if event == "query error":
            listing.unlink()
        elif event != "pending":
            listing.write_text(line.replace("STATE", final_state) if event == "failed" else "")
        replace_ended_jobs()
    assert len(list(Path().glob("job-*.sh"))) == (2 if event in ("failed", "vanished") else 1)


def test_jobs_find_their_private_keys_and_are_cancelled_at_the_end():
    with submitted("lsf,cores=2", workers=3) as scripts:
        words = shlex.split(scripts[0].splitlines()[-1])
        key = Path(words[words.index("--tls-key") + 1])
        assert len(scripts) == 2 and "PRIVATE KEY" in key.read_text() and not key.stat().st_mode & 0o77
    assert not key.parent.exists()
    assert {f"job-{number}.sh" for number in Path("cancelled").read_text().split()} == set(
        map(str, Path().glob("job-*"))
    )
