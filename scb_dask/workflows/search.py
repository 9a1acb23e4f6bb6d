"""Cross-validate a grid of recipes, and keep the best."""

import pandas as pd

from scb_dask.cluster.runner import Runner
from scb_dask.corpus.labels import choose_labels
from scb_dask.corpus.load import Corpus, load_corpus
from scb_dask.errors import canonical
from scb_dask.evaluation.baselines import BASELINES, Baseline
from scb_dask.evaluation.numeric_baselines import require_regressors
from scb_dask.method.grid import distinct, for_numbers, grid
from scb_dask.model.file import save_model
from scb_dask.settings import Search
from scb_dask.workflows import results
from scb_dask.workflows.claiming import claimed
from scb_dask.workflows.example import EXAMPLE, example_step
from scb_dask.workflows.outcome import Outcome
from scb_dask.workflows.refit import refit
from scb_dask.workflows.score import score_corpus
from scb_dask.workflows.study import prepare


def search(settings: Search, runner: Runner) -> Outcome:
    recipes = grid(settings, settings.seed)
    baselines = [
        Baseline(features, canonical(name, BASELINES, "baseline"), settings.seed)
        for features in dict.fromkeys(recipe.features for recipe in recipes)
        for name in settings.baselines or ()
    ]
    corpus, test = _corpora(settings)
    if corpus.is_numeric:
        recipes = for_numbers(recipes, settings)
        require_regressors(baseline.classifier for baseline in baselines)
    with claimed(settings) as (folder, store):
        study = prepare(settings, recipes, store, runner, corpus)
        recipes = distinct(recipes, study.widths)
        if len(settings.features) == 1:
            study.rank_for_refit_too(recipes)
        findings = results.evaluate(study, recipes, settings, all_metrics=False)
        if baselines:
            findings.baselines = study.cross_validate(baselines, "Baselines").results(all_metrics=False)
        example = example_step(study, findings)
        model = refit(study, findings.predictions, findings.best, results.about(findings.summary), beside=example)
        findings.example = study.run_steps("Drawing an example", example).get(EXAMPLE)
        if test:
            scored = score_corpus(model, test, store, folder, runner, settings.distinct_speakers, study.clips).summary
            findings.summary["test"] = scored
            for note in scored["notes"]:
                findings.summary["notes"].append(f"Test corpus: {note}")
                runner.progress.say(f"Note: Test corpus: {note}")
        with folder.publishing() as scratch:
            save_model(model, str(scratch / "model.scb"), "search")
            return results.write(findings, scratch, settings)


def _corpora(settings: Search) -> tuple[Corpus, Corpus | None]:
    """The corpus to study, and any to test on. A label that the settings name need only be in one of them."""
    if not settings.test:
        return load_corpus(settings), None
    for_test = settings.model_copy(update={"corpus": settings.test, "split_column": None})
    chooses_labels = bool(settings.merge_labels or settings.keep_labels or settings.drop_labels)
    if chooses_labels and not (settings.raters or settings.votes):
        as_given: dict[str, object] = {"merge_labels": {}, "keep_labels": None, "drop_labels": None}
        own = load_corpus(settings.model_copy(update=as_given), need_labels=False)
        other = load_corpus(for_test.model_copy(update=as_given), need_labels=False, lenient=True)
        choose_labels(pd.concat([own.table, other.table], ignore_index=True), settings, lenient=False)
    corpus = load_corpus(settings, lenient=chooses_labels)
    if settings.target or settings.raters:  # A few of its values alone might suggest the other kind.
        for_test = for_test.model_copy(update={"target_kind": "numbers" if corpus.is_numeric else "classes"})
    test = load_corpus(for_test, lenient=True)
    return corpus, test
