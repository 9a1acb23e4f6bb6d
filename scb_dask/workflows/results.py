"""The results folder of search and compare."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from scb_dask.evaluation.agreement import agreement
from scb_dask.evaluation.copies import describe_copies
from scb_dask.evaluation.engine import EVERYTHING, Candidate, RankTask
from scb_dask.evaluation.estimate import PAPER, SUBCLIPS, Estimate
from scb_dask.evaluation.predictions import Predictions
from scb_dask.evaluation.scoring import describe_target
from scb_dask.evaluation.set_ranking import rank_sets
from scb_dask.jobfile import job_text
from scb_dask.listening.suspects import write_suspects
from scb_dask.outputs import SUMMARY, write_json
from scb_dask.provenance import versions
from scb_dask.report import verdicts
from scb_dask.report.findings import Findings
from scb_dask.settings import Compare, Search
from scb_dask.tables import write_table
from scb_dask.workflows.evidence import add_evidence
from scb_dask.workflows.extract import identities, skipped_text, speaker_identities
from scb_dask.workflows.outcome import Outcome, paragraphs
from scb_dask.workflows.study import Study


def evaluate(study: Study, candidates: Sequence[Candidate], settings: Search | Compare, all_metrics: bool) -> Findings:
    predictions = study.cross_validate(candidates)
    table = predictions.results(all_metrics)
    estimate = study.estimate(predictions, settings.nested)
    summary = summarise(study, predictions, table, estimate)
    best = candidates[predictions.best]
    tasks = [RankTask(name, best.speaker_norm, EVERYTHING, "gini", settings.seed) for name in best.features.split("+")]
    importance = pd.concat(
        pd.DataFrame({"set": task.features, "feature": study.feature_names[task.features], "importance": ranking})
        for task, ranking in study.rank(tasks).items()
    )
    sets = list(study.dataset.sets.values())
    findings = Findings(summary, table, predictions, sets, study.skipped, importance, job_text(settings))
    findings.tested = estimate.tested if estimate else None
    if isinstance(settings, Search) and (ranked := rank_sets(predictions)):
        summary["feature_sets"] = ranked
    if not study.dataset.target.is_numeric and not study.per_speaker:
        findings.corpus = pd.concat([study.clips, *study.reserved.values()])
    add_evidence(study, findings, settings)
    return findings


def summarise(study: Study, predictions: Predictions, table: pd.DataFrame, estimate: Estimate | None) -> dict[str, Any]:
    target = study.dataset.target
    best = table.loc[table[target.criterion].idxmax()]
    summary = {
        "clips": len(study.clips),
        "speakers": len(set(study.clips["speaker"]) - {""}),
        "skipped": len(study.skipped),
        "seconds": round(float(study.clips["seconds"].sum()), 3),
        **describe_target(target, study.per_speaker),
        "layouts": study.layouts,
        "candidates": len(table),
        "best": json.loads(best.to_json(double_precision=15)),
        "estimate": estimate and estimate.describe(),
        "subclips": estimate and estimate.describe_gain(SUBCLIPS, target.criterion),
        "paper_method": estimate and estimate.describe_gain(PAPER, target.criterion),
        "protocol": study.folds.describe() | {"seed": study.seed},
        "notes": study.notes,
        "versions": versions(),
    }
    chosen = (estimate and estimate.tested) or predictions.only([predictions.best])
    if raters := agreement(chosen.of_clips):
        summary["raters"] = raters
    if study.dataset.copies:
        summary["copies"] = describe_copies(study.dataset.copies)
    if estimate and estimate.tested:
        summary["estimate_before_test"] = estimate.before_test and estimate.before_test.describe()
    return summary


def about(summary: dict[str, Any]) -> dict[str, Any]:
    """What a model file records of its training. It names no file, as models get passed on."""
    names = "clips", "speakers", "best", "estimate", "protocol", "copies", "per"
    return {name: summary[name] for name in names if name in summary}


def _write_predictions(predictions: Predictions, scratch: Path, prefix: str, **changes: int) -> None:
    tables = {"predictions": predictions.of_clips.tables(identities(predictions.of_clips.clips))}
    if predictions.pooled:
        tables["speaker-predictions"] = predictions.tables(speaker_identities(predictions.clips))
    for name, pieces in tables.items():
        write_table(str(scratch / f"{prefix}{name}.parquet"), (piece.assign(**changes) for piece in pieces))


def write(findings: Findings, scratch: Path, settings: Search | Compare) -> Outcome:
    from scb_dask.report.page import write_report

    write_table(str(scratch / "results.csv"), [findings.results])
    _write_predictions(findings.predictions, scratch, "")
    if findings.tested:
        _write_predictions(findings.tested, scratch, "test-", candidate=findings.best)
    if findings.suspects is not None and findings.corpus is not None:
        write_suspects(scratch, findings.suspects, findings.corpus)
    write_table(str(scratch / "skipped.csv"), [findings.skipped])
    (scratch / "job.toml").write_text(findings.job, "utf-8")
    write_json(scratch / SUMMARY, findings.summary)
    write_report(findings, scratch)
    names = ", ".join(name for name in ("report.html", "results.csv", "model.scb") if (scratch / name).exists())
    text = paragraphs(
        skipped_text(findings.skipped),
        verdicts.terminal_table(findings),
        "\n".join(verdicts.answer(findings)),
        "\n".join(verdicts.background(findings)),
        f"Wrote {names} and more to {settings.out}",
    )
    return Outcome(findings.summary, text, findings.results)
