"""Seeded simulations of every interval that scb prints. As a script, it prints the tables of docs/intervals.md.

A trial draws a corpus from a known population, cross-validates linear models on it, and gives their predictions to
scb's own interval code. The truth is the score of the refitted model on new speakers of that population.
"""

import sys
from collections import defaultdict
from dataclasses import replace
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pandas as pd

from scb_dask.evaluation import estimate
from scb_dask.evaluation.agreement import compare_with_rater
from scb_dask.evaluation.folds import deal
from scb_dask.evaluation.resampling import Cases
from scb_dask.listening.figures import checked_figures
from scb_dask.listening.fitting import Heard, fit_to_answers
from scb_dask.listening.population import Population
from scb_dask.listening.sampling import chances_of_answers, draw
from scb_dask.model.adaptation import as_bytes, from_bytes
from scb_dask.model.margins import fit_margins
from scb_dask.targets import Classes, Numbers, raters

FEATURE_COUNT = 12
# Each candidate reads these features. The first two stand for the whole clip, and the others for sub-clips.
CANDIDATES = np.array([np.arange(FEATURE_COUNT) % 6 != index for index in (0, 1, 2, 3, 4, 6)], float)
FAMILIES = {estimate.ALL: np.arange(6), estimate.WHOLE_CLIP: np.arange(2), estimate.SUBCLIPS: np.arange(2, 6)}
# Standard deviations between speakers, relative to a noise of 1: of their features, and of their log expressiveness.
SPEAKER_OFFSET_STD, EXPRESSIVENESS_STD = 0.6, 0.3
# From chance, through a UAR of about 75%, to nearly no errors.
SIGNAL_STRENGTHS = (0, 2, 4)
POPULATION_SIZE = 4000
RATER_COUNT = 3


class Design(NamedTuple):
    """Each case's speaker, and its class. A design for numbers has no classes."""

    speakers: np.ndarray
    labels: np.ndarray | None = None


def make_design(class_sizes, speaker_weights=None, rare_speaker_count=None):
    """Return a design whose classes are spread over speakers by their weights. With none, cases are independent."""
    labels = np.repeat(np.arange(len(class_sizes)), class_sizes)
    if speaker_weights is None:
        return Design(np.arange(len(labels)), labels)
    limits = np.cumsum(speaker_weights) / np.sum(speaker_weights)
    speakers = np.concatenate([np.searchsorted(limits, (np.arange(size) + 0.5) / size) for size in class_sizes])
    if rare_speaker_count:
        speakers[-class_sizes[-1] :] = np.arange(class_sizes[-1]) % rare_speaker_count
    return Design(speakers, labels)


UNEQUAL_SIZES = [60, 30, 15, 10, 10, 5, 5, 5]
CLASS_DESIGNS = {
    "95 + 5 clips": make_design([95, 5]),
    "60 + 5 clips": make_design([60, 5]),
    "5 + 5 speakers, `--per speaker`": make_design([5, 5]),
    "25 + 5 speakers, `--per speaker`": make_design([25, 5]),
    "3 speakers, 4 × 30 clips": make_design([30] * 4, [1] * 3),
    "5 speakers, 55 + 5 clips": make_design([55, 5], [1] * 5),
    "8 unequal speakers, 3 × 70 clips": make_design([70] * 3, UNEQUAL_SIZES),
    "10 speakers, 5 × 40 + 5 clips": make_design([40] * 5 + [5], [1] * 10),
    "12 speakers, 2 × 60 + 5 clips of 2 speakers": make_design([60, 60, 5], [1] * 12, rare_speaker_count=2),
    "24 speakers, 4 × 96 clips": make_design([96] * 4, [1] * 24),
}
NUMBER_DESIGNS = {
    "10 speakers, `--per speaker`": Design(np.arange(10)),
    "30 clips": Design(np.arange(30)),
    "3 speakers × 20 clips": Design(np.arange(3).repeat(20)),
    "5 speakers × 20 clips": Design(np.arange(5).repeat(20)),
    "8 unequal speakers, 140 clips": Design(np.arange(8).repeat(UNEQUAL_SIZES)),
    "40 speakers × 5 clips": Design(np.arange(40).repeat(5)),
}


class Sample(NamedTuple):
    features: np.ndarray
    labels: np.ndarray
    cases: Cases


def draw_sample(design, signal_strength, random):
    """Return cases of new speakers. Numbers are skewed, and differ between speakers."""
    speakers, speaker_count = design.speakers, design.speakers.max() + 1
    if design.labels is None:
        latent = 0.5 * random.normal(size=speaker_count)[speakers] + random.normal(size=len(speakers))
        target, labels = Numbers(("value",)), (latent + 0.1 * latent**2)[:, None]
        directions = np.tile(labels, FEATURE_COUNT) / FEATURE_COUNT**0.5 / 1.5
    else:
        class_count = design.labels.max() + 1
        target, labels = Classes(tuple("abcdef"[:class_count])), design.labels
        directions = (np.arange(FEATURE_COUNT) % class_count == labels[:, None]) * (class_count / FEATURE_COUNT) ** 0.5
    expressiveness = random.lognormal(0, EXPRESSIVENESS_STD, (speaker_count, 1))[speakers]
    offsets = random.normal(0, SPEAKER_OFFSET_STD, (speaker_count, FEATURE_COUNT))[speakers]
    features = signal_strength * expressiveness * directions + offsets + random.normal(size=offsets.shape)
    return Sample(features, labels, Cases(target, target.strata(labels), speakers))


def draw_population(design, signal_strength, random):
    labels = None if design.labels is None else np.resize(design.labels, POPULATION_SIZE)
    return draw_sample(Design(np.arange(POPULATION_SIZE), labels), signal_strength, random)


def fit_candidates(sample, rows):
    """Return ridge weights by (candidate, feature or intercept, output). Classes weigh alike."""
    target, labels = sample.cases.target, sample.labels[rows]
    outputs = labels if target.is_numeric else np.eye(len(target.outputs))[labels]
    weights = np.ones(len(labels)) if target.is_numeric else len(labels) / np.bincount(labels)[labels]
    inputs = np.dstack([sample.features[rows] * CANDIDATES[:, None], np.ones((len(CANDIDATES), len(labels)))])
    weighted = inputs.swapaxes(1, 2) * weights
    return np.linalg.solve(weighted @ inputs + np.diag([10] * FEATURE_COUNT + [1e-6]), weighted @ outputs)


def predict_labels(model, sample, rows=slice(None)):
    return sample.cases.target.decide(sample.features[rows] @ model[:, :-1] + model[:, -1:])


def compute_merit(model, sample):
    return sample.cases.target.merit(sample.labels, predict_labels(model, sample)).astype(float)


def cross_validate(sample, folds, is_training):
    """Return the out-of-fold predictions by (candidate, case), and each fold's model."""
    predicted = np.zeros((len(CANDIDATES), *sample.labels.shape), sample.labels.dtype)
    models = [fit_candidates(sample, is_training & (folds != fold)) for fold in range(folds.max() + 1)]
    for fold, model in enumerate(models):
        predicted[:, folds == fold] = predict_labels(model, sample, folds == fold)
    return predicted, models


def draw_panel(sample, random):
    """Return the panel of raters who are right 70% of the time, or have noise of 0.7."""
    target, shape = sample.cases.target, (len(sample.labels), RATER_COUNT)
    if target.is_numeric:
        return raters.panel_of_numbers(sample.labels + random.normal(0, 0.7, shape))
    class_count = len(target.outputs)
    votes = np.where(random.random(shape) < 0.7, sample.labels[:, None], random.integers(class_count, size=shape))
    return raters.panel_of_votes(np.eye(class_count)[votes].sum(axis=1))


def score_panel(target, panel, predicted):
    """Return the criterion of the model minus that of a single rater."""
    merit = np.stack([target.merit(panel.others, labels) for labels in (predicted[panel.clips], panel.given)])
    cases = Cases(target, target.strata(panel.others), panel.clips, panel.weights)
    return np.subtract(*cases.pooled(merit)[target.criterion])


def simulate_study(design, signal_strength, population, population_panel, random):
    """Yield (kind of interval, measure, truth, low, high) for one corpus."""
    sample = draw_sample(design, signal_strength, random)
    cases = replace(sample.cases, fold_count=min(5, sample.cases.group_count))
    target, everything = cases.target, np.ones(len(sample.labels), bool)
    criterion, seed = target.criterion, int(random.integers(2**31))
    folds = deal(cases.strata, cases.groups, cases.fold_count, seed)
    predicted, _ = cross_validate(sample, folds, everything)
    merit = target.merit(sample.labels, predicted).astype(float)
    model = fit_candidates(sample, everything)
    population_merit = compute_merit(model, population)
    truth, observed = population.cases.pooled(population_merit), cases.pooled(merit)[criterion]
    best, best_whole, best_subclips = (members[observed[members].argmax()] for members in FAMILIES.values())

    def compute_inner_merit(fold):
        return target.merit(sample.labels, cross_validate(sample, folds, folds != fold)[0]).astype(float)

    if cases.group_count >= estimate.ENOUGH_GROUPS:
        headline = estimate.bootstrap_estimate(merit, cases, FAMILIES, seed)
    else:
        picked = estimate.cross_picked(merit, compute_inner_merit, folds, cases, FAMILIES)
        headline = estimate.direct_estimate(picked, cases, FAMILIES, "nested cross-validation")
    for measure, interval in headline.measures.items():
        yield "Estimate", measure, truth[measure][best], interval.low, interval.high
    true_gain = truth[criterion][best_subclips] - truth[criterion][best_whole]
    yield "Sub-clips", criterion, true_gain, *headline.gains[estimate.SUBCLIPS][1:]
    picked = estimate.cross_picked(merit, lambda _: merit, folds, cases, FAMILIES)
    yield "Feature sets", "gain", true_gain, *estimate.estimate_gain(picked[2], picked[1], cases)[1:]
    yield (
        "Feature sets",
        criterion,
        truth[criterion][best_subclips],
        *estimate.estimate_measures(picked[2], cases)[criterion][1:],
    )
    for measure, interval in estimate.estimate_measures(merit[-1], cases).items():
        yield "Candidate", measure, truth[measure][-1], interval.low, interval.high

    # A group of `--by`: half of the speakers, or 3.
    in_group = cases.groups % 2 == 0 if cases.group_count >= 5 else everything
    if target.is_numeric or len(set(sample.labels[in_group])) == len(target.outputs):
        interval = estimate.estimate_measures(merit[best, in_group], cases.take(in_group))[criterion]
        yield "Group", criterion, truth[criterion][best], interval.low, interval.high
    if target.is_numeric:
        low, high = fit_margins(predicted[[best]], sample.labels, cases.groups).errors
        errors = population.labels - predict_labels(model, population)[best]
        yield "Prediction", "value", errors, low, high
    else:
        for label in 0, len(target.outputs) - 1:
            rows = sample.labels == label
            interval = estimate.estimate_measures(merit[best, rows], cases.take(rows))["accuracy"]
            yield "Class", label, population_merit[best, population.labels == label].mean(), interval.low, interval.high

    # The learning curve's last doubling compares the folds' own models.
    scores = []
    for is_training in everything, in_group:
        predictions, models = cross_validate(sample, folds, is_training)
        fold_merit = compute_merit(np.array(models)[:, best], population)
        true_score = population.cases.pooled(fold_merit.mean(axis=0, keepdims=True))[criterion][0]
        scores.append((true_score, target.merit(sample.labels, predictions[best]).astype(float)))
    (full_truth, full_merit), (half_truth, half_merit) = scores
    yield "Learning curve", "gain", full_truth - half_truth, *estimate.estimate_gain(full_merit, half_merit, cases)[1:]

    test = draw_sample(design, signal_strength, random)
    for measure, interval in estimate.estimate_measures(compute_merit(model, test)[best], test.cases).items():
        yield "Score", measure, truth[measure][best], interval.low, interval.high
    lead = compare_with_rater(target, draw_panel(sample, random), predicted[[best]], cases)["model_against_rater"]
    true_lead = score_panel(target, population_panel, predict_labels(model[[best]], population)[0])
    yield "Raters", criterion, true_lead, *lead["interval"]


def summarise_trials(trials):
    """Return coverage and mean width by (kind of interval, measure). An interval that is not printed is not counted."""
    outcomes = defaultdict(list)
    for kind, measure, truth, low, high in (result for trial in trials for result in trial):
        if not np.isnan(low):
            outcomes[kind, measure].append(
                (np.mean((low - 1e-9 <= truth) & (truth <= high + 1e-9)), np.mean(high - low))
            )
    return pd.DataFrame({key: np.mean(rows, axis=0) for key, rows in outcomes.items()}, ["coverage", "width"]).T


def simulate_studies(design, signal_strength, trial_count):
    random = np.random.default_rng(0)
    population = draw_population(design, signal_strength, random)
    panel = draw_panel(population, random)
    return summarise_trials(
        simulate_study(design, signal_strength, population, panel, random) for _ in range(trial_count)
    )


class Archive(NamedTuple):
    """`skill` is the probability that the model knows a segment's class, and else it guesses."""

    class_sizes: tuple[int, ...]
    answer_count: int
    skill: float


ARCHIVES = {
    "20 answers of 1,500 segments": Archive((1200, 180, 120), 20, 0.8),
    "20 answers, a model at chance": Archive((1200, 180, 120), 20, 0),
    "30 answers, a class of 5 segments in 100": Archive((70, 25, 5), 30, 0.5),
    "100 answers, a class of 1%": Archive((1200, 285, 15), 100, 0.5),
    "100 answers, a nearly perfect model": Archive((1200, 180, 120), 100, 0.97),
}


def simulate_adaptation(archive, random):
    """Yield (kind of interval, measure, truth, low, high) for one archive and one sample of answers."""
    classes = ["a", "b", "c"]
    labels = random.permutation(np.repeat(np.arange(3), archive.class_sizes))
    segment_count, recordings = len(labels), np.arange(len(labels)) // 30
    predicted = np.where(random.random(segment_count) < archive.skill, labels, random.integers(3, size=segment_count))
    probabilities = 0.85 * np.eye(3)[predicted] + 0.05
    embeddings = as_bytes(random.normal(size=(segment_count, 8)) + 1.5 * archive.skill * np.eye(3, 8)[labels])
    seconds = random.lognormal(1, 0.5, segment_count)
    population = Population(seconds, probabilities, np.arange(segment_count))
    tickets = draw(population, [recordings], archive.answer_count, int(random.integers(2**31)), {}, [])
    inclusion_probabilities = chances_of_answers(population, tickets.items())
    rows = np.array(sorted(inclusion_probabilities))
    model = SimpleNamespace(classes=classes, adaptation=None)
    answers = Heard(embeddings[rows], probabilities[rows], labels[rows])
    fit = fit_to_answers(model, dict(zip(classes, classes, strict=True)), classes, answers)
    adapted = fit.adaptation(probabilities, from_bytes(embeddings))
    answer_names = pd.Series(np.take(classes, labels[rows]), rows)
    summary = checked_figures(population, answer_names, inclusion_probabilities, classes, fit.held_out, adapted)
    is_correct = (adapted.argmax(axis=1) == labels) | np.isin(np.arange(segment_count), rows)
    results = [("Share", name, labels == index, summary["shares"][name]) for index, name in enumerate(classes)]
    results.append(("Accuracy", "after", is_correct, summary["accuracy"]))
    results.append(("Accuracy before", "before", predicted == labels, summary["accuracy_before"]))
    for kind, measure, is_true, interval in results:
        yield kind, measure, round(np.average(is_true, weights=seconds), 6), interval["low"], interval["high"]


def simulate_adaptations(archive, trial_count):
    random = np.random.default_rng(0)
    return summarise_trials(simulate_adaptation(archive, random) for _ in range(trial_count))


def print_table(results):
    """Print the lowest coverage of each kind of interval, over its measures and the signal strengths."""
    for index, (name, result) in enumerate(results):
        lowest = result["coverage"].groupby(level=0, sort=False).min()
        if not index:
            columns = list(lowest.index)
            print("", f"| Design | {' | '.join(columns)} |", "|---" * (len(columns) + 1) + "|", sep="\n")
        print(f"| {name} | {' | '.join(f'{100 * lowest[kind]:.1f}' for kind in columns)} |", flush=True)


if __name__ == "__main__":
    trials_per_design = int(sys.argv[1])
    for designs in CLASS_DESIGNS, NUMBER_DESIGNS:
        print_table(
            (name, pd.concat(simulate_studies(design, strength, trials_per_design) for strength in SIGNAL_STRENGTHS))
            for name, design in designs.items()
        )
    print_table((name, simulate_adaptations(archive, trials_per_design // 2)) for name, archive in ARCHIVES.items())
