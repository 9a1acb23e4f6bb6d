"""Compare feature sets and classifiers on whole clips."""

from scb_dask.cluster.runner import Runner
from scb_dask.corpus.load import load_corpus
from scb_dask.errors import canonical
from scb_dask.evaluation.baselines import BASELINES, Baseline
from scb_dask.evaluation.engine import Candidate
from scb_dask.evaluation.numeric_baselines import require_regressors
from scb_dask.evaluation.significance import all_pairs
from scb_dask.features.sets import set_names
from scb_dask.method.grid import for_numbers
from scb_dask.method.recipe import Recipe
from scb_dask.settings import Compare
from scb_dask.workflows import results
from scb_dask.workflows.claiming import claimed
from scb_dask.workflows.limit_checks import validate_comparison_size
from scb_dask.workflows.outcome import Outcome
from scb_dask.workflows.study import prepare

SCB = "scb"
PAPERS_BASE = "smo"


def compare(settings: Compare, runner: Runner) -> Outcome:
    names = list(dict.fromkeys(canonical(name, {**BASELINES, SCB: None}, "classifier") for name in settings.classifier))
    base = canonical(settings.base or (PAPERS_BASE if PAPERS_BASE in names else names[0]), dict.fromkeys(names), "base")
    feature_sets = dict.fromkeys("+".join(set_names(features)) for features in settings.features)
    candidates: list[Candidate] = [
        Recipe(features, seed=settings.seed) if name == SCB else Baseline(features, name, settings.seed)
        for features in feature_sets
        for name in names
    ]
    validate_comparison_size(len(candidates))
    corpus = load_corpus(settings)
    if corpus.is_numeric:
        require_regressors(name for name in names if name != SCB)
        candidates = [for_numbers([entry])[0] if isinstance(entry, Recipe) else entry for entry in candidates]
    with claimed(settings) as (folder, store):
        study = prepare(settings, candidates, store, runner, corpus)
        findings = results.evaluate(study, candidates, settings, all_metrics=True)
        findings.names = names * len(feature_sets)
        findings.pairs = all_pairs(findings.predictions.fold_merits(), one_training_set=study.folds.is_one_part)
        findings.summary["base"] = base
        with folder.publishing() as scratch:
            return results.write(findings, scratch, settings)
