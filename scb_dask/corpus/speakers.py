"""Who is who, where several folders and tables name their speakers."""

from collections.abc import Collection, Sequence

import pandas as pd

from scb_dask.corpus import layouts
from scb_dask.corpus.spelling import brief, comparable, one_spelling
from scb_dask.errors import amount, some_of

SAMPLED_SPEAKERS = 1000


def identify(
    clips: pd.DataFrame, source_names: Sequence[str], tables: Collection[int], distinct: bool, notes: list[str]
) -> pd.DataFrame:
    """Each clip's `speaker`, which is one name for one person here, and `person`, which holds between corpora.

    `clips` has the columns uri, speaker and source, a position in `source_names`. `tables` are the sources that are.
    """
    found = pd.DataFrame({"speaker": "", "person": ""}, clips.index)
    clips = clips.loc[clips["speaker"] != "", ["source", "speaker", "uri"]]
    if clips.empty:
        return found
    spelling = [one_spelling(names, _get_speaker_key, notes) for _, names in clips.groupby("source")["speaker"]]
    clips["speaker"] = pd.concat(spelling)
    clips["layout"] = _public_layouts(clips)
    voices = clips.groupby(["source", "layout", "speaker"], sort=False)
    people = voices.size().index.to_frame(index=False)
    people["id"] = people["speaker"].map(comparable)
    people["person"] = _within(people["layout"], people["id"])
    people["speaker"] = _names(people, source_names, tables, distinct, notes)
    rows = people[["speaker", "person"]].take(voices.ngroup()).set_axis(clips.index)
    return rows.reindex(found.index, fill_value="")


def _get_speaker_key(name: str) -> str:
    """Return the same key for `Ann`, `ann` and `Ann.`, which would otherwise be split across folds."""
    return comparable(name.removesuffix("."))


def _within(scope: pd.Series, names: pd.Series) -> pd.Series:
    return names.mask(scope != "", scope + "/" + names)


def _public_layouts(clips: pd.DataFrame) -> pd.Series:
    """The public corpus that each file is named as, if all of its speaker's are: a few can match by chance."""
    found = pd.Series("", clips.index)
    sample = clips.drop_duplicates(["source", "speaker"]).groupby("source").head(SAMPLED_SPEAKERS)
    if not any(layouts.named_as(name, sample["uri"]).any() for name in layouts.LAYOUTS):
        return found
    for name in layouts.LAYOUTS:
        is_open = found == ""
        found[is_open] = found[is_open].mask(layouts.named_as(name, clips["uri"][is_open]), name)
    is_public = found != ""
    if is_public.all() or not is_public.any():
        return found
    return found.where(is_public.groupby([clips["source"], clips["speaker"]]).transform("all"), "")


def _names(
    people: pd.DataFrame, source_names: Sequence[str], tables: Collection[int], distinct: bool, notes: list[str]
) -> pd.Series:
    """A name for each row of `people`, with its source or layout before it where that tells people apart."""
    if len(source_names) == 1:
        return _apart_by_layout(people)
    joined = people.assign(layout=_with_adopted_layouts(people, tables))
    is_shared = joined.duplicated(["layout", "id"])
    if distinct or not is_shared.any():
        return pd.concat(
            f"{source_names[source]}/" + _apart_by_layout(of_source) for source, of_source in people.groupby("source")
        )
    joined["speaker"] = joined.groupby(["layout", "id"])["speaker"].transform("first")
    names = _apart_by_layout(joined)
    shared = names[is_shared].unique()
    notes.append(
        f"Counted once each: {amount(len(shared), 'speakers')} with the same id in several sources "
        f"({some_of(map(brief, shared))}). If they are different people, give --distinct-speakers."
    )
    return names


def _apart_by_layout(people: pd.DataFrame) -> pd.Series:
    if people.drop_duplicates(["layout", "id"])["id"].is_unique:
        return people["speaker"]
    return _within(people["layout"], people["speaker"])


def _with_adopted_layouts(people: pd.DataFrame, tables: Collection[int]) -> pd.Series:
    """Two tables that give one id mean one person, even if only one of them lists a public corpus's files."""
    in_table, is_public = people["source"].isin(tables), people["layout"] != ""
    public = people[in_table & is_public].drop_duplicates(["layout", "id"]).drop_duplicates("id", keep=False)
    adopted = people["id"].map(public.set_index("id")["layout"]).astype(str).fillna("")
    return people["layout"].mask(in_table & ~is_public, adopted)
