"""Draw the segments worth hearing, into a table of answers."""

import posixpath
import shlex

import pandas as pd

from scb_dask.errors import ScbError, amount
from scb_dask.listening.answers import AnswerSheet
from scb_dask.listening.label_table import open_unedited_run
from scb_dask.listening.population import require_population
from scb_dask.listening.run import relative
from scb_dask.listening.sampling import draw, list_strata
from scb_dask.listening.segment_matching import NO_SEGMENT, hash_recording
from scb_dask.listening.tickets import Ticket, read_ticket, write_ticket
from scb_dask.settings import Sample
from scb_dask.workflows.outcome import Outcome, paragraphs, warnings_text


def sample(settings: Sample) -> Outcome:
    run = open_unedited_run(settings.labels).unadapted()
    population, sheet = require_population(run, settings.labels), AnswerSheet(settings.out, run)
    sheet.check_writable()
    # A concurrent command waits, and then continues this draw.
    with sheet.hold_lock():
        earlier = _earlier_rows(sheet)
        matched = earlier[earlier["segment"] != NO_SEGMENT]
        listed = dict(zip(matched["segment"], map(read_ticket, matched["ticket"]), strict=True))
        answered = set(matched["segment"][matched["label"] != ""])
        drawn = draw(population, list_strata(run), settings.count, settings.seed, listed, answered)
        if not drawn:
            raise ScbError(f"{settings.out} lists every segment already. Answer them, and run scb adapt.")
        rows = _build_rows(sheet, drawn)
        sheet.append(rows)

    summary = {"drawn": len(rows), "rows": len(earlier) + len(rows), "answered": len(answered)}
    summary["seconds"] = round((rows["end"] - rows["start"]).sum(), 3)
    text = f"Wrote {amount(len(rows), 'segments')} to {settings.out}"
    if len(earlier):
        text = f"Added {amount(len(rows), 'segments')} to the {len(earlier):,} in {settings.out}"
    text += f": {summary['seconds'] / 60:.1f} minutes of speech, from {amount(rows['file'].nunique(), 'recordings')}."
    if len(rows) < settings.count:
        text += " There are no more."
    following = f"Answer them with scb review {shlex.quote(settings.out)}, or fill in the column 'label', from the top."
    return Outcome(summary, paragraphs(warnings_text(sheet.notes), text, following), sheet.table)


def _earlier_rows(sheet: AnswerSheet) -> pd.DataFrame:
    if not sheet.exists():
        return pd.DataFrame(columns=["segment", "label", "ticket"])
    try:
        rows = sheet.read()
    except ScbError as problem:
        raise ScbError(f"--out exists, and is no table of answers to add to. {problem} Or give a new path.") from None
    if len(rows) and not any(map(read_ticket, rows["ticket"])):
        raise ScbError(f"{sheet.location} exists, and scb sample did not write it. Give --out a new path.")
    if len(rows) and (rows["segment"] == NO_SEGMENT).all():
        raise ScbError(f"{sheet.location} was drawn from other segments than these. Give --out a new path.")
    return rows


def _build_rows(sheet: AnswerSheet, drawn: dict[int, Ticket]) -> pd.DataFrame:
    segments = sheet.matcher.segments
    number_columns = [name for name in ("channel", "track") if segments[name].any()]
    selection = segments.loc[list(drawn)]
    recording_hashes = {uri: hash_recording(uri) for uri in selection["uri"].unique()}
    tickets = []
    for (segment, ticket), uri, clip_id in zip(drawn.items(), selection["uri"], selection["clip_id"], strict=True):
        bound_ticket = ticket._replace(digest=sheet.matcher.get_digest(segment), recording_hash=recording_hashes[uri])
        tickets.append(write_ticket(bound_ticket, clip_id))
    rows = selection[["file", "start", "end"]].assign(label="").join(selection[number_columns])
    return rows.assign(labels=relative(sheet.run.labels, posixpath.dirname(sheet.location)), ticket=tickets)
