"""Compare two recordings exactly, and classify each difference as one of value or of wording."""

import difflib
import hashlib
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from readers import CHECKSUM_PREFIX_LENGTH, Prose, read_output

# Digits that follow a letter are part of a name, as in IS09.
NUMBER_PATTERN = re.compile(r"(?<![\w.])[-−]?\d+(?:\.\d+)*(?:e[-+]?\d+)?")
MAX_REPORTED_PER_FILE = 5
MAX_DIFF_LINES = 12
MAX_LINE_LENGTH = 200


class Difference(NamedTuple):
    # The path within the output, such as `.columns.label[3]`.
    location: str
    description: str
    is_wording: bool = False
    file: str = ""


def format_line_diff(expected: str, actual: str) -> str:
    lines = list(difflib.unified_diff(expected.splitlines(), actual.splitlines(), n=0, lineterm=""))[2:]
    changed_lines = [line[:MAX_LINE_LENGTH] for line in lines if not line.startswith("@@")]
    return "".join(f"\n      {line}" for line in changed_lines[:MAX_DIFF_LINES])


def compare_prose(expected: Prose, actual: Prose, location: str) -> Iterator[Difference]:
    """Numbers are values. So is a chart's geometry, unless its text changed too, which can move the layout."""
    if expected.text != actual.text:
        is_wording = NUMBER_PATTERN.findall(expected.text) == NUMBER_PATTERN.findall(actual.text)
        description = "text differs" if is_wording else "numbers in text differ"
        yield Difference(location, description + format_line_diff(expected.text, actual.text), is_wording)
    elif NUMBER_PATTERN.findall(expected.attributes) != NUMBER_PATTERN.findall(actual.attributes):
        yield Difference(location, "geometry differs" + format_line_diff(expected.attributes, actual.attributes))
    elif expected.source != actual.source:
        yield Difference(location, "markup differs" + format_line_diff(expected.source, actual.source), True)


def compare_arrays(expected: np.ndarray, actual: np.ndarray, location: str) -> Iterator[Difference]:
    if (expected.dtype, expected.shape) != (actual.dtype, actual.shape):
        yield Difference(location, f"{expected.dtype}{expected.shape} -> {actual.dtype}{actual.shape}")
        return
    is_different = expected != actual
    if expected.dtype.kind == "f":
        is_different &= ~(np.isnan(expected) & np.isnan(actual))
    if is_different.any():
        index = tuple(np.argwhere(is_different)[0].tolist())
        first = f"first at {index}: {expected[index]!s} -> {actual[index]!s}"
        yield Difference(location, f"{is_different.sum()} of {expected.size} elements differ, {first}")


def compare_values(expected: Any, actual: Any, location: str = "") -> Iterator[Difference]:
    """Types must match, so 1, 1.0 and True all differ. NaN equals NaN, and the order of keys is ignored."""
    if type(expected) is not type(actual):
        yield Difference(location, f"{expected!r:.80} -> {actual!r:.80}")
    elif isinstance(expected, dict):
        for key in expected | actual:
            if key in expected and key in actual:
                yield from compare_values(expected[key], actual[key], f"{location}.{key}")
            else:
                yield Difference(f"{location}.{key}", "removed" if key in expected else "added")
    elif isinstance(expected, list):
        if len(expected) != len(actual):
            yield Difference(location, f"length {len(expected)} -> {len(actual)}")
        for index, items in enumerate(zip(expected, actual, strict=False)):
            yield from compare_values(*items, f"{location}[{index}]")
    elif isinstance(expected, np.ndarray):
        yield from compare_arrays(expected, actual, location)
    elif isinstance(expected, Prose):
        yield from compare_prose(expected, actual, location)
    elif repr(expected) != repr(actual):
        yield Difference(location, f"{expected!r:.{MAX_LINE_LENGTH}} -> {actual!r:.{MAX_LINE_LENGTH}}")


def list_outputs(recording: Path, names: Iterable[str]) -> set[Path]:
    """Return the relative paths of the scenarios' files and stores.

    `LABELS.run/work` is omitted. It is a private cache whose file names and batches vary. Its embeddings are
    compared as part of segments.parquet, and the scenario `label_long` resumes from its journal.
    """
    paths = set()
    for name in names:
        for directory, subdirectories, files in (recording / name).walk():
            stores = [entry for entry in subdirectories if entry.endswith(".zarr")]
            excluded = [*stores, "work"] if directory.suffix == ".run" else stores
            subdirectories[:] = [entry for entry in subdirectories if entry not in excluded]
            paths.update((directory / entry).relative_to(recording) for entry in [*files, *stores])
    return paths


def compute_checksums(recording: Path) -> set[str]:
    """Return the SHA-256 of each output file, both whole and as a prefix."""
    paths = [recording / path for path in list_outputs(recording, [""])]
    checksums = {hashlib.sha256(path.read_bytes()).hexdigest() for path in paths if path.is_file()}
    return checksums | {checksum[:CHECKSUM_PREFIX_LENGTH] for checksum in checksums}


def read_raw_content(path: Path) -> bytes | dict[str, Any]:
    """Return the bytes of a file, or of each file in a directory. Identical outputs need no parsing."""
    return {child.name: read_raw_content(child) for child in path.iterdir()} if path.is_dir() else path.read_bytes()


def compare_recordings(baseline: Path, candidate: Path, names: list[str]) -> tuple[list[Difference], int]:
    """Return the differences in the scenarios `names`, and the number of outputs compared."""
    expected_paths, actual_paths = list_outputs(baseline, names), list_outputs(candidate, names)
    expected_checksums, actual_checksums = compute_checksums(baseline), compute_checksums(candidate)
    differences = []
    for path in sorted(expected_paths | actual_paths):
        if path not in expected_paths or path not in actual_paths:
            differences.append(Difference("", "removed" if path in expected_paths else "added", file=str(path)))
        elif read_raw_content(baseline / path) != read_raw_content(candidate / path):
            expected = read_output(baseline / path, expected_checksums)
            actual = read_output(candidate / path, actual_checksums)
            differences += [difference._replace(file=str(path)) for difference in compare_values(expected, actual)]
    return differences, len(expected_paths | actual_paths)


def format_report(differences: list[Difference], show_wording: bool) -> str:
    """Return the differences grouped by file, and then the count of each class."""
    lines = []
    shown = (difference for difference in differences if show_wording or not difference.is_wording)
    for file, group in itertools.groupby(shown, lambda difference: difference.file):
        file_differences = sorted(group, key=lambda difference: difference.is_wording)
        lines.append(file)
        for location, description, is_wording, _ in file_differences[:MAX_REPORTED_PER_FILE]:
            lines.append(f"  {'wording' if is_wording else 'VALUE'} {location}: {description}")
        if len(file_differences) > MAX_REPORTED_PER_FILE:
            lines.append(f"  and {len(file_differences) - MAX_REPORTED_PER_FILE} more")
    wording_count = sum(difference.is_wording for difference in differences)
    return "\n".join([*lines, f"Differences: {len(differences) - wording_count} of value, {wording_count} of wording."])
