"""The summary page of a labeling run. It is drawn in HTML, as loading matplotlib takes longer than labeling a file."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from scb_dask.corpus.labels import in_order
from scb_dask.errors import amount
from scb_dask.labeling.aggregation import format_duration, format_percent
from scb_dask.labeling.names import shared_folder
from scb_dask.labeling.tally import Tally
from scb_dask.model.trained import Model
from scb_dask.report.colours import class_colours
from scb_dask.report.html import TEMPLATES
from scb_dask.report.share_tables import file_names, group_table, whole_table
from scb_dask.report.speech_time import Groups, SpeechTime
from scb_dask.report.wording import title
from scb_dask.tables import write_table

# A few percent of audio just like the training clips is flagged too.
WORRYING_SHARE = 0.2
# The page lists every group of a table up to this many. Of more, it shows the largest, and each class's leaders.
MOST_LISTED = 40
LARGEST = 10
LEADERS = 5
# One segment would make a tiny group lead. So a leader has this much speech, or as much as the median group.
LEADERS_SECONDS = 30
MOST_SECTIONS = 12
LISTED_SKIPPED = 200
LONGEST_NAME = 80


class Line(NamedTuple):
    name: str
    seconds: float
    shares: list[float]
    guessed: float


class Section(NamedTuple):
    """What the page shows of one table."""

    heading: str
    file: str
    groups: int
    lines: list[Line]
    leaders: dict[str, list[Line]]
    leaders_seconds: float


def write_summary(
    folder: Path,
    pieces: Iterable[pd.DataFrame],
    classes: Sequence[str],
    model: Model,
    *,
    by: Sequence[str] | Mapping[str, str] = (),
    notes: Sequence[str] = (),
    checked: Mapping[str, Any] | None = None,
) -> None:
    """Write summary.html, and its tables to shares/, from a run's segments.

    `by` names the columns that came from the input table, or maps them to their headings. `checked` is what answers
    say of the run: `shares` and `accuracy`, each figure with its `estimate`, `low` and `high`.
    """
    headings = {"file": "recording", "speaker": "speaker"} | (
        dict(by) if isinstance(by, Mapping) else {name: name for name in by}
    )
    time = SpeechTime(classes, list(headings)[1:])
    for piece in pieces:
        time.add(piece)
    whole = whole_table(time, checked)
    write_table(str(folder / "shares/all.csv"), [whole])
    recordings, sections = time.by("file"), []
    for (column, heading), file in zip(headings.items(), file_names(headings.values()), strict=True):
        groups = recordings if column == "file" else time.by(column)
        if (groups.names != "").any():
            table = group_table(groups, column if column == "file" else heading, time.classes)
            write_table(str(folder / "shares" / file), table)
            sections.append(_section(groups, heading, file, classes, is_recordings=column == "file"))
    skipped = recordings.names[recordings.segments == 0]
    # Answers say how well the model does on this audio, however unfamiliar it is.
    warning = "" if checked else _unfamiliar_text(time.unfamiliar, time.segments.sum())
    page = TEMPLATES.get_template("labels.html").render(
        time=time,
        whole=whole.to_dict("records"),
        checked=checked,
        sections=sections[:MOST_SECTIONS],
        more_files=[section.file for section in sections[MOST_SECTIONS:]],
        recordings=len(recordings.names),
        timeline=time.timeline.to_dict("records"),
        skipped=len(skipped),
        reasons=time.reasons(skipped[:LISTED_SKIPPED]),
        notes=[*notes, warning] if warning else notes,
        colours=class_colours(filter(None, whole["label"])),
        model=title(model.about["best"]),
        amount=amount,
        clock=format_duration,
        percent=format_percent,
    )
    (folder / "summary.html").write_text(page, "utf-8")


def unfamiliar_text(tally: Tally) -> str:
    return _unfamiliar_text(tally.unfamiliar, tally.judged)


def _unfamiliar_text(unfamiliar: int, judged: int) -> str:
    if not unfamiliar:
        return ""
    lead = f"Unlike the training audio: {unfamiliar:,} of {judged:,} segments (column 'unfamiliar')."
    if unfamiliar / judged <= WORRYING_SHARE:
        return lead
    return f"{lead} Models transfer badly to such audio: check a sample before relying on these labels."


def _section(groups: Groups, heading: str, file: str, classes: Sequence[str], is_recordings: bool) -> Section:
    speech = groups.speech
    spoken = np.flatnonzero(speech > 0)
    folder = (
        shared_folder(groups.names if len(spoken) == len(speech) else groups.names[spoken]) if is_recordings else ""
    )

    def line(group: np.integer) -> Line:
        name = groups.names[group].removeprefix(folder)
        if len(name) > LONGEST_NAME:
            name = f"{name[: LONGEST_NAME // 2]}…{name[-LONGEST_NAME // 2 :]}"
        shares = (groups.seconds[group] / speech[group]).tolist()
        return Line(name, speech[group], shares, groups.guessed_seconds[group] / speech[group])

    if len(spoken) <= MOST_LISTED:
        order = in_order(groups.names[spoken])
        listed = sorted(spoken, key=lambda group: order.index(groups.names[group]))
        return Section(heading, file, len(spoken), list(map(line, listed)), {}, 0)
    least = min(LEADERS_SECONDS, float(np.median(speech[spoken])))
    leaders = {}
    for position, name in enumerate(classes):
        able = np.flatnonzero((speech >= least) & (groups.seconds[:, position] > 0))
        ranked = np.lexsort([-speech[able], -groups.seconds[able, position] / speech[able]])
        leaders[name] = list(map(line, able[ranked[:LEADERS]]))
    largest = np.argsort(-speech, kind="stable")[:LARGEST]
    return Section(heading, file, len(spoken), list(map(line, largest)), leaders, least)
