"""The summary page of a labeling run that gives numbers."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from scb_dask.errors import amount
from scb_dask.labeling.tally import Tally
from scb_dask.model.trained import Model
from scb_dask.report.html import TEMPLATES
from scb_dask.report.labels_page import MOST_LISTED, MOST_SECTIONS, unfamiliar_text
from scb_dask.report.share_tables import file_names
from scb_dask.report.speech_time import MOST_PARTS
from scb_dask.report.wording import duration, title
from scb_dask.tables import write_table

COUNTS = ["segments", "seconds"]


class Means:
    """Of each target by speech time, for each recording, speaker and value of a column. Memory grows with those."""

    def __init__(self, targets: Sequence[str]) -> None:
        self._targets = list(targets)
        self._parts: list[tuple[str, list[pd.DataFrame]]] = []

    def add(self, table: pd.DataFrame, others: pd.DataFrame) -> None:
        keys = [table["file"].rename("recording"), table["speaker"], *(column for _, column in others.items())]
        self._parts = self._parts or [(str(key.name), []) for key in keys]
        table = table.dropna(subset=self._targets)
        seconds = table["end"] - table["start"]
        sums = table[self._targets].mul(seconds, axis=0).assign(segments=1, seconds=seconds)
        for key, (_, parts) in zip(keys, self._parts, strict=True):
            parts.append(sums.groupby(key[table.index].fillna("").to_numpy(), sort=False).sum())
            if len(parts) > MOST_PARTS:
                parts[:] = [_added(parts)]

    def overall(self) -> pd.Series:
        sums = _added(self._parts[0][1]).sum()
        return sums[self._targets] / sums["seconds"]

    def tables(self) -> list[tuple[str, pd.DataFrame]]:
        """Each with its heading. A column that is always blank has none."""
        found = []
        for heading, parts in self._parts:
            sums = _added(parts)
            if (sums.index != "").any():
                table = pd.concat([sums[COUNTS].round(3), sums[self._targets].div(sums["seconds"], axis=0)], axis=1)
                found.append((heading, table.reset_index(names=f"input_{heading}" if heading in table else heading)))
        return found


def _added(parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(parts).groupby(level=0, sort=False).sum()


def write_means(folder: Path, means: Means, model: Model, tally: Tally, notes: Sequence[str]) -> None:
    """Write summary.html, and its tables to means/."""
    tables, sections = means.tables(), []
    for (heading, table), file in zip(tables, file_names(heading for heading, _ in tables), strict=True):
        write_table(str(folder / "means" / file), [table])
        shown = table if len(table) <= MOST_LISTED else table.nlargest(MOST_LISTED, "seconds")
        sections.append((heading, file, len(table), list(shown.columns), shown.to_numpy().tolist()))
    page = TEMPLATES.get_template("means.html").render(
        overall=means.overall(),
        sections=sections[:MOST_SECTIONS],
        tally=tally,
        notes=list(filter(None, [*notes, unfamiliar_text(tally)])),
        model=title(model.about["best"]),
        amount=amount,
        duration=duration,
    )
    (folder / "summary.html").write_text(page, "utf-8")
