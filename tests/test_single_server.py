"""A table has one server, however often `scb review` is started."""

import re
import shutil
import subprocess
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest
from helpers import command, free_port, started, wait_until
from run_helpers import create_project, open_url

import scb_dask
from scb_dask import ScbError

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    directory = create_project(tmp_path_factory.mktemp("servers"), take_count=1)
    scb_dask.sample(directory / "labels.csv", directory / "answers.csv")
    (directory / "link").symlink_to(directory)
    return directory


@pytest.fixture
def start_review(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    with ExitStack() as stack:
        yield lambda table: stack.enter_context(
            started(command("review", table, "--no-browser"), stdout=subprocess.PIPE)
        )


def read_url(process):
    return next(match[0] for line in process.stdout if (match := re.search(r"http://\S+", line)))


def get_status(url):
    with open_url(url) as response:
        return response.status


def test_simultaneous_commands_share_one_server(project, start_review):
    processes = [start_review(project / path) for path in ("answers.csv", "link/answers.csv")]
    (url,) = set(map(read_url, processes))
    wait_until(lambda: any(process.poll() is not None for process in processes))
    assert {process.poll() for process in processes} == {0, None} and get_status(url) == 200


def test_second_review_leaves_address_for_restart(project, start_review):
    url = read_url(first := start_review(project / "labels.csv"))
    with scb_dask.review(project / "labels.csv.run", no_browser=True) as second:
        assert second.url == url and f"Process {first.pid} already serves" in second.wait()
    assert get_status(url) == 200
    first.kill()
    first.wait()
    with scb_dask.review(project / "labels.csv", no_browser=True) as restarted:
        assert restarted.url == url and get_status(url) == 200


def test_second_review_on_another_port_is_refused(project, start_review):
    with scb_dask.review(project / "labels.csv", no_browser=True) as page:
        with pytest.raises(ScbError, match=f"already serves this table, at {page.url}"):
            scb_dask.review(project / "labels.csv", no_browser=True, port=free_port())
        assert get_status(page.url) == 200


def test_different_tables_get_different_servers(project, start_review):
    pages = [scb_dask.review(project / name, no_browser=True) for name in ("labels.csv", "answers.csv")]
    with pages[0], pages[1]:
        assert len({urlsplit(page.url).port for page in pages}) == 2
        assert [get_status(page.url) for page in pages] == [200, 200]


def test_review_serves_without_writable_state_directory(project, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(shutil.copyfile(project / "labels.csv", tmp_path / "file")))
    with scb_dask.review(project / "labels.csv", no_browser=True) as page:
        assert get_status(page.url) == 200
