"""The steps that search, compare and train share: prepare a corpus, cross-validate, and estimate."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from scb_dask import files
from scb_dask.cluster.runner import Runner
from scb_dask.corpus.load import Corpus
from scb_dask.evaluation import engine, estimate
from scb_dask.evaluation.checks import target_of
from scb_dask.evaluation.engine import EVERYTHING, Candidate, Dataset, RankTask, Reserved, ScoreTask, Split
from scb_dask.evaluation.estimate import Estimate, Families
from scb_dask.evaluation.folds import Folds, deal, part_folds
from scb_dask.evaluation.grouping import SPEAKER, choose_resampling_groups
from scb_dask.evaluation.parts import DEV, TEST
from scb_dask.evaluation.people import first_clips, owners_of, pool
from scb_dask.evaluation.predictions import Predictions, titles_of
from scb_dask.evaluation.resampling import LEAST_GROUPS
from scb_dask.evaluation.shared_audio import AudioSpans
from scb_dask.learners.inputs import Truth
from scb_dask.method.recipe import Recipe
from scb_dask.settings import Compare, Search, Train
from scb_dask.workflows.gathering import gather

LEADERS = 5

# Work for a worker, by a name under which its result is kept.
Steps = Mapping[Any, Callable[[Dataset], Any]]


def _run_step(dataset: Dataset, step: tuple[object, Callable[[Dataset], Any]]) -> Any:
    return step[1](dataset)


@dataclass
class Study:
    runner: Runner
    seed: int
    # Those that the model learns from: all, or a split corpus's training part.
    clips: pd.DataFrame
    # A split corpus's other parts. A clip's index is its position in the dataset's features, here and in `clips`.
    reserved: dict[str, pd.DataFrame]
    skipped: pd.DataFrame
    layouts: list[str]
    notes: list[str]
    folds: Folds
    dataset: Dataset
    per_speaker: bool

    def __post_init__(self) -> None:
        # A second handle, so that the dataset that goes to the workers holds no open store.
        store = replace(self.dataset).store
        self.feature_names = {name: store.feature_names(found) for name, found in self.dataset.sets.items()}
        self.widths = {name: len(names) for name, names in self.feature_names.items()}
        self._done: dict[object, Any] = {}

    @property
    def scored_clips(self) -> pd.DataFrame:
        """Those on which candidates are compared."""
        return self.reserved.get(DEV, self.clips)

    @property
    def splits(self) -> list[Split]:
        return _splits(self.folds)

    def cross_validate(
        self, candidates: Sequence[Candidate], stage: str = "Cross-validating", beside: Steps | None = None
    ) -> Predictions:
        """Predictions for `scored_clips`. Steps `beside` them fill idle workers, and `run_steps` finds them done."""
        return self._predict(candidates, self.scored_clips, self.folds, stage, beside or {})

    def with_fewer_speakers(self, candidate: Candidate, share: float) -> tuple[Predictions, float]:
        """Its predictions when trained on a share of each fold's speakers, and how many that is on average."""
        stage = f"Learning from {share:.0%} of the speakers"
        predictions = self._predict([candidate], self.scored_clips, self.folds, stage, {}, share)
        return predictions, self.mean_training_size(share)

    def mean_training_size(self, share: float = 1) -> float:
        """In speakers or, where there is only one, in clips."""
        dataset = self.dataset
        owners = dataset.speakers if np.ptp(dataset.speakers) else np.arange(len(dataset.rows))
        used = (dataset.sources[dataset.training_clips(split)] for split in _splits(self.folds, share))
        return float(np.mean([len(np.unique(owners[clips])) for clips in used]))

    def estimate(self, predictions: Predictions, nested: bool) -> Estimate | None:
        """What to expect of the best candidate. With a test part, that is its score there."""
        found = self._corrected(predictions, nested)
        division = self.folds.division
        if division is None:
            return found
        folds = self.folds
        if TEST in self.reserved:
            best = [predictions.candidates[predictions.best]]
            folds = part_folds(division, TEST)
            tested = self._predict(best, self.reserved[TEST], folds, "Scoring the test part", {})
            on_test = estimate.direct_estimate(tested.merit, tested.cases, {}, "the test part")
            found = on_test._replace(gains=found.gains if found else {}, tested=tested, before_test=found)
        if found and folds.group_by != SPEAKER and division.has_new_speakers(division.last):
            return found._replace(rough=True)  # It had too few speakers to resample them.
        return found

    def _corrected(self, predictions: Predictions, nested: bool) -> Estimate | None:
        """The best candidate's score on `scored_clips`, less the luck that made it the best."""
        merit, cases = predictions.merit, predictions.cases
        families = estimate.families_of(predictions.candidates)
        if self.folds.group_count < LEAST_GROUPS:
            return None
        if len(merit) == 1:
            picked, method = merit, "the dev part" if self.folds.is_one_part else "cross-validation"
        elif self.folds.group_count >= estimate.ENOUGH_GROUPS and not nested:
            return estimate.bootstrap_estimate(merit, cases, families, self.seed)
        elif self.folds.is_one_part:
            picked = estimate.cross_picked(merit, lambda _: merit, cases.groups, cases, families)
            method = f"picking anew without each dev {self.folds.group_by}"
        else:
            picked, method = self._nested(predictions, families), "nested cross-validation"
        return estimate.direct_estimate(picked, cases, families, method)

    def _nested(self, predictions: Predictions, families: Families) -> np.ndarray:
        target, labels = predictions.target, predictions.labels
        # Each clip's case.
        owners = owners_of(self.clips) if self.per_speaker else np.arange(len(self.clips))

        def tested(split: Split) -> np.ndarray:
            return np.unique(owners[self.dataset.test_clips(split)])

        # Two folds leave none to nest within, so then the dataset has a finer partition of its own.
        partition = 0 if len(self.folds.names) > 2 else len(self.dataset.partitions) - 1
        folds = self.dataset.partitions[partition][first_clips(owners)]
        inner = estimate.inner_splits(partition, int(folds.max()) + 1)
        outer = [Split(partition, (fold,)) for fold in inner] if partition else []
        splits = list(dict.fromkeys([*outer, *(split for group in inner.values() for split in group)]))
        merit = target.merit(labels, predictions.predicted[:, 0])
        merits = {split: np.zeros_like(merit[:, tested(split)]) for split in splits}
        for chosen, split, found in self._score(predictions.candidates, splits, "Nested cross-validation", {}):
            of_cases = pool(found, owners[self.dataset.test_clips(split)])
            merits[split][chosen] = target.merit(labels[tested(split)], target.decide(of_cases))
        for split in outer:
            merit[:, tested(split)] = merits[split]

        def inner_merit(fold: int) -> np.ndarray:
            joined = np.zeros_like(merit)
            for split in inner[fold]:
                joined[:, tested(split)] = merits[split]
            return joined

        return estimate.cross_picked(merit, inner_merit, folds, predictions.cases, families)

    def _predict(
        self,
        candidates: Sequence[Candidate],
        clips: pd.DataFrame,
        folds: Folds,
        stage: str,
        beside: Steps,
        share: float = 1,
    ) -> Predictions:
        target, splits, titles = self.dataset.target, _splits(folds, share), titles_of(candidates)
        scores = np.zeros((len(candidates), len(folds.assignment), len(clips), len(target.outputs)), np.float32)
        predictions = Predictions(candidates, scores, target, clips, folds)
        finished = np.zeros(len(candidates), int)
        standings: dict[str, float] = {}
        for chosen, split, found in self._score(candidates, splits, stage, beside):
            scores[chosen[:, None], split.partition, self.dataset.test_clips(split) - clips.index[0]] = found
            finished[chosen] += 1
            if finished[chosen[0]] == len(splits) and split.part != TEST and share == 1:
                criterion = self._of_cases(predictions.only(chosen)).metrics[target.criterion]
                for index, value in zip(chosen, criterion, strict=True):
                    standings[titles[index]] = float(value)
                self.runner.progress.best = sorted(standings.items(), key=lambda entry: -entry[1])[:LEADERS]
                self.runner.progress.criterion = target.criterion
        return self._of_cases(predictions)

    def _of_cases(self, predictions: Predictions) -> Predictions:
        return predictions.per_speaker() if self.per_speaker else predictions

    def run_steps(self, stage: str, steps: Steps, unit: str = "steps", task_name: str = "refit") -> dict[Any, Any]:
        """Each step's result. A step runs once in a study."""
        missing = {name: step for name, step in steps.items() if name not in self._done}
        if missing:
            self._done.update(self._stream(stage, unit, task_name, missing, {}))
        return {name: self._done[name] for name in steps}

    def rank(self, tasks: Sequence[RankTask]) -> dict[RankTask, np.ndarray]:
        steps = {task: partial(engine.run_ranking, task=task) for task in tasks}
        return self.run_steps("Ranking features", steps, "rankings", "rank")

    def rankings_for(self, groups: Sequence[tuple[Sequence[Candidate], Split]]) -> list[engine.Rankings]:
        needs = [engine.rankings_needed(group, split, self.widths) for group, split in groups]
        ranked = self.rank([task for needed in needs for task in needed.values()])
        return [{key: ranked[task] for key, task in needed.items()} for needed in needs]

    def rank_for_refit_too(self, recipes: Sequence[Recipe]) -> None:
        """Rank for the folds and for all clips in one stage, so that no worker waits for a last ranking."""
        groups = engine.sharing_work(recipes, len(self.dataset.sources))
        self.rankings_for([(group, split) for split in [EVERYTHING, *self.splits] for group in groups])

    def _score(
        self, candidates: Sequence[Candidate], splits: Sequence[Split], stage: str, beside: Steps
    ) -> Iterator[tuple[np.ndarray, Split, np.ndarray]]:
        """(positions of some candidates, a split, their scores on its held-out clips), as tasks finish."""
        position = {candidate: index for index, candidate in enumerate(candidates)}
        groups = engine.sharing_work(candidates, self.dataset.size(splits[0]))
        work = [(group, split) for group in groups for split in splits]
        steps = dict(beside) | {
            index: partial(engine.run_scoring, task=ScoreTask(*work[index], rankings))
            for index, rankings in enumerate(self.rankings_for(work))
        }
        fits = {index: len(group) for index, (group, _) in enumerate(work)}
        for name, result in self._stream(stage, "fits", "evaluate", steps, fits):
            if name in beside:
                self._done[name] = result
            else:
                group, split = work[name]
                yield np.array([position[candidate] for candidate in group]), split, result

    def _stream(
        self, stage: str, unit: str, task_name: str, steps: Steps, worth: Mapping[Any, int]
    ) -> Iterator[tuple[Any, Any]]:
        """Each step's name and result, as they finish. A step is one unit of progress, unless `worth` says more."""
        needed = [self.dataset.store_location]
        with self.runner.stage(stage, sum(worth.get(name, 1) for name in steps), unit):
            for (name, _), result in self.runner.map(task_name, _run_step, self.dataset, steps.items(), needed):
                self.runner.progress.advance(worth.get(name, 1))
                yield name, result


def _splits(folds: Folds, share: float = 1) -> list[Split]:
    if folds.is_one_part:
        return [EVERYTHING._replace(part=folds.names[0], share=share)]
    return [
        Split(repeat, (fold,), share=share)
        for repeat in range(len(folds.assignment))
        for fold in range(len(folds.names))
    ]


def prepare(
    settings: Search | Compare | Train,
    candidates: Sequence[Candidate],
    store: str,
    runner: Runner,
    corpus: Corpus,
) -> Study:
    found = gather(settings, candidates, store, runner, corpus)
    folds = found.folds
    clips = found.clips
    if folds.division:
        clips = pd.concat(folds.division.parts.values(), ignore_index=True)
    is_reserved = clips["part"].isin([DEV, TEST]).to_numpy()
    train = clips[~is_reserved]
    target = target_of(train)
    labels, wanted = target.encode(train), target.wanted_scores(train)
    # Each part is normalised by its own clips, even where parts share a speaker.
    speakers = clips.groupby(["part", "speaker"], sort=False).ngroup().to_numpy()
    rows = clips["row"].to_numpy()
    dataset = Dataset(
        files.locate(store),
        found.sets,
        rows[~is_reserved],
        target,
        Truth.of_numbers(wanted) if target.is_numeric else Truth(labels, wanted),
        speakers[~is_reserved],
        AudioSpans.from_table(train),
        _partitions(train, folds, target.strata(labels), settings.seed),
        Reserved(rows[is_reserved], speakers[is_reserved], clips["part"][is_reserved].to_numpy(str)),
        found.copies,
    )
    others = clips[is_reserved].set_axis(len(dataset.sources) + np.arange(is_reserved.sum()))
    reserved = {str(part): own for part, own in others.groupby("part")}
    per_speaker = settings.per == "speaker"
    return Study(
        runner, settings.seed, train, reserved, found.skipped, found.layouts, found.notes, folds, dataset, per_speaker
    )


def _partitions(train: pd.DataFrame, folds: Folds, strata: np.ndarray, seed: int) -> np.ndarray:
    if folds.is_one_part:
        # No candidate is scored on these, but a model sets its threshold for unfamiliar audio by them.
        return choose_resampling_groups(train)[None]
    if len(folds.names) == 2 and folds.group_count >= LEAST_GROUPS:
        finer = deal(strata, folds.groups, min(folds.group_count, estimate.INNER_FOLDS), seed)
        return np.vstack([folds.assignment, finer])
    return folds.assignment
