"""Audio as the source of labels: plan the work, run what the journal lacks, and normalise the speakers."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from itertools import chain
from operator import attrgetter

import pandas as pd

from scb_dask import files
from scb_dask.cluster.runner import Runner, require_missing
from scb_dask.corpus.load import CLIP_COLUMNS
from scb_dask.errors import Reason
from scb_dask.features.sets import installed_now, make_ready
from scb_dask.labeling.cutting import SPAN, Cutter
from scb_dask.labeling.job import LabelJob, Voice
from scb_dask.labeling.journal import JOURNAL_REVISION, Journal
from scb_dask.labeling.kept import KEPT, Place
from scb_dask.labeling.plan import Plan
from scb_dask.labeling.rows import voice
from scb_dask.labeling.segmenting import Segmenter
from scb_dask.labeling.shares import Shares
from scb_dask.labeling.units import Surveyed, Unit, survey, why_unopened
from scb_dask.model.trained import Model
from scb_dask.provenance import versions
from scb_dask.tables import release_memory

# Up to this much work for one core is done sooner than a cluster starts.
IN_PROCESS_SECONDS = 5
# The smallest batch of a large run is about this much work, and at least one span.
BATCH_SECONDS = 1
# Small runs get smaller tasks, so that every worker has some.
LEAST_TASKS = 32
LEAST_SEGMENTS_PER_TASK = 32
INPUTS_PER_SURVEY, REMOTE_INPUTS_PER_SURVEY = 5000, 100
IN_PROCESS_SURVEYS = 4


class AudioRun:
    """The rows of a table of inputs. Finished work is kept in a journal, from which a later run goes on."""

    def __init__(self, job: LabelJob, plan: Plan, runner: Runner) -> None:
        self.job, self._plan, self._runner = job, plan, runner
        self.changed = plan.count_changed()
        # The units that this run had to do.
        self.computed = 0

    @property
    def shares(self) -> Shares:
        return Shares(self._plan.share_bounds(), self._plan.share)

    def places(self, segments: Iterable[tuple[str, int]]) -> list[Place]:
        """Where the features of these rows' `place`s are. Those that are no longer kept are extracted again."""
        segments, journal = list(segments), self._plan.journal
        present = set(files.names_in(f"{journal.folder}/{KEPT}"))
        if lost := {unit for unit, _ in segments if journal.features_file(unit) not in present}:
            journal.forget(lost)
            self.label_segments()
        return [Place(journal.features_file(unit), unit, position) for unit, position in segments]

    def label_segments(self) -> None:
        """Round after round, as each may divide recordings into channels, and those into spans."""
        plan = self._plan
        if len(positions := plan.pending_inputs()):
            self._label_round(plan.units(positions), len(positions), "inputs", plan.cost(positions))
        while parts := plan.pending_parts():
            self._label_round(iter(parts), len(parts), "parts of recordings", sum(unit.seconds for unit in parts))

    def normalise_speakers(self) -> None:
        segments, plan = defaultdict(list), self._plan
        for row in filter(voice, chain.from_iterable(self.shares.rows())):
            segments[voice(row)].append(tuple(row["place"]))
        unfinished = {}
        for name, own in segments.items():
            key = files.token(own)
            for unit, _ in own:
                plan.normalised.setdefault(unit, {})[name] = key + unit
                if key + unit not in plan.journal:
                    unfinished[key] = own
        if not unfinished:
            return
        places = iter(self.places(segment for own in unfinished.values() for segment in own))
        voices = [Voice(key, [next(places) for _ in own]) for key, own in unfinished.items()]
        runner, total = self._runner, sum(map(len, unfinished.values()))
        tasks = runner.in_batches(voices, total, LEAST_SEGMENTS_PER_TASK, lambda voice: len(voice.places))
        in_process = not runner.is_cluster_wanted
        with runner.stage("Normalising", len(voices), "speakers", in_process):
            for task, saved in runner.map("normalise", LabelJob.normalise, self.job, tasks, in_process=in_process):
                plan.journal.add(saved)
                runner.progress.advance(len(task))

    def _label_round(self, units: Iterator[Unit], total: int, kind: str, seconds: float) -> None:
        runner, segmenter, attempt = self._runner, self.job.segmenter, f"{self.job.folder}/in-process"
        make_ready(segmenter.sets, runner.device_here, quiet=runner.quiet)
        speed = 1 / sum(1 / entry.rough_speed for entry in segmenter.sets)
        # If a file killed the last run in its own process, this run must use workers, which can die safely.
        in_process = (
            seconds / speed <= IN_PROCESS_SECONDS and not runner.is_cluster_wanted and not files.exists(attempt)
        )
        files.write_bytes(attempt, b"")
        least, first = min(max(SPAN, BATCH_SECONDS * speed), seconds / LEAST_TASKS + 10), next(units)
        batches = runner.in_batches(chain([first], units), seconds, least, attrgetter("seconds"))
        with runner.stage("Labeling", total, kind, in_process):
            for batch, done in runner.batches("label", self.job, batches, [first.part.clip.uri, attempt], in_process):
                self._plan.journal.add(done.saved)
                self.computed += len(batch)
                failed = [unit for unit in batch if unit.key in done.failures]
                runner.progress.advance(len(batch) - len(failed), done.seconds)
                for unit in failed:
                    runner.count(unit.part.clip.uri, done.failures[unit.key])
        files.remove(attempt)


@contextmanager
def audio_run(
    table: pd.DataFrame,
    model: Model,
    cutter: Cutter,
    work: str,
    runner: Runner,
    *,
    with_evidence: bool = False,
    keeps_features: bool = False,
    for_adapting: bool = False,
) -> Iterator[AudioRun]:
    """Label the segments of a table's inputs as those of unknown speakers. `work` starts the journal's name."""
    sets = list(map(installed_now, model.sets))
    # Whatever could change a row is in the folder's name, so other work is never mixed in.
    software = versions()["scb-dask"], JOURNAL_REVISION, [entry.key for entry in sets], runner.device
    folder = f"{work}-{files.token(asdict(cutter), model.recipe.cell, with_evidence, keeps_features, software)}"
    segmenter = Segmenter(cutter, sets, model.recipe.cell, runner.device)
    job = LabelJob(model, segmenter, with_evidence, keeps_features, folder, for_adapting)
    with closing(Journal(folder)) as journal:
        run = AudioRun(job, Plan(table, _surveys(table, runner), journal), runner)
        release_memory()
        run.label_segments()
        yield run
        files.remove(f"{folder}/{KEPT}")


def _surveys(table: pd.DataFrame, runner: Runner) -> list[Surveyed]:
    """Workers look up the files, as a network disk would keep one process waiting for minutes."""
    step = REMOTE_INPUTS_PER_SURVEY if files.is_remote(table["uri"].iloc[0]) else INPUTS_PER_SURVEY
    if len(table) <= IN_PROCESS_SURVEYS * step:
        return [survey(table)]
    tasks, found = [table[CLIP_COLUMNS][first : first + step] for first in range(0, len(table), step)], []
    with runner.stage("Planning", len(table), "inputs"):
        for inputs, own in zip(tasks, runner.in_order("plan", _survey, None, tasks), strict=True):
            for uri in inputs["uri"][[why_unopened(key) is Reason.MISSING for key in own.keys.tolist()]]:
                require_missing(uri)
            found.append(own)
            runner.progress.advance(len(inputs))
    return found


def _survey(context: None, inputs: pd.DataFrame) -> Surveyed:
    return survey(inputs)
