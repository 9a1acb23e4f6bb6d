"""Job files: a command and its settings in TOML."""

import os
import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w

from scb_dask.errors import ScbError, canonical, suggestion
from scb_dask.provenance import MARKER
from scb_dask.ready_made import is_ready_made
from scb_dask.settings import COMMANDS, Computing, Settings, Writing
from scb_dask.settings.values import is_data_frame

PATH_KEYS = (
    *("corpus", "model", "inputs", "out", "store", "test", "folds", "segments", "audio_root"),
    *("labels", "answers", "table", "noise_folder", "room_folder"),
    *("tls_ca_file", "tls_cert", "tls_key"),
)
LARGEST_JOB_FILE = 32 * 10**6

# The commands that save their job in a results folder, and what that folder's name adds to --out.
FOLDER_SUFFIXES = {"search": "", "compare": "", "score": "", "label": ".run", "adapt": ".run"}
SAVED_NAME = "job.toml"
SAVED_HEADER = "# Saved by scb. With no `out`, it repeats the run in the results folder that holds it."


@dataclass(frozen=True)
class Job:
    path: Path
    command: str
    # Relative paths already start from the file's folder.
    options: dict[str, Any]
    # Options that a saved job could not hold, and without which it would be another job.
    needs: list[str]
    has_saved_header: bool

    def completed(self, arguments: Sequence[object], overrides: Mapping[str, Any]) -> dict[str, Any]:
        """The options to run with. `arguments` fill those that the file leaves open."""
        kind = COMMANDS[self.command]
        options = self.options
        recorded = self._original_folder()
        if recorded:
            options = _map_paths(options, lambda path: self._moved_along(recorded, path))
            del options["out"]
            if "out" not in overrides:
                self._refuse_if_edited(recorded)
        options = options | _fill(kind.positional, options, arguments) | dict(overrides)
        if "out" not in options and (recorded or (self.has_saved_header and self._marker.exists())):
            options["out"] = self._own_output()
        for name in self.needs:
            if name not in options:
                raise ScbError(f"{self.path} was saved without {name}, which was a DataFrame. Give {kind.flag(name)}.")
        return options

    @property
    def _marker(self) -> Path:
        return self.path.with_name(MARKER)

    def _original_folder(self) -> str | None:
        """Jobs without the header were saved with their `out`. If such results were copied or moved: from where."""
        out = self.options.get("out")
        if self.has_saved_header or self.path.name != SAVED_NAME or self.command not in FOLDER_SUFFIXES:
            return None
        if not isinstance(out, str) or not (os.path.isabs(out) or "://" in out):
            return None
        recorded = out + FOLDER_SUFFIXES[self.command]
        if _within(recorded, os.path.abspath(self.path.parent)) == ".":
            return None
        # `cp run/* copy` leaves the marker behind.
        is_unmarked_copy = self.path.with_name("summary.json").exists() and Path(recorded, MARKER).exists()
        return recorded if self._marker.exists() or is_unmarked_copy else None

    def _moved_along(self, recorded: str, path: str) -> str:
        relative = _within(recorded, path)
        return path if relative == path else os.path.join(self.path.parent, relative)

    def _refuse_if_edited(self, recorded: str) -> None:
        """An `out` that holds no results is where a moved folder was, or else the user's new choice."""
        if "://" in recorded or Path(recorded, MARKER).exists():
            return
        if self.path.stat().st_mtime > self._marker.stat().st_mtime:
            raise ScbError(f"{self.path} lies among results, but names {recorded}. Choose where to write with --out.")

    def _own_output(self) -> str:
        folder = os.path.abspath(self.path.parent)
        suffix = FOLDER_SUFFIXES.get(self.command, "")
        out = folder.removesuffix(suffix)
        if suffix and (out == folder or not Path(out).suffix):
            raise ScbError(f"{folder} is not named after a table, as labels.csv.run is. Name the table with --out.")
        return out


def read_job(job: str | os.PathLike[str]) -> Job:
    path = Path(job).expanduser()
    try:
        with path.open("rb") as file:
            content = file.read(LARGEST_JOB_FILE + 1)
        if len(content) > LARGEST_JOB_FILE:
            raise ScbError(
                f"{job} is past the limit of {LARGEST_JOB_FILE // 10**6} MB for a job file. List the audio in a table."
            )
        text = content.decode("utf-8-sig")
        options = normalise_keys(tomllib.loads(text), str(job))
    except (OSError, ValueError, RecursionError) as error:
        raise ScbError(f"Cannot read the job file {job}: {error}. It must be TOML, saved as UTF-8.") from None
    if "command" not in options:
        raise ScbError(f"{job} has no key 'command'. Add one, such as command = \"search\".")
    command = canonical(str(options.pop("command")), COMMANDS, "command")
    needs = str(options.pop("needs", "")).split()
    known = COMMANDS[command].model_fields
    for key in [*options, *needs]:
        if key not in known:
            raise ScbError(f"{job}: unknown key '{key}'. {suggestion(key, known)}")

    def from_job_folder(entry: str) -> str:
        if entry.startswith("~") or "://" in entry:
            return entry
        return os.path.join(os.path.dirname(path), entry)

    return Job(path, command, _map_paths(options, from_job_folder), needs, SAVED_HEADER in text)


def normalise_keys(options: Mapping[str, Any], source: str) -> dict[str, Any]:
    """Return `options` with underscores for the hyphens in its keys. `source` names it in an error."""
    normalised = {}
    for key, value in options.items():
        if (name := key.replace("-", "_")) in normalised:
            raise ScbError(f"{source} sets '{name}' twice, with hyphens and with underscores. Keep one.")
        normalised[name] = value
    return normalised


def job_text(settings: Settings) -> str:
    """A job file that repeats a run, also in a copy of its results.

    It leaves out where the run took place, as cluster options can hold secrets, and the permission to overwrite.
    """
    from scb_dask.files import locate

    command = type(settings).__name__.lower()
    frames = [name for name, value in settings if _holds_data_frame(value)]
    left_out = {*Computing.model_fields, *Writing.model_fields, *frames}
    options = settings.model_dump(exclude=left_out, exclude_none=True)
    options = _map_paths({key: value for key, value in options.items() if value is not False and value != {}}, locate)
    if getattr(settings, "device", None) == "cuda" and "precision" in type(settings).model_fields:
        options.setdefault("precision", "float32")  # The default depends on the device, which is left out.
    comments = []
    if command in FOLDER_SUFFIXES:
        folder = options.pop("out") + FOLDER_SUFFIXES[command]
        options = _map_paths(options, lambda path: _within(folder, path))
        comments.append(SAVED_HEADER)
    for name in frames:
        comments.append(f"# {settings.flag(name)} held a DataFrame, so it is left open. Give it when you run this.")
    if frames:
        options["needs"] = " ".join(frames)
    return "".join(f"{line}\n" for line in comments) + tomli_w.dumps({"command": command} | options)


def _holds_data_frame(value: object) -> bool:
    if isinstance(value, list):
        return any(map(is_data_frame, value))
    return is_data_frame(value)


def _within(folder: str, path: str) -> str:
    """A location relative to the folder if it lies there, and otherwise as it is."""
    candidates = [(folder, path)]
    # A link may hide that it does. That matters only for what is written to, and a store is a folder.
    if os.path.isdir(path):
        candidates.append((os.path.realpath(folder), os.path.realpath(path)))
    for parent, child in candidates:
        if child == parent:
            return "."
        if child.startswith(f"{parent}/"):
            return child.removeprefix(f"{parent}/")
    return path


def _map_paths(options: dict[str, Any], change: Callable[[str], str]) -> dict[str, Any]:
    """The options, with each path among them changed."""

    def changed(key: str, value: Any) -> Any:
        if isinstance(value, list):
            return [changed(key, entry) for entry in value]
        if not isinstance(value, str):
            return value
        if key == "folds" and (value.lower() in ("loso", "corpus") or value.isdecimal()):
            return value
        if key == "model" and is_ready_made(value):
            return value
        return change(value)

    return options | {key: changed(key, options[key]) for key in PATH_KEYS if key in options}


def _fill(positional: Sequence[str], options: dict[str, Any], arguments: Sequence[object]) -> dict[str, Any]:
    """Arguments go to the names that the file leaves open, and the last name takes the rest."""
    rest = list(arguments)
    if rest and not positional:
        raise ScbError(f"This job takes no further argument, but got {rest[0]}.")
    filled: dict[str, Any] = {}
    for name in positional[:-1]:
        if rest and name not in options:
            filled[name] = rest.pop(0)
    if rest:
        filled[positional[-1]] = rest if len(rest) > 1 else rest[0]
    return filled
