"""Fetch a public corpus."""

from pathlib import Path

from scb_dask import files
from scb_dask.corpus.public import RELEASES, fetch
from scb_dask.errors import ScbError, canonical
from scb_dask.settings import Download
from scb_dask.workflows.outcome import Outcome


def download(settings: Download) -> Outcome:
    name = canonical(settings.name, RELEASES, "corpus")
    release = RELEASES[name]
    if settings.url:
        release = release._replace(url=settings.url)
    out = settings.out or name
    location = files.locate(out)
    if (
        files.is_remote(location)
        or files.names_in(location)
        or (files.exists(location) and not files.is_folder(location))
    ):
        raise ScbError(f"{out} exists already, or is not on this machine. Give --out a new local folder.")
    clips = fetch(release, Path(files.local_path(location)))
    return Outcome({"clips": clips, "folder": location}, f"Verified {clips} clips in {out}\nCite: {release.credit}")
