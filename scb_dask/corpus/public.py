"""Fetch a public corpus, and verify its audio."""

import logging
import tempfile
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from scb_dask import files
from scb_dask.audio.clip import Clip
from scb_dask.audio.decode import read
from scb_dask.errors import ScbError, UnusableAudio

DOWNLOAD_TIMEOUT_SECONDS = 30


class Release(NamedTuple):
    url: str
    # Of the clips' names and samples, so that any packaging of the same audio passes.
    content: str
    credit: str


RELEASES = {
    "emodb": Release(
        "https://zenodo.org/records/7447302/files/emodb.zip",
        "280a74d373eb996be58b",
        "Berlin EmoDB: Burkhardt, Paeschke, Rolfes, Sendlmeier and Weiss, Interspeech 2005. Licence: CC BY 4.0.",
    )
}


def content_token(paths: Iterable[Path]) -> str:
    return files.token(sorted((path.name, read(Clip(str(path))).digest) for path in paths))


def fetch(release: Release, folder: Path) -> int:
    """Put the release's clips into `folder`, which appears only once they are verified, and return their number."""
    import pooch

    downloader = _download_over_http if release.url.lower().startswith(("http://", "https://")) else None
    pooch.get_logger().setLevel(logging.WARNING)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".scb-", dir=folder.parent) as scratch:
        clips = Path(scratch, "corpus", "wav")
        clips.mkdir(parents=True)
        try:
            archive_path = pooch.retrieve(release.url, None, "archive.zip", scratch, downloader=downloader)
            with zipfile.ZipFile(archive_path) as archive:
                for name in map(PurePosixPath, archive.namelist()):
                    if name.suffix == ".wav" and not name.name.startswith("."):
                        (clips / name.name).write_bytes(archive.read(str(name)))
            is_right = content_token(clips.iterdir()) == release.content
        except (OSError, ValueError) as error:
            raise ScbError(f"Cannot fetch {release.url}: {error}. Check the network, or give --url a mirror.") from None
        except zipfile.BadZipFile, zlib.error, EOFError, UnusableAudio:
            is_right = False
        if not is_right:
            raise ScbError(f"{release.url} does not hold the expected audio. Try again, or give --url a mirror.")
        clips.parent.replace(folder)
    return len(list((folder / "wav").iterdir()))


def _download_over_http(url: str, output_path: str, registry: object) -> None:
    """Serve as pooch's downloader, as its own neither retries nor resumes. Raise ConnectionError on failure."""
    import httpx2

    from scb_dask.downloads import get_status_code, stream_download

    try:
        with httpx2.Client() as client, open(output_path, "wb") as file:
            file.writelines(stream_download(client, url, DOWNLOAD_TIMEOUT_SECONDS))
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        status_code = get_status_code(error)
        raise ConnectionError(f"HTTP {status_code}" if status_code else str(error).rstrip(".")) from error
