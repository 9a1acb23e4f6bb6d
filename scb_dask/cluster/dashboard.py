"""A page on the scheduler's own dashboard that shows each run's progress."""

from typing import Any

from jinja2 import Environment, PackageLoader
from tornado.httputil import HTTPHeaders
from tornado.web import OutputTransform, RequestHandler

ROUTE = "/scb"
KEPT_RUNS = 5
TEMPLATES = Environment(loader=PackageLoader("scb_dask.cluster", ""), autoescape=True)


class Page(RequestHandler):
    def initialize(self, scheduler: Any) -> None:
        self._scheduler = scheduler

    def get(self) -> None:
        runs = reversed(self._scheduler.scb_runs.values())
        self.write(TEMPLATES.get_template("dashboard.html").render(runs=runs, workers=len(self._scheduler.workers)))


class SameOriginPolicy(OutputTransform):
    def transform_first_chunk(
        self, status_code: int, headers: HTTPHeaders, chunk: bytes, finishing: bool
    ) -> tuple[int, HTTPHeaders, bytes]:
        headers.setdefault("Content-Security-Policy", "default-src 'self' 'unsafe-inline' data:")
        return status_code, headers, chunk


def block_external_resources(dask_scheduler: Any) -> None:
    """Run on the scheduler, whose /info pages would make the browser fetch a stylesheet from a CDN."""
    dask_scheduler.http_application.add_transform(SameOriginPolicy)


def publish(run: str, snapshot: dict[str, Any], dask_scheduler: Any) -> None:
    """Runs on the scheduler, and adds the page on first use, so that any running scheduler will do."""
    if not hasattr(dask_scheduler, "scb_runs"):
        dask_scheduler.scb_runs = {}
        dask_scheduler.http_application.add_handlers(r".*", [(ROUTE, Page, {"scheduler": dask_scheduler})])
    dask_scheduler.scb_runs[run] = snapshot
    for old in list(dask_scheduler.scb_runs)[:-KEPT_RUNS]:
        del dask_scheduler.scb_runs[old]
