"""Whether a speaker id names one person in the whole corpus, or only within its recording."""

import re
from collections import Counter
from collections.abc import Sequence
from posixpath import basename, splitext

import pandas as pd

from scb_dask import files
from scb_dask.audio.clip import Clip
from scb_dask.corpus.spelling import comparable, listed, one_spelling
from scb_dask.errors import ScbError

# Aligners add the tier's content to a speaker's name, as in `A - words`.
TIER_SUFFIX = re.compile(r" - \w+$")
PYANNOTE_ID = re.compile(r"SPEAKER_\d\d")
ENUMERATED_IDS = (
    re.compile(
        r"(?P<prefix>speaker|spkr?|talker|cluster|guest|sprecher|locuteur|hablante|channel|ch)[\s_#-]*"
        r"(?P<index>\d+|[a-z])",
        re.IGNORECASE,
    ),
    # Zero padding, as in `03` or `S01`, marks the ids of a corpus's participants.
    re.compile(r"(?P<prefix>sp?|)(?P<index>0|[1-9]\d*)", re.IGNORECASE),
    re.compile(r"(?P<prefix>)(?P<index>[A-Z])"),
)
ROLE = re.compile(
    r"(speaker|agent|operator|customer|client|caller|callee|interviewer|interviewee|participant|respondent|subject"
    r"|host|guest|moderator|doctor|clinician|therapist|patient|teacher|student|parent|mother|father|child|adult|user"
    r"|male|female|man|woman|left|right|other|speech|chi|mot|fat|inv|par)",
    re.IGNORECASE,
)
FIRST_INDICES = ("0", "1", "a")
# A numbering restarts if this proportion of its recordings has the first index. Filtered tables lack it in a few.
MIN_RESTART_PROPORTION = 0.75


def find_local_speakers(segments: pd.DataFrame, scope: str | None) -> pd.Series:
    """Return a mask of the rows whose `speaker` is valid only within the recording `uri`.

    Without a `scope`, these are roles such as `agent`, and enumerations that restart in each recording.
    """
    speakers = segments["speaker"]
    if scope:
        return (speakers != "") & (scope == "recording")
    local_ids, enumerations = [], []
    for speaker_id in speakers.unique():
        name = TIER_SUFFIX.sub("", speaker_id)
        if PYANNOTE_ID.fullmatch(name) or ROLE.fullmatch(name):
            local_ids.append(speaker_id)
        elif match := next(filter(None, (rule.fullmatch(name) for rule in ENUMERATED_IDS)), None):
            series = match["prefix"].lower(), match["index"].isdecimal()
            enumerations.append((speaker_id, series, comparable(match["index"]) in FIRST_INDICES))
    for _, ids in pd.DataFrame(enumerations, columns=["speaker", "series", "is_first"]).groupby("series"):
        recording_count = segments["uri"][speakers.isin(ids["speaker"])].nunique()
        restart_count = segments["uri"][speakers.isin(ids["speaker"][ids["is_first"]])].nunique()
        if restart_count >= MIN_RESTART_PROPORTION * recording_count:
            local_ids += ids["speaker"].tolist()
    return speakers.isin(local_ids)


def find_local_table_speakers(clips: pd.DataFrame, scope: str | None) -> pd.Series:
    """As `find_local_speakers`, for rows that may be whole files.

    Without a `scope`, ids stay as they are where each file is one clip, or where no two recordings share one.
    """
    is_local = find_local_speakers(clips, scope)
    if scope or not is_local.any():
        return is_local
    local_clips = clips[is_local].drop_duplicates(list(Clip._fields))
    pairs = local_clips[["uri", "speaker"]].drop_duplicates()
    return is_local & (not local_clips["uri"].is_unique and not pairs["speaker"].map(comparable).is_unique)


def qualify_speakers(segments: pd.DataFrame, notes: list[str]) -> pd.Series:
    """Return `RECORDING/ID` for each row."""
    uris = segments["uri"].unique().tolist()
    recordings = segments["uri"].map(dict(zip(uris, _name_recordings(uris), strict=True))).astype(str)
    return recordings + "/" + one_spelling(segments["speaker"], comparable, notes)


def describe_local_speakers(speakers: pd.Series) -> str:
    return (
        f"Speaker ids such as {listed(speakers.unique(), 3)} are a diarizer's numbers or roles, so each names a person "
        "only within its recording. If they name the same people in all recordings, give --speaker-scope corpus."
    )


def make_scope_error(speakers: pd.Series) -> ScbError:
    """Either scope can put one person into two folds, so a study does not choose."""
    return ScbError(
        f"The speaker ids {listed(speakers.unique(), 3)} recur in several recordings and look like a diarizer's "
        "numbers or roles, so folds cannot keep people apart. Give --speaker-scope recording if nobody is in two "
        "recordings, or --speaker-scope corpus if each id is one person. Otherwise give each person one id."
    )


def _name_recordings(uris: Sequence[str]) -> list[str]:
    """Return each file's stem, or its path where two stems differ by no more than spelling."""
    paths = [files.printable(files.local_path(uri)) for uri in uris]
    stems = [splitext(basename(path))[0] for path in paths]
    stem_counts = Counter(map(comparable, stems))
    return [stem if stem_counts[comparable(stem)] == 1 else path for stem, path in zip(stems, paths, strict=True)]
