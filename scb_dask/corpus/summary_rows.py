"""Rows of a spreadsheet that summarise other rows, such as `Total`, and so name no clip."""

import pandas as pd

from scb_dask.corpus.numbers import is_number
from scb_dask.corpus.sheets import NO_VALUE

SUMMARY_WORDS = (
    r"(grand[\s_]?|sub[\s_-]?)?totals?|totale|totaal|sum|summe|somme|suma|gesamt(ergebnis|summe)?|zwischensumme"
    r"|insgesamt|ergebnis|overall|average|avg|mean|median|mittelwert|durchschnitt|moyenne|count|anzahl|合计|总计|合計"
)
# As in `Total:`, `Total (36 clips)` and a spreadsheet's subtotal `s1 Total`. A path never matches.
SUMMARY_CAPTION = rf"(?:[^/\\]* )?(?:{SUMMARY_WORDS})(?:[ :(][^/\\.]*)?|all|min|max|sd|std|stdev|n ?= ?\d+"


def find_summary_rows(sheet: pd.DataFrame, file_names: pd.Series) -> pd.Series:
    """Return a mask of the rows whose caption is a summary's, in the file column or beside an empty file cell.

    A last row with nothing but numbers counts too. The caller must check that no audio file has such a name.
    """
    is_summary = _find_captions(file_names)
    lacks_file = file_names.str.lower().isin(NO_VALUE)
    if lacks_file.iloc[-1] and lacks_file.sum() == 1:
        last_cells = sheet.iloc[-1]
        is_summary.iloc[-1] = is_number(last_cells[~last_cells.str.lower().isin(NO_VALUE)]).all()
    lacks_file.iloc[-1] |= file_names.iloc[-1] == str(len(sheet) - 1)  # A total row may count the files.
    if lacks_file.any():
        is_summary[lacks_file] |= sheet[lacks_file].apply(_find_captions).any(axis=1)
    return is_summary


def _find_captions(cells: pd.Series) -> pd.Series:
    return cells.str.fullmatch(SUMMARY_CAPTION, case=False)
