"""No command writes a telemetry file or connects beyond loopback, and a requested download carries no telemetry."""

import ipaddress
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import program, started
from whisper_helpers import serving, write_whisper

import scb_dask
from scb_dask.corpus.synthetic import write_corpus

SCENARIOS = Path(__file__).with_name("network_scenarios.py")
# A socket address as strace prints it: the port, then an IPv4 or IPv6 host.
SOCKET_ADDRESS = re.compile(r'sin6?_port=htons\((\d+)\)[^"]*"([^"]+)"')
DNS_PORT = 53
EXPECTED_HOME_DIRECTORIES = {"scb-dask", "dask", "matplotlib", "fontconfig"}


def make_environment(home):
    """Return a new user's environment, without the opt-out variables that this process has."""
    home.mkdir()
    return {"HOME": str(home), "PATH": os.environ["PATH"], "PYTHONPATH": str(Path(scb_dask.__file__).parents[1])}


def trace_without_network(command, directory, environment):
    """Run `command` in a network namespace with only loopback. Return each (host, port) that any process addressed."""
    namespace = [program("unshare"), "--map-root-user", "--net", "sh", "-c", '"$0" link set lo up && exec "$@"']
    strace = [program("strace"), "--follow-forks", "--seccomp-bpf", "--trace=connect,sendto,sendmsg,sendmmsg"]
    trace_path = directory / "trace.txt"
    options = {"cwd": directory, "env": environment, "stderr": subprocess.PIPE}
    with started([*namespace, program("ip"), *strace, "--output", trace_path, *command], **options) as process:
        error_output = process.communicate(timeout=600)[1]
    assert process.returncode == 0, error_output
    return {(host, int(port)) for port, host in SOCKET_ADDRESS.findall(trace_path.read_text())}


@pytest.fixture(scope="module", params=["local_cluster", "existing_scheduler"])
def traced_run(request, tmp_path_factory):
    """The home directory and the socket addresses of a finished scenario."""
    directory = tmp_path_factory.mktemp(request.param)
    command = [sys.executable, SCENARIOS, request.param, write_corpus(directory / "corpus", range(4), 2)]
    return directory / "home", trace_without_network(command, directory, make_environment(directory / "home"))


@pytest.mark.services
def test_commands_write_no_telemetry_file(traced_run):
    home, _ = traced_run
    paths = [path.relative_to(home) for path in home.rglob("*") if path.is_file()]
    assert [path for path in paths if EXPECTED_HOME_DIRECTORIES.isdisjoint(path.parts)] == []


@pytest.mark.services
def test_commands_connect_only_to_loopback(traced_run):
    _, addresses = traced_run
    # A resolver on loopback would forward the query.
    local = {(host, port) for host, port in addresses if ipaddress.ip_address(host).is_loopback and port != DNS_PORT}
    assert local and addresses == local


@pytest.mark.slow
def test_import_disables_telemetry_of_loaded_onnxruntime():
    code = "import onnxruntime; onnxruntime.disable_telemetry_events = lambda: print('disabled'); import scb_dask"
    # The variable keeps the real uploader from starting in this test.
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True) == "disabled\n"


@pytest.mark.slow
@pytest.mark.parametrize("first_import", ["sys", "huggingface_hub.constants"])
def test_whisper_download_sends_only_file_requests(tmp_path, first_import):
    code = f"""import {first_import}
from scb_dask.features import sets
sets.make_ready([sets.feature_set("some/whisper@1")])"""
    with serving(write_whisper(tmp_path / "whisper")) as hub:
        environment = make_environment(tmp_path / "home") | {"HF_ENDPOINT": hub.url, "AI_AGENT": "example"}
        subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, check=True)
    assert {path.partition("/resolve/")[0] for _, path, _ in hub.requests} == {"/some/whisper"}
    assert not any(re.search("torch|agent", headers["User-Agent"]) for _, _, headers in hub.requests)
