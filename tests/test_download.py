import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
from helpers import SHARED, needs_shared

import scb_dask
from scb_dask import ScbError
from scb_dask.corpus.public import RELEASES, content_token


@pytest.fixture
def serve(tmp_path):
    (served := tmp_path / "served").mkdir()
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()

        def publish(folder):
            shutil.make_archive(str(served / "corpus"), "zip", folder)
            return f"http://127.0.0.1:{server.server_port}/corpus.zip"

        yield publish
        server.shutdown()


def test_only_verified_audio_appears(serve, few, tmp_path, monkeypatch):
    url, out = serve(few.parent), tmp_path / "emodb"
    for address, message in (url, "not hold the expected audio"), (url + "x", "Cannot fetch"):
        with pytest.raises(ScbError, match=message):
            scb_dask.download("emodb", out, url=address)
        assert not out.exists()
    monkeypatch.setitem(RELEASES, "emodb", RELEASES["emodb"]._replace(content=content_token(few.parent.glob("*.wav"))))
    outcome = scb_dask.download("emodb", out, url=url)
    assert outcome.summary["clips"] == 8 and "CC BY 4.0" in outcome.text
    with pytest.raises(ScbError, match="exists already"):
        scb_dask.download("emodb", out, url=url)


@needs_shared
def test_the_real_emodb_passes_verification(serve, tmp_path):
    assert scb_dask.download("emodb", tmp_path / "emodb", url=serve(SHARED / "corpora/emodb")).summary["clips"] == 535
