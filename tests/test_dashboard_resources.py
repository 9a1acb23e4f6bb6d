"""The dashboard of a cluster that scb starts loads nothing from another host."""

from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest

from scb_dask.cluster.connect import connect
from scb_dask.settings import Computing

pytestmark = pytest.mark.services


@pytest.fixture(scope="module")
def dashboard_url():
    with ExitStack() as resources:
        client = connect(Computing(workers=1, dashboard="127.0.0.1:0"), resources)[0]
        yield client.dashboard_link.removesuffix("/status")


@pytest.mark.parametrize(("path", "selector"), [("status", "canvas"), ("info/main/workers.html", "table")])
def test_dashboard_page_renders_without_external_request(browser, dashboard_url, path, selector):
    def abort_request(route):
        external_urls.append(route.request.url)
        route.abort()

    external_urls, page = [], browser.new_page()
    page.route(lambda url: urlsplit(url).hostname != "127.0.0.1", abort_request)
    page.goto(f"{dashboard_url}/{path}")
    page.wait_for_selector(selector, state="attached")
    assert external_urls == []
