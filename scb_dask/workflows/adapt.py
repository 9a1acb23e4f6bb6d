"""Fit to a listener's answers, label the archive again without its audio, and say what the answers show."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from scb_dask import files
from scb_dask.cluster.runner import Runner
from scb_dask.errors import ScbError, amount, explaining_system_errors
from scb_dask.jobfile import job_text
from scb_dask.labeling.tables import as_labels
from scb_dask.listening.answer_text import CANT_TELL, NOT_SPEECH
from scb_dask.listening.answers import AnswerSheet
from scb_dask.listening.checking import (
    LEAST_ANSWERS,
    map_model_classes,
    read_run_model,
    select_judged_rows,
    validate_answers,
)
from scb_dask.listening.figures import UNCHECKED, checked_figures
from scb_dask.listening.fitting import Heard, fit_to_answers
from scb_dask.listening.label_table import open_unedited_run
from scb_dask.listening.population import Population, require_population
from scb_dask.listening.relabeling import Kept, RelabelJob, relabelled
from scb_dask.listening.run import SUFFIX, Run, RunFacts, relative, write_run
from scb_dask.listening.sampling import chances_of_answers
from scb_dask.listening.tickets import read_ticket
from scb_dask.model.adaptation import Adaptation
from scb_dask.model.file import save_model
from scb_dask.outputs import SUMMARY, TABLE, real_location, write_json
from scb_dask.provenance import versions
from scb_dask.settings import Adapt
from scb_dask.tables import table_format, write_table
from scb_dask.workflows.claiming import output_folder
from scb_dask.workflows.class_outputs import summarise
from scb_dask.workflows.label_outputs import FORMATS, read_labels
from scb_dask.workflows.outcome import Outcome, paragraphs, warnings_text

MODEL = "model.scb"
# Up to this many segments are labelled sooner than workers start.
IN_PROCESS_SEGMENTS = 200_000
LEAST_SEGMENTS_PER_TASK = 10_000


def adapt(settings: Adapt, runner: Runner) -> Outcome:
    run, location = open_unedited_run(settings.labels).unadapted(), files.locate(settings.out)
    suffix = table_format(settings.out, FORMATS)
    if real_location(location + SUFFIX) == real_location(run.folder):
        raise ScbError(f"{settings.out} holds the labels that every adaptation starts from. Give --out a new path.")
    population, model = require_population(run, settings.labels), read_run_model(run, settings.model)
    renamed, new_classes = map_model_classes(model, run), settings.new_labels or []
    sheet = AnswerSheet(settings.answers, run, new_classes)
    rows = select_judged_rows(settings.answers, sheet.read(), population)
    answers, classes, notes = validate_answers(settings.answers, rows, run.classes, renamed, new_classes)
    notes = [*sheet.notes, *notes]
    taught = answers[answers.isin(classes)]
    drawn = rows[rows["segment"].isin(answers.index) & (rows["label"] != "")]
    chances = chances_of_answers(population, zip(drawn["segment"], map(read_ticket, drawn["ticket"]), strict=True))

    folder = output_folder(settings, location + SUFFIX, location)
    with folder.claim():
        kept, segments = Kept(run, len(model.target.outputs)), taught.index.to_numpy()
        heard = Heard(kept.embeddings(segments), kept.unadapted[segments], pd.Index(classes).get_indexer(taught))
        adaptation, held_out = fit_to_answers(model, renamed, classes, heard)
        adapted = _probabilities(adaptation, kept, population, runner)
        sampled = int(taught.index.isin(chances).sum())
        figures = UNCHECKED
        if sampled >= LEAST_ANSWERS:
            figures = checked_figures(population, answers, chances, classes, held_out, adapted)
        notes += _notes(answers, len(taught), sampled)
        summary = figures | {"answers": len(taught), "sampled": sampled}
        summary |= {"cant_tell": int((answers == CANT_TELL).sum()), "not_speech": int((answers == NOT_SPEECH).sum())}

        with folder.publishing() as scratch:
            model = replace(model, adaptation=adaptation)
            save_model(model, str(scratch / MODEL), "adapt")
            facts = _facts(run, classes, folder.location, files.checksum(str(scratch / MODEL)))
            by_row = answers.reindex(population.first).reset_index(drop=True).dropna()
            new = write_run(scratch, facts, relabelled(run, facts, adapted, by_row))
            labels = (as_labels(piece, new.classes, facts.has_tracks) for piece in new.pieces())
            write_table(str(scratch / TABLE), labels, suffix)
            summarise(new, scratch, model, notes, summary if figures["shares"] else None)
            summary |= _counts(run, new) | {"notes": notes, "versions": versions()}
            (scratch / "job.toml").write_text(job_text(settings), "utf-8")
            write_json(scratch / SUMMARY, summary)
    # Only now, so that a refused command changes nothing. A table in a read-only directory is still a valid input.
    with suppress(ScbError), explaining_system_errors():
        if sheet.is_writable():
            sheet.synchronise()
    return Outcome(summary, _text(summary, settings.out), partial(read_labels, location))


def _probabilities(adaptation: Adaptation, kept: Kept, population: Population, runner: Runner) -> np.ndarray:
    """A row for each of the run's, which is NaN where the model did not judge it."""
    members = population.members
    found = np.full((len(population.first), len(adaptation.classes)), np.nan)
    in_process = len(members) <= IN_PROCESS_SEGMENTS and not runner.is_cluster_wanted
    tasks = runner.in_batches(
        kept.batches(members), len(members), LEAST_SEGMENTS_PER_TASK, lambda batch: len(batch.rows)
    )
    job = RelabelJob(adaptation, kept.folder)
    with runner.stage("Labeling again", len(members), "segments", in_process):
        for batches, part in runner.map("adapt", RelabelJob.probabilities, job, tasks, [kept.folder], in_process):
            found[np.concatenate([batch.segments for batch in batches])] = part
            runner.progress.advance(len(part))
    return found[population.first]


def _facts(run: Run, classes: list[str], folder: str, checksum: str) -> RunFacts:
    old, source = run.facts, relative(run.labels, folder)
    return RunFacts(
        classes,
        old.by,
        old.has_tracks,
        f"{folder}/{MODEL}",
        checksum,
        old.min_confidence,
        source=source,
        location=folder,
        recording_hashes=old.recording_hashes,
    )


def _notes(answers: pd.Series, taught: int, sampled: int) -> list[str]:
    notes = []
    if sampled < LEAST_ANSWERS:
        notes.append(
            f"No shares or accuracy: they need {LEAST_ANSWERS} answers that scb sample drew from these segments, with "
            f"their column 'ticket', and there are {sampled}. Draw more into the table with scb sample."
        )
    elif sampled < taught:
        notes.append(
            f"Not part of the sample: {amount(taught - sampled, 'answers')}. They teach the model, and in the shares "
            "they stand for their own segments only."
        )
    if len(answers) > taught:
        notes.append(
            f"'{CANT_TELL}' or '{NOT_SPEECH}': {len(answers) - taught:,} of {len(answers):,} answers. Shares and "
            "accuracy are of the speech that a listener can put in a class."
        )
    return notes


def _counts(old: Run, new: Run) -> dict[str, Any]:
    table = new.segments(["start", "end", "label", "status"])
    labelled = table.dropna(subset="label")
    return {
        "rows": len(table),
        "labelled": len(labelled),
        "labelled_seconds": round(float((labelled["end"] - labelled["start"]).sum()), 3),
        "labels": labelled["label"].value_counts().reindex(new.classes, fill_value=0).to_dict(),
        "statuses": table["status"].value_counts().to_dict(),
        "changed": int((table["label"].fillna("") != old.segments(["label"])["label"].fillna("")).sum()),
    }


def _text(summary: Mapping[str, Any], out: str) -> str:
    lines = [
        f"Adapted to {amount(summary['answers'], 'answers')}, "
        f"which changed {summary['changed']:,} of {amount(summary['rows'], 'labels')}."
    ]
    shares = []
    if summary["shares"]:
        lines.append(
            f"Right, by speech time: {_percent(summary['accuracy'])}. Before: {_percent(summary['accuracy_before'])}."
        )
        width = max(map(len, summary["shares"]))
        shares = ["Shares of speech time, with 95% intervals:"]
        shares += [f"  {name:<{width}}  {_percent(share, 3)}" for name, share in summary["shares"].items()]
        if more := summary["answers_to_halve"]:
            shares.append(f"About {more:,} more answers would halve the intervals. scb sample adds them to the table.")
    written = f"Wrote {out}, and a summary to {out}.run/summary.html\nThe model for new recordings: {out}.run/{MODEL}"
    return paragraphs(warnings_text(summary["notes"]), "\n".join(lines), "\n".join(shares), written)


def _percent(figure: Mapping[str, float], digits: int = 0) -> str:
    return f"{100 * figure['estimate']:{digits}.0f}% ({100 * figure['low']:.0f} to {100 * figure['high']:.0f})"
