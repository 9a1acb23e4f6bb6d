"""A corpus's labels: when two are one, their order, and which of them a study uses."""

import re
from collections.abc import Iterable
from decimal import Decimal

import pandas as pd

from scb_dask import limits
from scb_dask.corpus.spelling import brief, comparable, did_you_mean, one_spelling
from scb_dask.errors import ScbError, amount, some_of
from scb_dask.settings import CorpusSettings

NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)")
LIST_SEPARATOR = re.compile(r"[;,|+/&]")
LEAST_STEPS_OF_A_SCALE = 3


def label_key(label: str) -> str:
    """The same for every spelling of a label: `Anger` and `anger.`, or `0.5` and `.50`."""
    key = comparable(label)
    if NUMBER.fullmatch(key):
        return f"{Decimal(key).normalize() + 0:f}"
    return key.removesuffix(".") or key


def in_order(names: Iterable[str]) -> list[str]:
    """Each name once: numbers by value (-1, 1, 2, 10), then text, with the numbers inside it by value too."""

    def position(name: str) -> tuple[object, ...]:
        if NUMBER.fullmatch(name):
            return 0, Decimal(name), name
        pieces = re.split(r"(\d+)", name)
        return 1, [Decimal(piece) if index % 2 else piece for index, piece in enumerate(pieces)], name

    return sorted(set(names), key=position)


def choose_labels(table: pd.DataFrame, settings: CorpusSettings, lenient: bool) -> pd.DataFrame:
    """The rows that --merge-labels, --keep-labels and --drop-labels leave."""
    labels = table["label"]
    if settings.merge_labels:
        found = _spelt_as_in(labels, settings.merge_labels, "--merge-labels", lenient)
        renamed = {label: settings.merge_labels[name] for name, label in found.items()}
        labels = one_spelling(labels.replace(renamed), label_key, [])
    wanted = pd.Series(True, table.index)
    if settings.drop_labels:
        wanted &= ~labels.isin(_spelt_as_in(labels, settings.drop_labels, "--drop-labels", lenient).values())
    if settings.keep_labels:
        wanted &= labels.isin(_spelt_as_in(labels, settings.keep_labels, "--keep-labels", lenient).values())
    if not wanted.any():
        raise ScbError("--keep-labels and --drop-labels leave no clips. Keep at least two labels.")
    return table.assign(label=labels)[wanted].reset_index(drop=True)


def _spelt_as_in(labels: pd.Series, names: Iterable[str], option: str, lenient: bool) -> dict[str, str]:
    known = {label_key(label): label for label in labels.unique() if label}
    found = {}
    for name in names:
        if label_key(name) in known:
            found[name] = known[label_key(name)]
        elif not lenient:
            raise ScbError(f"{option}: no clip has the label '{name}'. {did_you_mean(name, in_order(known.values()))}")
    return found


def require_few_classes(labels: pd.Series) -> None:
    found = [label for label in labels.unique() if label]
    if len(found) > limits.MOST_CLASSES:
        raise ScbError(
            f"There are {len(found):,} different labels ({some_of(map(brief, found[:3]))}, …), and the limit is "
            f"{limits.MOST_CLASSES} classes. Pick a column of categories with --label-column, or use --keep-labels. "
            "To predict numbers, give --target."
        )


def label_notes(labels: pd.Series) -> list[str]:
    """What a user may not expect of labels that are not plain categories."""
    found = [label for label in labels.unique() if label]
    if len(found) > limits.MOST_CLASSES:
        return []
    notes = []
    if lists := _lists(found):
        notes.append(
            f"{amount(labels.isin(lists).sum(), 'clips')} with several labels in one ({some_of(map(brief, lists), 3)}):"
            " each combination is a class of its own. Use --merge-labels or --keep-labels to choose the classes."
        )
    if len(found) >= LEAST_STEPS_OF_A_SCALE and all(NUMBER.fullmatch(label.replace(",", ".")) for label in found):
        notes.append(
            f"The labels are numbers ({some_of(in_order(found), 10)}). Each is a class of its own, so on a scale a "
            "near miss is as wrong as a far one. --merge-labels makes fewer steps, and --target-kind numbers "
            "predicts the scale."
        )
    return notes


def _lists(labels: list[str]) -> list[str]:
    """The labels that join several, such as `anger;fear`. A part must recur, as `pleasant/calm` may be one name."""
    parts = {
        label: {label_key(part.strip(" []()'\"")) for part in LIST_SEPARATOR.split(label)} - {""}
        for label in labels
        if not NUMBER.fullmatch(label.replace(",", "."))
    }
    lists = []
    for label, own in parts.items():
        recurs = any(own & others for other, others in parts.items() if other != label)
        if len(own) > 1 and (recurs or ";" in label or "|" in label):
            lists.append(label)
    return in_order(lists)
