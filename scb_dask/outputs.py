"""The one rule for outputs: scb replaces only a file that it wrote, for the same command, and that nobody has changed.

A folder's marker lists its files with their checksums. New files are first written to a staging folder, with their
marker last. Only then do they take the old ones' places, which needs no space, and the next run completes if need be.
"""

import json
import os
import posixpath
import shutil
import tempfile
import tomllib
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from scb_dask import files
from scb_dask.errors import ScbError, some_of
from scb_dask.locking import locked
from scb_dask.provenance import MARKER

STAGING = ".scb-new"
# Stands, among a folder's files, for the table that lies beside the folder.
TABLE = ".table"
# Removed first and put in place last, so a folder that has it is complete.
SUMMARY = "summary.json"
REMEDY = "Give --out a new path, or add --overwrite."


class Marker(NamedTuple):
    command: str
    checksums: dict[str, str]

    def encoded(self) -> bytes:
        return json.dumps({"command": self.command, "files": self.checksums}).encode()


class OutputFolder:
    def __init__(
        self, location: str, command: str, overwrite: bool, inputs: Container[str], table: str | None = None
    ) -> None:
        """`inputs` holds the locations of files that are never replaced. `table` is where the file named TABLE goes."""
        self.location, self._command, self._overwrite, self._table = location, command, overwrite, table
        self._inputs = inputs

    def __truediv__(self, name: str) -> str:
        return f"{self.location}/{name}"

    @contextmanager
    def claim(self, beside: Iterable[str] = ()) -> Iterator[None]:
        """Take the folder for one run. It must be new, empty or ours, apart from the paths `beside`."""
        is_new = not files.exists(self / MARKER)
        if is_new:
            self._refuse_foreign_folder(set(beside))
            self._check_replacement({})
        with locked(self.location):
            if not is_new:
                self._complete_interrupted()
                self._check_replacement({})
            marker = self._earlier().encoded()
            if is_new or marker != files.read_bytes(self / MARKER):
                files.write_bytes(self / MARKER, marker)
            yield

    @contextmanager
    def publishing(self) -> Iterator[Path]:
        """A scratch folder. When the block ends, its files replace the earlier run's."""
        try:
            with self._scratch() as scratch:
                yield scratch
                written = (path for path in scratch.rglob("*") if path.is_file())
                new = {path.relative_to(scratch).as_posix(): files.checksum(str(path)) for path in written}
                self._check_replacement(new)
                for name in new:
                    self._stage(scratch, name)
            files.write_bytes(self._staged(MARKER), Marker(self._command, new).encoded())
        except BaseException:
            files.remove(self / STAGING)
            raise
        try:
            self._install(new)
        except KeyboardInterrupt:
            self._complete_interrupted()
            raise

    def _place(self, name: str) -> str:
        return self._table if name == TABLE and self._table else self / name

    def _staged(self, name: str) -> str:
        return self / f"{STAGING}/{name}"

    def _refuse_foreign_folder(self, beside: set[str]) -> None:
        if files.exists(self.location) and not files.is_folder(self.location):
            raise ScbError(f"{self.location} is a file, and the results need a folder. Give --out a new path.")
        names = files.names_in(self.location)
        foreign = [name for name in names if not name.startswith(".") and self / name not in beside]
        if foreign and not self._overwrite:
            raise ScbError(f"{self.location} holds files that scb did not write ({some_of(foreign, 3)}). {REMEDY}")

    def _check_replacement(self, new: dict[str, str]) -> None:
        """Refuse unless the earlier run's files may go, and those with the checksums `new` may take their places."""
        earlier = self._earlier()
        names = earlier.checksums.keys() | new.keys()
        if self._table:
            names.add(TABLE)
        existing = {name: self._place(name) for name in sorted(names) if files.exists(self._place(name))}
        # First, as the other refusals recommend --overwrite.
        for location in existing.values():
            if location in self._inputs:
                raise ScbError(
                    f"{location} is an input of this command, or of the run that it reads, and would be replaced. "
                    "Give --out a new path."
                )
        if earlier.checksums and earlier.command != self._command and not self._overwrite:
            raise ScbError(f"{self.location} holds the results of another command, {earlier.command}. {REMEDY}")
        for name, location in existing.items():
            if files.is_folder(location):
                raise ScbError(f"{location} is a folder, where the results need a file. Give --out a new path.")
            if self._overwrite or files.checksum(location) in (earlier.checksums.get(name), new.get(name)):
                continue
            if name in earlier.checksums:
                raise ScbError(f"{location} has changed since scb wrote it. {REMEDY}")
            if files.fingerprint(location).size:
                raise ScbError(f"{location} exists, and scb {self._command} did not write it. {REMEDY}")

    def _earlier(self) -> Marker:
        if not files.exists(self / MARKER):
            return Marker(self._command, {})
        try:
            return self._read_marker(self / MARKER)
        except ValueError, KeyError, TypeError, AttributeError:
            if self._overwrite:
                return Marker(self._command, {})
            raise ScbError(f"scb's record of the files that it wrote to {self.location} is damaged. {REMEDY}") from None

    def _read_marker(self, location: str) -> Marker:
        content = json.loads(files.read_bytes(location))
        if any(name.startswith("/") or ".." in name.split("/") for name in content["files"]):
            raise ValueError("a name leads out of the folder")
        if isinstance(content["files"], list):
            return self._trusted(content["files"])
        return Marker(content["command"], dict(content["files"]))

    def _trusted(self, names: list[str]) -> Marker:
        """The first release listed only names, and kept the checksums of the tables of labels apart."""
        checksums = {name: files.checksum(self / name) for name in names if files.exists(self / name)}
        command = self._command
        if "job.toml" in checksums:
            command = tomllib.loads(files.read_bytes(self / "job.toml").decode("utf-8-sig"))["command"]
        if self._table and files.exists(self._table) and files.exists(record := self / "work/written.json"):
            table = files.checksum(self._table)
            if table in json.loads(files.read_bytes(record)):
                checksums[TABLE] = table
        return Marker(command, checksums)

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        if files.is_remote(self.location):
            with tempfile.TemporaryDirectory(prefix="scb-") as folder:
                yield Path(folder)
        else:
            staging = Path(files.local_path(self / STAGING))
            staging.mkdir(exist_ok=True)
            yield staging

    def _stage(self, scratch: Path, name: str) -> None:
        """Do all that can fail for want of space or permission."""
        if files.is_remote(self.location):
            files.copy(str(scratch / name), self._staged(name))
            return
        with open(scratch / name, "rb") as file:
            os.fsync(file.fileno())
        folder = os.path.dirname(files.local_path(self._place(name)))
        os.makedirs(folder, exist_ok=True)
        if not os.access(folder, os.W_OK):
            raise ScbError(f"No permission to write to {folder}. Grant it, or give --out a new path.")

    def _install(self, new: dict[str, str]) -> None:
        """Each step may have been done before, by a run that was killed."""
        if files.exists(self._staged(SUMMARY)):
            files.remove(self / SUMMARY)
        for name in self._earlier().checksums.keys() - new.keys():
            files.remove(self._place(name))
        for name in [*sorted(new, key=lambda name: name == SUMMARY), MARKER]:
            if files.exists(self._staged(name)):
                _move(self._staged(name), self._place(name))
        files.remove(self / STAGING)

    def _complete_interrupted(self) -> None:
        with suppress(FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
            staged = self._read_marker(self._staged(MARKER))
            self._check_replacement(staged.checksums)
            self._install(staged.checksums)
        files.remove(self / STAGING)


def is_being_replaced(directory: str) -> bool:
    """Return whether the directory may hold files of two runs: their exchange is under way, or was killed."""
    return files.exists(f"{directory}/{STAGING}/{MARKER}")


def is_output_unchanged(directory: str, name: str, location: str) -> bool:
    """Return whether the file at `location` has the checksum that the marker of `directory` lists for `name`."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        return json.loads(files.read_bytes(f"{directory}/{MARKER}"))["files"][name] == files.checksum(location)
    return False


def real_location(location: str) -> str:
    """The same for every path to one file."""
    return location if files.is_remote(location) else os.path.realpath(files.local_path(location))


def _move(source: str, target: str) -> None:
    system, path = files.filesystem(source)
    if files.is_remote(source):
        system.cp_file(path, files.filesystem(target)[1])  # `mv` would read a name with [ or * as a pattern.
        system.rm_file(path)
    else:
        shutil.move(path, files.local_path(target))


def hidden_folder_beside(location: str) -> str:
    """Where the marker of a lone table lives."""
    folder, name = posixpath.split(location)
    return posixpath.join(folder, f".{name}.scb")


def write_json(path: Path, content: object) -> None:
    path.write_text(json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n", "utf-8")
