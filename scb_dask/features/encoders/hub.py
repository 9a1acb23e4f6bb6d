"""The Hugging Face hub and its cache. Importing the client is slow, so only a cache miss leads here."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from http import HTTPStatus
from pathlib import Path

import huggingface_hub
from huggingface_hub import constants, errors, file_download, utils

from scb_dask import downloads, files
from scb_dask.errors import ScbError
from scb_dask.locking import NO_FLOCK

# httpcore2 overflows on a timeout of over 2³¹ ms, and hf_hub_download prefers this value to its argument.
MAX_TIMEOUT_SECONDS = 2_000_000
constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_TIMEOUT_SECONDS)


def on_disk(repository: str, revision: str | None, name: str) -> Path | None:
    """The file, if the hub's own cache has it."""
    with _explained(repository):
        found = huggingface_hub.try_to_load_from_cache(repository, name, revision=revision)
    return Path(found) if isinstance(found, str) else None


def has(repository: str, revision: str | None, name: str) -> bool:
    return _resolve_commit(repository, revision, name) is not None


def fetch(repository: str, revision: str | None, name: str, quiet: bool = True) -> Path:
    """A whole file, in the hub's own cache, where its folder is named for the revision."""
    if found := on_disk(repository, revision, name):
        return found
    # With no network this fails at once, where a download would retry aloud for half a minute.
    commit = _resolve_commit(repository, revision, name)
    if commit is None:
        raise ScbError(f"The hub has no {name} for the encoder '{repository}', nor is that a folder. Check the name.")
    download_file = partial(huggingface_hub.hf_hub_download, repository, name, revision=revision)
    with _explained(repository), utils.disable_progress_bars() if quiet else nullcontext():
        try:
            return Path(downloads.call_with_retries(download_file))
        except OSError as error:
            if error.errno not in NO_FLOCK:
                raise
        return _download_without_lock(repository, commit, name)


def read_range(
    repository: str, revision: str, name: str, first: int, past: int, advance: Callable[[int], object]
) -> bytearray | None:
    """Part of a file, or None from a mirror that serves only whole files."""
    content = bytearray()
    with _explained(repository):
        try:
            for block in _stream_file(repository, revision, name, range(first, past)):
                content += block
                advance(len(block))
        except downloads.RangeNotSupportedError:
            return None
    return content


def _resolve_commit(repository: str, revision: str | None, name: str) -> str | None:
    """Return the commit that `revision` names, or None if the hub has no file `name` there."""
    with _explained(repository):
        url = huggingface_hub.hf_hub_url(repository, name, revision=revision)
        get_metadata = partial(huggingface_hub.get_hf_file_metadata, url, timeout=constants.HF_HUB_ETAG_TIMEOUT)
        try:
            return downloads.call_with_retries(get_metadata).commit_hash or ""
        except errors.HfHubHTTPError as error:
            if error.response.status_code == HTTPStatus.NOT_FOUND:
                return None
            raise


def _stream_file(repository: str, revision: str, name: str, byte_range: range | None = None) -> Iterator[bytes]:
    url = huggingface_hub.hf_hub_url(repository, name, revision=revision)
    timeout, headers = constants.HF_HUB_DOWNLOAD_TIMEOUT, utils.build_hf_headers()
    return downloads.stream_download(utils.get_session(), url, timeout, headers, byte_range, is_reachable=True)


def _download_without_lock(repository: str, commit: str, name: str) -> Path:
    """Write a file to the hub's cache and return its path, on a file system where hf_hub_download's flock fails.

    hf_hub_download has validated `name` by then. The write is atomic, so concurrent writers need no lock.
    """
    repository_directory = file_download.repo_folder_name(repo_id=repository, repo_type="model")
    path = Path(constants.HF_HUB_CACHE, repository_directory, "snapshots", commit, name)
    with files.atomic_write(str(path)) as file:
        file.writelines(_stream_file(repository, commit, name))
    return path


@contextmanager
def _explained(repository: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The client's errors share no base class.
        raise ScbError(_describe_error(repository, error)) from None


def _describe_error(repository: str, error: Exception) -> str:
    cause = str(error).strip().partition("\n")[0].partition(". ")[0][:160] or type(error).__name__
    if status_code := downloads.get_status_code(error):
        cause = f"HTTP {status_code}"
    if downloads.is_transient(error) and not isinstance(error, downloads.CONNECT_ERRORS):
        return (
            f"The download of the encoder '{repository}' failed after {len(downloads.RETRY_DELAYS_SECONDS)} retries "
            f"({cause}). Run the command again later: completed layers are cached."
        )
    if status_code:
        return (
            f"The hub does not give the encoder '{repository}' ({cause}). "
            "Check the name or path, or set HF_TOKEN if the model is private."
        )
    return (
        f"The encoder '{repository}' is not whole in the cache, and cannot be fetched ({cause}). To fetch it, run "
        "this command on one file with a network and HF_HOME set to a folder, then set HF_HOME to that folder here."
    )
