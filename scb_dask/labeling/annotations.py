"""One recording's labels for Praat, ELAN and Audacity."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from posixpath import commonpath, dirname, splitext

from scb_dask import files
from scb_dask.labeling.rows import Row

# With its extension, a name must fit in 255 bytes.
LONGEST_NAME_BYTES = 255 - len(".TextGrid")


def write_textgrid(path: Path, rows: Sequence[Row], seconds: float) -> None:
    from praatio import textgrid

    tiers: dict[str, list[tuple[float, float, str]]] = defaultdict(list)
    for row in rows:
        name = " ".join(["emotion", *_voice(row)])
        # A tier cannot hold intervals that overlap.
        while tiers[name] and tiers[name][-1][1] > row["start"] + 1e-4:
            name += "+"
        tiers[name].append((max([row["start"], *(last[1] for last in tiers[name][-1:])]), row["end"], row["label"]))
    grid = textgrid.Textgrid(0, seconds)
    for name, intervals in sorted(tiers.items()) or [("emotion", [])]:
        grid.addTier(textgrid.IntervalTier(name, intervals, 0, seconds))
    grid.save(str(path), "long_textgrid", includeBlankSpaces=True)


def write_audacity(path: Path, rows: Sequence[Row], seconds: float) -> None:
    texts = (" ".join(" ".join([row["label"], *_voice(row)]).split()) for row in rows)
    lines = (f"{row['start']:.6f}\t{row['end']:.6f}\t{text}\n" for row, text in zip(rows, texts, strict=True))
    path.write_text("".join(lines), "utf-8")


def _voice(row: Row) -> list[str]:
    words = []
    if row["speaker"]:
        words.append(f"({row['speaker']})")
    if row["channel"]:
        words.append(f"(channel {row['channel']})")
    return words


# name -> (extension, a writer of labelled rows in order of time)
ANNOTATIONS: dict[str, tuple[str, Callable[[Path, Sequence[Row], float], None]]] = {
    "textgrid": (".TextGrid", write_textgrid),
    "audacity": (".txt", write_audacity),
}


def annotation_names(uris: Sequence[str]) -> list[str]:
    """Each recording's path below their common folder. The extension stays only where it tells two apart."""
    paths = [files.printable(files.local_path(uri)).rpartition("://")[2] for uri in uris]
    paths = ["/".join(part for part in path.split("/") if part not in ("", "..")) for path in paths]
    common = commonpath([dirname(path) for path in paths])
    names = [path.removeprefix(common).lstrip("/") for path in paths]
    # Some file systems ignore letter case.
    stems = Counter(splitext(name)[0].casefold() for name in names)
    names = [splitext(name)[0] if stems[splitext(name)[0].casefold()] == 1 else name for name in names]
    return [files.local_path("/".join(map(_short_enough, name.split("/")))) for name in names]


def _short_enough(name: str) -> str:
    if len(name.encode()) <= LONGEST_NAME_BYTES:
        return name
    ending = f"~{files.token(name)}"
    return name.encode()[: LONGEST_NAME_BYTES - len(ending)].decode(errors="ignore") + ending
