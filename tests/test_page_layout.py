"""report.html and summary.html show their tables whole on a desktop, and never make the page itself scroll sideways."""

import pandas as pd
import pytest
from run_helpers import MODEL

import scb_dask
from scb_dask.corpus.synthetic import write_corpus

pytestmark = pytest.mark.services
LONG_NAME = "interview_recorded_at_the_northern_site_" * 3


@pytest.fixture(scope="module")
def pages(tmp_path_factory, on):
    directory = tmp_path_factory.mktemp("layout")
    table = pd.read_csv(write_corpus(directory / LONG_NAME, range(4), 2))
    sites = table["speaker"].map(lambda speaker: "university hospital north" if speaker < "voice02" else "home")
    table = table.assign(file=f"{LONG_NAME}/" + table["file"], site=sites)
    table.loc[len(table)] = {"file": f"{LONG_NAME}.wav", "label": "anger", "speaker": "voice00", "site": "home"}
    table.to_csv(corpus := directory / "corpus.csv", index=False)
    options = {"features": "eGeMAPS", "store": directory / "store.zarr", "folds": 2, "by": "site", **on}
    scb_dask.search(corpus, directory / "search", n=1, classifier="ridge", **options)
    scb_dask.compare(corpus, directory / "compare", classifier=["knn", "nb"], **options)
    long_classes = {"anger": LONG_NAME[:40], "sadness": "quietly disappointed but still polite"}
    scb_dask.label(MODEL, corpus, directory / "labels.csv", merge_labels=long_classes, quiet=True)
    return directory


@pytest.fixture(params=["search/report.html", "compare/report.html", "labels.csv.run/summary.html"])
def tab(browser, pages, request):
    page = browser.new_page()
    page.goto((pages / request.param).as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    yield page
    page.close()


def test_tables_are_not_clipped_on_desktop(tab):
    for width in 1920, 1280:
        tab.set_viewport_size({"width": width, "height": 900})
        clipped = tab.locator("table, pre").evaluate_all("""elements => elements.filter(element => {
            const box = element.closest(".scroll") ?? element, {left, right} = box.getBoundingClientRect();
            return box.scrollWidth > box.clientWidth + 1 || left < 0 || right > innerWidth;
        }).map(element => element.textContent.slice(0, 60))""")
        assert tab.locator("table").count() > 2 and not clipped


def test_page_does_not_scroll_horizontally(tab):
    for width in 1920, 1024, 768, 360:
        tab.set_viewport_size({"width": width, "height": 900})
        assert tab.evaluate("document.documentElement.scrollWidth") <= width
