"""Every printed 95% interval covers the truth at least 90% of the time. docs/intervals.md has more trials."""

import interval_simulation as simulation
import numpy as np
import pandas as pd
import pytest
from helpers import ONE_CANDIDATE
from scipy.stats import binom

import scb_dask
from scb_dask.corpus.synthetic import write_corpus
from scb_dask.evaluation import estimate, resampling
from scb_dask.evaluation.resampling import Cases
from scb_dask.model.margins import fit_margins
from scb_dask.targets import Classes

MIN_COVERAGE = 0.9
STUDY_DESIGNS = simulation.CLASS_DESIGNS | simulation.NUMBER_DESIGNS


def make_rare_class_cases(class_sizes):
    labels = np.repeat(np.arange(len(class_sizes)), class_sizes)
    return Cases(Classes(tuple("abcdefg"[: len(class_sizes)])), labels, np.arange(len(labels)))


def make_merit(cases, rare_error_count):
    """Return the merit of a candidate that errs only on the last clips, of shape (case, term)."""
    return np.float32(np.arange(len(cases.strata)) < len(cases.strata) - rare_error_count)[:, None]


@pytest.mark.parametrize("class_sizes", [(60, 5), (95, 5), (100,) * 6 + (5,)])
@pytest.mark.parametrize("method", ["direct", "bootstrap", "gain"])
def test_exact_uar_coverage_with_five_clips_in_a_class(class_sizes, method):
    cases, rare_recalls = make_rare_class_cases(class_sizes), np.linspace(0, 1, 101)
    true_values, coverage = 1 - (1 - rare_recalls) / len(class_sizes), 0
    for error_count in range(6):
        merit = make_merit(cases, error_count)
        if method == "gain":  # Over a perfect candidate.
            _, low, high = 1 + np.array(estimate.estimate_gain(merit, make_merit(cases, 0), cases))
        elif method == "bootstrap":
            _, low, high = estimate.bootstrap_estimate(merit[None], cases, {"all": np.arange(1)}, 0).measures["uar"]
        else:
            _, low, high = estimate.estimate_measures(merit, cases)["uar"]
        is_covered = (low - 1e-9 <= true_values) & (true_values <= high + 1e-9)
        coverage += is_covered * binom.pmf(error_count, 5, 1 - rare_recalls)
    assert coverage.min() >= MIN_COVERAGE


def test_uar_interval_of_a_large_test_set_is_as_narrow_as_the_normal_one():
    cases = make_rare_class_cases([500] * 4)
    _, low, high = estimate.estimate_measures(np.float32(np.arange(2000) % 4 > 0)[:, None], cases)["uar"]
    assert high - low == pytest.approx(3.92 * np.sqrt(0.75 * 0.25 / 2000), rel=0.05)


def test_bounds_do_not_depend_on_chunk_size(monkeypatch):
    cases, merit = make_rare_class_cases([20, 5]), np.random.default_rng(0).integers(2, size=(7, 25, 1))
    expected = cases.tabulate_bounds(merit)
    monkeypatch.setattr(resampling, "MAX_JACKKNIFE_VALUES", 150)
    pd.testing.assert_frame_equal(cases.tabulate_bounds(merit), expected)


@pytest.mark.parametrize(("speaker_count", "clips_per_speaker"), [(5, 1), (10, 1), (3, 20), (60, 1)])
def test_prediction_interval_covers_new_speakers(speaker_count, clips_per_speaker):
    random, speakers = np.random.default_rng(0), np.arange(speaker_count).repeat(clips_per_speaker)
    # Each of 500 trials is a target of its own. Speakers cause most of the error.
    errors = 0.9 * random.normal(size=(speaker_count, 500))[speakers] + 0.44 * random.normal(size=(len(speakers), 500))
    low, high = fit_margins(np.zeros((3, *errors.shape)), errors, speakers).errors
    new_errors = random.normal(size=(200, 500))
    assert MIN_COVERAGE <= ((low <= new_errors) & (new_errors <= high)).mean() < 0.99


@pytest.mark.slow
@pytest.mark.parametrize(
    ("design", "signal_strength"),
    [
        ("95 + 5 clips", 2),
        ("5 + 5 speakers, `--per speaker`", 0),
        ("3 speakers, 4 × 30 clips", 4),
        ("12 speakers, 2 × 60 + 5 clips of 2 speakers", 2),
        ("30 clips", 2),
        ("3 speakers × 20 clips", 4),
    ],
)
def test_study_intervals_cover_the_score_on_new_speakers(design, signal_strength):
    coverage = simulation.simulate_studies(STUDY_DESIGNS[design], signal_strength, 150)["coverage"]
    assert len(coverage) > 10 and coverage.min() >= MIN_COVERAGE, coverage


@pytest.mark.slow
def test_adapt_intervals_cover_the_shares_of_an_archive_with_a_rare_class():
    archive = simulation.ARCHIVES["30 answers, a class of 5 segments in 100"]
    coverage = simulation.simulate_adaptations(archive, 100)["coverage"]
    assert coverage.min() >= MIN_COVERAGE, coverage


@pytest.mark.slow
def test_search_on_five_clips_of_a_class_claims_no_certainty(store, on, tmp_path):
    table = pd.read_csv(write_corpus(tmp_path / "corpus", range(1), 60))
    table = pd.concat([table.query("label == 'sadness'"), table.query("label == 'anger'")[:5]])
    options = ONE_CANDIDATE | {"gamma": [0.5, 1], "audio_root": tmp_path / "corpus", "store": store}
    summary = scb_dask.search(table, tmp_path / "run", **options, **on).summary
    # Five right answers are compatible with a recall of 55%.
    assert summary["estimate"]["uar"] > 0.89 and summary["estimate"]["uar_interval"][0] < 0.78
