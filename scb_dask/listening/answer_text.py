"""Parse the text of one answer, and recognise text that cannot be a class name."""

import re
from collections.abc import Iterable

from scb_dask.corpus.labels import label_key
from scb_dask.corpus.sheets import NO_VALUE, column_key

CANT_TELL, NOT_SPEECH = "can't tell", "not speech"
# By `column_key`, so that letter case, spaces and any kind of apostrophe make no difference.
SPECIAL_SPELLINGS = {
    **dict.fromkeys(("canttell", "cannottell", "dontknow", "unsure", "notsure"), CANT_TELL),
    **dict.fromkeys(("notspeech", "nospeech", "nonspeech"), NOT_SPEECH),
}
MAX_NAME_LENGTH = 40
# In any language: #REF!, #BEZUG!, #¡VALOR!, #NV, the ### of a narrow column, and LibreOffice's Err:502.
SPREADSHEET_ERROR = re.compile(r"#+|#.*[!?]|#[A-Z/._]{2,}|(?i:err|error|fehler) ?: ?\d{3}")
# 0, -0,5, 50%, 1E+05, 01.02.2024, 12:00 PM and 2-Jan.
NUMBER_OR_DATE = re.compile(
    r"(?=.*\d)([\d\W]|(?<=\d)[et](?=[+-]?\d)|\b(am|pm|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\b)+", re.I
)
PUNCTUATION = re.compile(r"[ -/:-@\[-`{-~–—…]+")
BOOLEANS = ("true", "false", "wahr", "falsch", "vrai", "faux", "verdadero", "falso")


class AnswerParser:
    def __init__(self, classes: Iterable[str]) -> None:
        """`classes` are valid answers, whatever they look like."""
        self._classes = {label_key(name): name for name in classes}

    def parse_answer(self, text: str) -> str:
        """Return a known class, CANT_TELL or NOT_SPEECH in its standard spelling, "" for no answer, or else `text`."""
        text = " ".join(text.split())
        if known := self._classes.get(label_key(text)) or SPECIAL_SPELLINGS.get(column_key(text)):
            return known
        if text and not text.strip("?"):
            return CANT_TELL
        return "" if text.lower() in NO_VALUE else text

    def is_new_class(self, answer: str) -> bool:
        return answer not in ("", CANT_TELL, NOT_SPEECH) and label_key(answer) not in self._classes

    def find_problem(self, answer: str) -> str | None:
        """Return why a parsed answer is invalid, as in "is a number or a date", or None if it is valid."""
        if not self.is_new_class(answer):
            return None
        if problem := find_name_problem(answer):
            return problem
        if NUMBER_OR_DATE.fullmatch(answer):
            return "is a number or a date"
        if answer.casefold() in BOOLEANS:
            return "is a Boolean value"
        return "has only punctuation" if PUNCTUATION.fullmatch(answer) else None


def find_name_problem(name: str) -> str | None:
    """Return why not even --new-labels can make `name` a class, or None if it can."""
    if len(name) > MAX_NAME_LENGTH:
        return f"has {len(name):,} characters, and a class name has at most {MAX_NAME_LENGTH}"
    # Persian spelling and emoji sequences need the zero-width joiners.
    if not re.sub("[\u200c\u200d]", "", name).isprintable():
        return "has a control character"
    return "is a spreadsheet error" if SPREADSHEET_ERROR.fullmatch(name) else None
