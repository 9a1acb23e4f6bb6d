"""A corpus that is split into a part to fit on, and parts to select and to score on."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import pandas as pd

from scb_dask.corpus.spelling import brief
from scb_dask.corpus.splits import PART
from scb_dask.errors import ScbError, amount, some_of

TRAIN, DEV, TEST = "train", "dev", "test"
PARTS = (TRAIN, DEV, TEST)
# By a word's first three letters. `eval` is the dev part beside a test part, and else the test part.
MEANINGS = {"tra": TRAIN, "dev": DEV, "val": DEV, "tes": TEST, "eva": TEST}
# To cross-validate over folds of such names would probably train on a test set.
LIKE_A_PART = re.compile(r"(?<![a-z])(train(ing)?|trn?|dev|val(id)?|eval|test(ing)?|ts?t|h[eo]ld.?out)(?![a-z])", re.I)
REMEDY = "Name the parts train, dev and test, or give a number with --folds to cross-validate over all clips."


def read_parts(names: Collection[str], origin: str) -> dict[str, str]:
    """The part that each name stands for. There are none if the names are those of plain folds."""
    words = {name: found["part"][:3].lower() for name in names if (found := PART.fullmatch(name))}
    if not words and not any(map(LIKE_A_PART.search, names)):
        return {}
    unclear = ScbError(f"The parts in {origin} are not clear: {some_of(map(brief, sorted(names)), 8)}. {REMEDY}")
    if len(words) < len(names):
        raise unclear
    meanings = MEANINGS | {"eva": DEV} if "tes" in words.values() else MEANINGS
    parts = {name: meanings[word] for name, word in words.items()}
    for part in PARTS:
        # `dev` beside `val`, or `test1` beside `test2`, are two sets, and `train` beside `training` is one.
        if len({(words[name], re.sub(r"\D", "", name)) for name in names if parts[name] == part}) > 1:
            raise unclear
    if TRAIN not in parts.values():
        raise ScbError(f"There is no training part in {origin}, only {some_of(sorted(names))}. {REMEDY}")
    return parts


@dataclass
class Division:
    """The clips of each part that the corpus has, and those that no part can use, with a `reason`."""

    parts: dict[str, pd.DataFrame]
    unused: pd.DataFrame
    origin: str

    @property
    def last(self) -> str:
        """The part that the headline's scores come from."""
        return TEST if TEST in self.parts else DEV

    @property
    def speakers(self) -> dict[str, set[str]]:
        return {part: set(clips["speaker"].unique()) for part, clips in self.parts.items()}

    @property
    def shared(self) -> dict[tuple[str, str], int]:
        """How many named speakers two parts have in common, where they have any."""
        speakers = self.speakers
        counts = {(one, other): len(speakers[one] & speakers[other] - {""}) for one, other in combinations(speakers, 2)}
        return {pair: count for pair, count in counts.items() if count}

    @property
    def has_unnamed(self) -> bool:
        return any("" in speakers for speakers in self.speakers.values())

    def has_new_speakers(self, part: str) -> bool:
        """Whether it is certain that no speaker of this part is in an earlier one."""
        return not self.has_unnamed and not any(later == part for _, later in self.shared)

    def describe(self) -> dict[str, Any]:
        return {
            "source": self.origin,
            "parts": {
                part: {"clips": len(self.parts[part]), "speakers": len(speakers - {""})}
                for part, speakers in self.speakers.items()
            },
            "shared_speakers": {f"{one} and {other}": count for (one, other), count in self.shared.items()},
            "selected_on": DEV if DEV in self.parts else TRAIN,
            "scored_on": self.last,
        }

    def scheme(self, within_train: str) -> str:
        def named(part: str) -> str:
            return f"{part} ({amount(len(self.parts[part]), 'clips')})"

        selection = f"on {named(DEV)}" if DEV in self.parts else f"by cross-validation within train ({within_train})"
        ending = f"score once on {named(TEST)}" if TEST in self.parts else "there is no labelled test part"
        return f"the split in {self.origin}. Fit on {named(TRAIN)}, select {selection}, and {ending}"

    def meaning(self) -> str:
        sentences = [
            f"The {one} and {other} parts share {amount(count, 'speakers')}."
            for (one, other), count in self.shared.items()
        ]
        earlier_files = pd.concat(clips["file_id"] for part, clips in self.parts.items() if part != self.last)
        if file_count := earlier_files[earlier_files.isin(self.parts[self.last]["file_id"])].nunique():
            sentences.append(f"The {self.last} part shares {amount(file_count, 'recordings')} with another part.")
        if self.has_new_speakers(self.last):
            verdict = (
                f"No {self.last} speaker is in another part, so scores are for speakers that the model has never heard."
            )
        elif any(later == self.last for _, later in self.shared):
            verdict = "So the scores are not those of new speakers: expect less on those."
        else:
            verdict = "Not every clip has a speaker, so the parts may share speakers, and new ones may score less."
        return " ".join([*sentences, verdict])
