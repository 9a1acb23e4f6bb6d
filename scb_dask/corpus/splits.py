"""Find a corpus's own split: a table's column, or folders and tables named train, dev and test."""

import re
from collections.abc import Collection, Iterable, Sequence

import pandas as pd

from scb_dask.corpus.sheets import column_key, find_column, is_declined

PART = re.compile(
    r"(?P<part>train(ing)?|dev(el(opment)?)?|val(id(ation)?)?|eval(uation)?|test(ing)?)([ _-]?(set|data|\d+))?", re.I
)
# Such as LibriSpeech's train-clean-100.
PART_AND_MORE = re.compile(rf"{PART.pattern}($|[\W_])", re.I)
# These hold a split whatever their values are.
SPLIT_NAME = re.compile(
    r"(data|dataset|cv|k|outer|test|eval|official|traintest)?(split|fold|partition)s?(id|name|set|no|nr|number|index)?"
)
# These may also hold a set of stimuli or a part of an interview, so their values decide.
LOOSE_NAME = re.compile(r".*(set|split|fold|partition|part|usage)s?\d*")
# The parts that a column of yes and no stands for.
FLAGS = {"istrain": ("train", "test"), "istest": ("test", "train"), "isvalid": ("valid", "train")}
YES, NO = ("1", "true", "yes"), ("0", "false", "no")


def is_split(names: Iterable[str]) -> bool:
    """Whether these are a training part and at least one other."""
    parts = [PART.fullmatch(name) for name in names]
    trains = {part["part"].lower().startswith("train") for part in parts if part}
    return all(parts) and trains == {True, False}


def split_column(sheet: pd.DataFrame, given: str | None, taken: Collection[object]) -> pd.Series | None:
    """`taken` are the names of the columns that hold something else."""
    if is_declined(sheet, given):
        return None
    if given:
        column = find_column(sheet, [], given, "--split-column")
    else:
        names = [name for name, values in sheet.items() if name not in taken and _holds_split(str(name), values)]
        column = find_column(sheet, names, None, "--split-column (or give --folds)")
    if column is None or column_key(str(column.name)) not in FLAGS:
        return column
    if_yes, if_no = FLAGS[column_key(str(column.name))]
    return column.str.lower().replace(dict.fromkeys(YES, if_yes) | dict.fromkeys(NO, if_no))


def _holds_split(name: str, values: pd.Series) -> bool:
    key = column_key(name)
    if SPLIT_NAME.fullmatch(key) or key in FLAGS:
        return bool((values != "").any())
    if LOOSE_NAME.fullmatch(key):
        return any(map(PART_AND_MORE.match, values.unique()))
    # The first value spares most columns the pass over all rows.
    first = values.iloc[(values != "").argmax()]
    return PART.fullmatch(first) is not None and is_split(filter(None, values.unique()))


def folder_splits(paths: Sequence[str]) -> list[str]:
    """Each path's folder named train, dev or test, if every path has one and they make a split."""
    folders = [path.rpartition("/")[0] for path in paths]
    parts = {folder: next(filter(PART.fullmatch, folder.split("/")), "") for folder in set(folders)}
    if not is_split(set(parts.values())):
        return [""] * len(paths)
    return [parts[folder] for folder in folders]
