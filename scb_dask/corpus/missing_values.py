"""Speaker cells that name nobody, and columns that are filled only once for each block of rows."""

import re

import pandas as pd

from scb_dask.corpus.sheets import NO_VALUE, SPREADSHEET_ERRORS
from scb_dask.corpus.spelling import listed
from scb_dask.errors import amount

UNKNOWN_SPEAKER = re.compile(
    r"\W*((speaker|spkr?)[\W_]*)?"
    r"(unknown|unk|unkn|unidentified|unspecified|unassigned|unlabell?ed|unnamed|undefined|anonymous|missing|none|tbd"
    r"|n\.a|not?[\W_]*(known|available|applicable|given|specified|speaker|name|id)"
    r"|unbekannt|inconnue?|desconocid[oa]|desconhecid[oa]|sconosciut[oa]|onbekend|nieznany|未知|不明)"
    r"([\W_]*(speaker|spkr?))?\W*|\?+|-(1|9{2,})(\.0+)?",
    re.IGNORECASE,
)
# Programs write these for an empty cell, so they say no more than an empty cell does.
EMPTY_CELLS = (*NO_VALUE, *SPREADSHEET_ERRORS, "--", "---", "–", "—", ".", "\\n")
DITTO_MARKS = ('"', "''", "〃", "“", "”", "„", '-"-', "ditto", "dito", "do.", "idem", "same", "same as above", "s.o.")
INITIALS = re.compile(r"[A-Z]{2,3}")


def clear_missing_speakers(speakers: pd.Series, notes: list[str]) -> pd.Series:
    """Return `speakers` with "" for each placeholder, such as `Unknown` or `n/a`."""
    unknown_ids = [speaker_id for speaker_id in speakers.unique() if UNKNOWN_SPEAKER.fullmatch(speaker_id)]
    is_placeholder = (speakers.isin(unknown_ids) | _find_empty_cells(speakers)) & (speakers != "")
    if not is_placeholder.any():
        return speakers
    notes.append(
        f"Read as no speaker: {listed(speakers[is_placeholder].unique())}, in {amount(is_placeholder.sum(), 'rows')}. "
        "If that is one person, give them another id."
    )
    return speakers.mask(is_placeholder, "")


def find_unfilled_row(cells: pd.Series) -> int | None:
    """Return the index of the first empty cell if the column has a value only once for each block, else None.

    Merged cells look like that after export. Filling them in would be a guess, as the value may also be missing.
    """
    is_ditto = cells.str.lower().isin(DITTO_MARKS)
    if is_ditto.any():
        return int(is_ditto.idxmax())
    is_empty = _find_empty_cells(cells)
    values = cells[~is_empty]
    if values.empty or not is_empty.any():
        return None
    starts_block = ~is_empty & (cells != cells.shift(1)) & is_empty.shift(-1, fill_value=False)
    is_only_mention = starts_block & ~cells.duplicated(keep=False) & is_empty.shift(-2, fill_value=False)
    are_most_blocks = starts_block.sum() >= max(len(values) / 2, 2)
    # Sorting by another column separates the blocks' rows, but leaves each value a single mention.
    were_blocks_sorted = values.is_unique and is_empty.sum() > len(values)
    if are_most_blocks or is_only_mention.sum() >= 2 or were_blocks_sorted:
        return int(is_empty.idxmax())
    return None


def _find_empty_cells(cells: pd.Series) -> pd.Series:
    values = cells.unique().tolist()
    empty_values = {value for value in values if value.lower() in EMPTY_CELLS + DITTO_MARKS}
    if "NA" in empty_values:
        other_values = [value for value in values if value not in empty_values]
        if other_values and all(map(INITIALS.fullmatch, other_values)):  # Among initials, `NA` is a person.
            empty_values.remove("NA")
    return cells.isin(empty_values)
