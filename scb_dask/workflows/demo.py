"""Search a small synthetic corpus, label new voices, and adapt to some of them."""

import shlex
from pathlib import Path

import pandas as pd

from scb_dask import files
from scb_dask.cluster.runner import Runner
from scb_dask.corpus.synthetic import write_corpus
from scb_dask.errors import ScbError
from scb_dask.listening.answers import AnswerSheet
from scb_dask.settings import Adapt, Demo, Label, Sample, Search
from scb_dask.workflows.adapt import adapt
from scb_dask.workflows.claiming import output_folder
from scb_dask.workflows.label import label
from scb_dask.workflows.outcome import Outcome, paragraphs
from scb_dask.workflows.sample import sample
from scb_dask.workflows.search import search

SYNTHETIC = "The audio is synthetic: buzzing vowels with made-up emotions. Its scores say nothing about real speech."
GRID = {"n": [1, 3, 5], "overlap": [0, 0.4], "classifier": ["svm", "knn", "ridge"], "top": [350]}
ANSWERS = 30


def demo(settings: Demo, runner: Runner) -> Outcome:
    if files.is_remote(settings.out):
        raise ScbError("The demo writes to a local folder. Give --out a path.")
    out = Path(files.local_path(settings.out))
    folder = output_folder(settings, files.locate(settings.out))
    with folder.claim():
        runner.progress.say(SYNTHETIC)
        with folder.publishing() as scratch:
            corpus = out / write_corpus(scratch / "corpus", range(8), 4).relative_to(scratch)
            new = out / write_corpus(scratch / "new-voices", range(8, 10), 2).relative_to(scratch)
            archive = out / write_corpus(scratch / "archive", range(10, 14), 5).relative_to(scratch)
        both = {"overwrite": settings.overwrite}
        found = search(Search.parse({"corpus": corpus, "out": out / "run", **GRID, **both}), runner)
        labelled = label(
            Label.parse({"model": out / "run/model.scb", "inputs": new, "out": out / "labels.csv", **both}), runner
        )
        listened = _listen(out, archive, settings.overwrite, runner)
    labels = pd.read_csv(out / "labels.csv")
    right = int((labels["label"] == pd.read_csv(new)["label"]).sum())
    closing = f"On two new voices, {right} of {len(labels)} labels are right."
    summary = {"synthetic": True, "search": found.summary, "label": labelled.summary, "right": right}
    text = paragraphs(found.text, labelled.text, closing, listened.text, SYNTHETIC)
    return Outcome(summary | {"adapt": listened.summary}, text, labels)


def _listen(out: Path, archive: Path, overwrite: bool, runner: Runner) -> Outcome:
    """The loop of label, sample, review and adapt, where the labels that made the audio stand in for a listener."""
    labels, answers, both = out / "archive.csv", out / "answers.csv", {"overwrite": overwrite}
    label(Label.parse({"model": out / "run/model.scb", "inputs": archive, "out": labels, **both}), runner)
    # An earlier demo's table may hold the user's own answers by now.
    if not answers.exists():
        sample(Sample.parse({"labels": labels, "out": answers, "count": ANSWERS}))
    sheet, truth = AnswerSheet(str(answers)), pd.read_csv(archive)["label"]
    for segment in sheet.read().query("label == ''")["segment"]:
        sheet.write(segment, truth[segment])
    adapted = adapt(Adapt.parse({"labels": labels, "answers": answers, "out": out / "adapted.csv", **both}), runner)
    opening = f"A pretend listener answered a sample of {len(truth)} more clips, of which each class has a quarter."
    hint = f"To listen yourself: scb review {shlex.quote(str(answers))}"
    return Outcome(adapted.summary, paragraphs(opening, adapted.text, hint))
