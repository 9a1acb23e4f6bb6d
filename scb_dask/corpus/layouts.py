"""Labels and speakers from paths: the naming rules of public corpora, a folder per label, or a user's pattern."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from posixpath import basename, dirname, splitext
from typing import NamedTuple

import pandas as pd

from scb_dask.corpus.folders import AUDIO_EXTENSIONS, extension
from scb_dask.corpus.splits import PART
from scb_dask.errors import ScbError, canonical, some_of


@dataclass(frozen=True)
class Layout:
    """A public corpus's naming rule, matched against the end of a path without its extension."""

    rule: str
    labels: Mapping[str, str]
    speaker: Callable[[str], str] = str.upper
    # What identifies a recording, so that a second file of it is a copy: the base name, the rule's groups, or nothing.
    recording: str = "{name}"
    # Files that come with the corpus and are not speech.
    not_speech: str | None = None


def _codes(codes: str, labels: str) -> dict[str, str]:
    return dict(zip(codes.split(), labels.split(), strict=True))


LAYOUTS = {
    "emodb": Layout(
        r"(?P<speaker>\d\d)[ab]\d\d(?P<label>[wleaftn])[a-z]",
        _codes("w l e a f t n", "anger boredom disgust fear happiness sadness neutral"),
        not_speech=r"(^|/)laryngo/",
    ),
    "savee": Layout(
        r"(?P<speaker>dc|je|jk|kl)[/_]?(?P<label>sa|su|[adfhn])0?(?P<take>\d\d?)",
        _codes("a d f h n sa su", "anger disgust fear happiness neutral sadness surprise"),
        # The video release has DC/a1.avi for DC/a01.wav.
        recording="{speaker}{label}{take}",
    ),
    "rml": Layout(
        r"(?P<speaker>s\d+)/(?:(?!s\d+/)[^/]+/)*(?P<label>an|di|fe|ha|sa|su)\d+[^/]*",
        _codes("an di fe ha sa su", "anger disgust fear happiness sadness surprise"),
        speaker=str.lower,
        recording="",
    ),
    "ravdess": Layout(
        r"0[123]-(?P<recording>0[12]-(?P<label>0[1-8])-0[12]-0[12]-0[12]-(?P<speaker>\d\d))",
        _codes("01 02 03 04 05 06 07 08", "neutral calm happiness sadness anger fear disgust surprise"),
        recording="{recording}",
        not_speech=r"(^|/)(0\d-02|02-0\d)(-\d\d){5}\.",
    ),
    "crema-d": Layout(
        r"(?P<speaker>\d{4})_[a-z]{3}_(?P<label>ang|dis|fea|hap|neu|sad)_[a-z]{1,2}",
        _codes("ang dis fea hap neu sad", "anger disgust fear happiness neutral sadness"),
    ),
    "tess": Layout(
        r"(?P<speaker>[oy]af?)_[^/_]+_(?P<label>angry|disgust|fear|happy|neutral|ps|sad)",
        _codes("angry disgust fear happy neutral ps sad", "anger disgust fear happiness neutral surprise sadness"),
        speaker=lambda code: f"{code[0].upper()}AF",
    ),
}
FOLDERS, UNLABELLED = "folders", "unlabelled"
# In these corpora the folders follow the emotions, but are not labels that a user chose.
OWN_FOLDERS = ("tess", "rml")
EMOTION_WORD = re.compile(
    r"ang(er|ry)?|bored(om)?|calm|disgust(ed)?|fear(ful)?|happ(y|iness)|joy|neutral|sad(ness)?|surprised?", re.I
)
NOT_A_LABEL = re.compile(
    rf"{PART.pattern}|(speaker|spk|talker|actor|sub(j|ject)?|participant|ses(sion)?|fold)[ _-]?\d+", re.I
)


class Naming(NamedTuple):
    """What a path says. An empty label or speaker is unknown."""

    label: str = ""
    speaker: str = ""
    layout: str = UNLABELLED
    recording: str = ""


UNNAMED = Naming()


def recognise(paths: Sequence[str], root_name: str, forced: str | None, notes: list[str]) -> list[Naming]:
    """The naming of each path below a folder."""
    if forced:
        forced = canonical(forced, dict.fromkeys([*LAYOUTS, FOLDERS, UNLABELLED]), "layout")
    if forced == UNLABELLED:
        return [UNNAMED] * len(paths)
    rules = {
        name: re.compile(f"/(?:{layout.rule})$", re.I)
        for name, layout in LAYOUTS.items()
        if forced in (None, FOLDERS, name)
    }
    named = [_by_rule(f"/{root_name}/{splitext(path)[0]}", rules) for path in paths]
    matched = sum(bool(naming.label) for naming in named)
    if forced in LAYOUTS:
        if not matched:
            raise ScbError(f"No file is named as in {forced}: the first is {paths[0]}. Try --pattern, or a table.")
        return named
    if matched <= len(paths) / 2:
        labels = _folder_labels(paths, bool(forced))
        namings = {label: Naming(label, "", FOLDERS if label else UNLABELLED) for label in set(labels)}
        return [namings[label] for label in labels]
    if forced or _sorted_by_hand(paths, named):
        notes.append("Labels come from the folders and speakers from the file names. --layout chooses otherwise.")
        labels = _folder_labels(paths, forced=True)
        return [Naming(label, naming.speaker, FOLDERS) for label, naming in zip(labels, named, strict=True)]
    return named


def named_as(layout: str, uris: pd.Series) -> pd.Series:
    """Which of the files follow a public corpus's naming rule."""
    without_groups = re.sub(r"\(\?P<\w+>", "(?:", LAYOUTS[layout].rule)
    return uris.str.contains(rf"/(?:{without_groups})(?:\.[^./]+)?$", case=False)


def redundant(paths: Sequence[str], named: Sequence[Naming], notes: list[str]) -> set[int]:
    """Positions of a public corpus's files that are not speech, or that repeat a recording."""
    rules = {name: re.compile(layout.not_speech, re.I) for name, layout in LAYOUTS.items() if layout.not_speech}
    other = {i for i, path in enumerate(paths) if named[i].layout in rules and rules[named[i].layout].search(path)}
    if len(other) == len(paths):
        other = set()  # The user pointed at exactly these.
    preference = {suffix: rank for rank, suffix in enumerate(AUDIO_EXTENSIONS)}
    forms = defaultdict(list)
    for index, naming in enumerate(named):
        if naming.recording and index not in other:
            forms[naming.recording].append((preference.get(extension(paths[index]), len(preference)), index))
    copies = {index for group in forms.values() for _, index in sorted(group)[1:]}
    for why, left_out in {
        "are song, silent video or throat signals": other,
        "repeat a recording's name": copies,
    }.items():
        if left_out:
            notes.append(f"Left out {len(left_out)} files that {why}, such as {paths[min(left_out)]}.")
    return other | copies


def compile_pattern(pattern: str) -> re.Pattern[str]:
    """`{speaker}`, `{label}` and `*` each match within one name. A regular expression with named groups also works."""
    parts = {"{speaker}": "(?P<speaker>[^/]+?)", "{label}": "(?P<label>[^/]+?)", "*": "[^/]*?"}
    pieces = re.split(r"(\{speaker\}|\{label\}|\*)", pattern)
    simple = "(?:^|/)" + "".join(parts.get(piece) or re.escape(piece) for piece in pieces) + r"(?:\.[^./]+)?$"
    try:
        compiled = re.compile(pattern) if "(?P<" in pattern else re.compile(simple, re.I)
    except re.error as error:
        raise ScbError(f"--pattern is not valid: {error}. An example: '{{speaker}}/{{label}}_*.wav'.") from None
    if not {"speaker", "label"} & set(compiled.groupindex):
        raise ScbError("--pattern names neither {speaker} nor {label}. An example: '{speaker}/{label}_*.wav'.")
    return compiled


def describe(named: Sequence[Naming]) -> str:
    counts = Counter(naming.layout for naming in named if naming.label)
    return some_of(sorted(counts)) or UNLABELLED


def _by_rule(stem: str, rules: Mapping[str, re.Pattern[str]]) -> Naming:
    for name, rule in rules.items():
        if match := rule.search(stem):
            layout = LAYOUTS[name]
            recording = layout.recording.format(name=basename(stem), **match.groupdict()).lower()
            return Naming(layout.labels[match["label"].lower()], layout.speaker(match["speaker"]), name, recording)
    return UNNAMED


def _sorted_by_hand(paths: Sequence[str], named: Sequence[Naming]) -> bool:
    """Whether files of a public corpus were put into folders that are labels."""
    folders = [basename(dirname(path)) for path in paths]
    if len(set(folders)) < 2 or any(naming.layout in OWN_FOLDERS for naming in named):
        return False
    if all(folder.upper() == naming.speaker for naming, folder in zip(named, folders, strict=True) if naming.label):
        return False
    if all(map(EMOTION_WORD.fullmatch, set(folders))):
        return True
    pairs = {(naming.label, folder) for naming, folder in zip(named, folders, strict=True) if naming.label}
    names = {folder for _, folder in pairs}
    follows_emotions = len(pairs) == len({label for label, _ in pairs}) and len(names) > 1
    return follows_emotions and not any(map(NOT_A_LABEL.fullmatch, names))


def _folder_labels(paths: Sequence[str], forced: bool) -> list[str]:
    """The folder level that holds the labels: the only one that varies, or the only one of emotion words."""
    parts = {folder: folder.split("/")[:-1] for folder in set(map(_folder_of, paths))}
    names: dict[int, set[str]] = defaultdict(set)
    for folders in parts.values():
        for level, name in enumerate(folders):
            names[level].add(name)
    levels = sorted(level for level in names if len(names[level]) > 1)
    plausible = [level for level in levels if not all(map(NOT_A_LABEL.fullmatch, names[level]))]
    if len(plausible) > 1:
        plausible = [level for level in plausible if any(map(EMOTION_WORD.fullmatch, names[level]))]
    if len(plausible) != 1 and not (forced and names):
        return [""] * len(paths)
    level = (plausible or levels or [0])[0]
    labels = {folder: own[level] if level < len(own) else "" for folder, own in parts.items()}
    return [labels[_folder_of(path)] for path in paths]


def _folder_of(path: str) -> str:
    """With its slash."""
    return path[: path.rfind("/") + 1]
