"""Which of a table's columns holds the files, the labels, the speakers and the user's ids."""

import re

import pandas as pd

from scb_dask.corpus.cells import EMBEDDED
from scb_dask.corpus.sheets import column_key, find_column, is_declined
from scb_dask.corpus.spelling import listed
from scb_dask.errors import ScbError

FILE_NAMES = (
    *("file", "path", "wav", "filename", "filepath", "audio"),
    *("audio_file", "audio_path", "audio_filepath", "wav_file", "wav_path"),
)
# The first of these names the file in a table that has none of the above.
FILE_ID_NAMES = ("file_id", "wav_filename", "audio_filename", "recording_id", "reco_id", "recording")
LABEL_NAMES = ("label", "emotion", "labels", "emotions", "emotion_label")
ID_NAMES = ("id", "clip_id", "utterance_id", "utt_id", "segment_id", "file_id")
SPEAKER_NAMES = (
    *("speaker", "speaker_id", "speakers", "spk", "spk_id"),
    *("actor", "actor_id", "subject", "subject_id", "participant", "participant_id"),
)
SPEAKS = "(speaker|spkr?|talker|actor|subj(ect)?|participant|informant|interviewee|sprecher|locuteur|hablante)"
# Alone, these words often head something else, such as yes and no under `patient`.
MAY_SPEAK = "(client|patient|person|child|caller|respondent|reader|singer|voice|user)"
IDENTIFIER = "(id|name|code|no|nr|num|number|label|key|idx|index|uuid|hash)"
# In order of preference, for a table that has none of the usual names.
OTHER_SPEAKER_NAMES = (
    re.compile(f"{SPEAKS}s?{IDENTIFIER}?|id{SPEAKS}|utt2spk"),
    re.compile(f"{MAY_SPEAK}{IDENTIFIER}|pid"),
)
# Such as `target_speaker`, but not `native_speaker` or `age_of_speaker`.
TRAIT = "native|loud|age|sex|gender|accent|dialect|lang|l1|l2|ofs|ofthe"
SPEAKER_LIKE = re.compile(f"(?!.*({TRAIT})).+(speaker|spkr?|talker){IDENTIFIER}?|{MAY_SPEAK}")
NOT_NAMES = frozenset(("", "0", "1", "yes", "no", "y", "n", "true", "false", "m", "f", "male", "female"))


def file_column(sheet: pd.DataFrame, given: str | None = None) -> pd.Series:
    """Of a sheet that was read with FILE_NAMES and FILE_ID_NAMES, or `given`, as its marks."""
    is_embedded = [(column == EMBEDDED).any() for _, column in sheet.items()]
    paths = sheet.loc[:, [not embedded for embedded in is_embedded]]
    if not given or column_key(given) in map(column_key, paths.columns):
        for names in FILE_NAMES, *([name] for name in FILE_ID_NAMES):
            if (column := find_column(paths, names, given, "--file-column")) is not None:
                return column
    raise ScbError(
        f"The table's column {listed(sheet.columns[is_embedded])} holds the audio itself, and scb reads audio from "
        "files. Write each clip to a file, and list their paths in a column 'file'."
    )


def id_column(sheet: pd.DataFrame, names: pd.Series, given: str | None) -> pd.Series | None:
    if given:
        return find_column(sheet, [], given, "--id-column")
    for name in ID_NAMES:
        column = find_column(sheet, [name], None, "--id-column")
        if column is not None and column.name != names.name:
            return column
    return None


def speaker_column(sheet: pd.DataFrame, given: str | None) -> pd.Series | None:
    if is_declined(sheet, given):
        return None
    if (usual := find_column(sheet, SPEAKER_NAMES, given, "--speaker-column")) is not None:
        return usual
    for rule in OTHER_SPEAKER_NAMES:
        found = _columns_named(sheet, rule)
        # A name and a number for each person are no conflict.
        if len({pd.factorize(column)[0].tobytes() for column in found}) == 1:
            return found[0]
        if found:
            raise _may_be_speakers(found)
    if found := [column for column in _columns_named(sheet, SPEAKER_LIKE) if not _is_yes_or_no(column)]:
        raise _may_be_speakers(found)
    return None


def _columns_named(sheet: pd.DataFrame, rule: re.Pattern[str]) -> list[pd.Series]:
    return [column for name, column in sheet.items() if rule.fullmatch(column_key(str(name))) and (column != "").any()]


def _is_yes_or_no(column: pd.Series) -> bool:
    return all(value.lower() in NOT_NAMES for value in column.unique())


def _may_be_speakers(found: list[pd.Series]) -> ScbError:
    return ScbError(
        f"The speakers may be in the table's column {listed(column.name for column in found)}. "
        "Name theirs with --speaker-column, or give --speaker-column none."
    )
