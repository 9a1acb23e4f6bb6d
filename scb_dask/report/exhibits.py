"""A table or figure of a study's report, and the forms that several share."""

from typing import NamedTuple

import pandas as pd

from scb_dask.report import figures
from scb_dask.report.measures import BESIDE, NAMES, criterion_of, factor

# A larger heat map could not be read, and would take minutes to draw. Its table is shown instead.
MOST_DRAWN_CELLS = 1000


class Exhibit(NamedTuple):
    """Its table is saved under `name`, and so is its figure. The page shows the figure if there is one."""

    name: str
    caption: str
    table: pd.DataFrame | None = None
    svg: str | None = None
    digits: int = 1
    folded: bool = False
    # What a reader needs to understand the table. It goes under the LaTeX table too, which has no caption.
    key: str = ""
    # Whether the page shows the table beside the figure.
    with_table: bool = False


def with_bounds(rows: pd.DataFrame, measure: str) -> pd.DataFrame:
    """A measure and its interval, as they are shown."""
    name = NAMES.get(measure, measure)
    table = factor(measure) * rows[[measure, f"{measure}_low", f"{measure}_high"]].astype(float)
    return table.set_axis([name, f"{name} low", f"{name} high"], axis=1)


def scores_table(rows: pd.DataFrame) -> pd.DataFrame:
    criterion, *others = BESIDE[criterion_of(dict.fromkeys(rows.columns))]
    table = with_bounds(rows, criterion).assign(**{NAMES[name]: factor(name) * rows[name] for name in others})
    return table.set_axis(pd.Index(rows["title"], name="candidate"))


def heat_map(
    table: pd.DataFrame, text: pd.DataFrame | None = None, scale: tuple[float, float] | None = None, places: int = 1
) -> str | None:
    return figures.heat_map(table, text, scale, places) if table.size <= MOST_DRAWN_CELLS else None
