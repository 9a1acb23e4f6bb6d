"""Fit one model."""

from posixpath import splitext

from scb_dask import files
from scb_dask.cluster.runner import Runner
from scb_dask.corpus.load import load_corpus
from scb_dask.jobfile import job_text
from scb_dask.method.grid import distinct, for_numbers, single
from scb_dask.model.file import save_model
from scb_dask.report.verdicts import raters_in_words
from scb_dask.report.wording import expectation, title
from scb_dask.settings import Train
from scb_dask.workflows import results
from scb_dask.workflows.extract import skipped_text
from scb_dask.workflows.model_output import COMMAND, check_replaceable
from scb_dask.workflows.outcome import Outcome, paragraphs
from scb_dask.workflows.refit import final_steps, refit
from scb_dask.workflows.study import prepare


def train(settings: Train, runner: Runner) -> Outcome:
    recipe = single(settings, settings.seed)
    store = settings.store or f"{splitext(settings.out)[0]}.store.zarr"
    check_replaceable(settings, store)
    corpus = load_corpus(settings)
    if corpus.is_numeric:
        (recipe,) = for_numbers([recipe], settings)
    study = prepare(settings, [recipe], store, runner, corpus)
    (recipe,) = distinct([recipe], {name: len(names) for name, names in study.feature_names.items()})
    study.rank_for_refit_too([recipe])
    predictions = study.cross_validate([recipe], "Cross-validating and fitting", beside=final_steps(study, recipe))
    table = predictions.results(all_metrics=False)
    summary = results.summarise(study, predictions, table, study.estimate(predictions, nested=False))
    model = refit(study, predictions, 0, results.about(summary))
    check_replaceable(settings, store)  # Training can take hours.
    save_model(model, files.locate(settings.out), COMMAND)
    lines = (
        f"Trained {title(summary['best'])} on {summary['clips']:,} clips.",
        *expectation(summary),
        *raters_in_words(summary),
    )
    written = f"Wrote {settings.out}. The features are kept in {store}"
    text = paragraphs(skipped_text(study.skipped), "\n".join(lines), written)
    return Outcome(summary | {"job": job_text(settings)}, text, table)
