"""What a paper needs beyond a study's best score."""

from functools import partial

import numpy as np
import pandas as pd

from scb_dask.corpus.groupings import CORPUS, groupings
from scb_dask.evaluation import breakdown
from scb_dask.evaluation.estimate import estimate_gain
from scb_dask.evaluation.folds import BY_CORPUS
from scb_dask.evaluation.resampling import LEAST_GROUPS
from scb_dask.evaluation.suspects import suspects
from scb_dask.evaluation.telling import telling_features
from scb_dask.features.smile_sets import OPENSMILE_SETS
from scb_dask.report.findings import Findings
from scb_dask.report.measures import NAMES, shown
from scb_dask.settings import Compare, Search
from scb_dask.workflows.study import Study

SPEAKER_SHARES = (0.125, 0.25, 0.5)
# Their features have names that can be put in plain words.
PLAIN_SETS = ("eGeMAPS", "GeMAPS")


def add_evidence(study: Study, findings: Findings, settings: Search | Compare) -> None:
    names = list(settings.by or [])
    if study.folds.scheme == BY_CORPUS and CORPUS not in map(str.lower, names):
        names.insert(0, CORPUS)
    _add_groups(study, findings, names)
    if not study.dataset.target.is_numeric:
        findings.by_class = breakdown.by_class(findings.chosen)
        findings.summary["by_class"] = _records(findings.by_class)
        if not study.per_speaker:
            findings.suspects = suspects(findings.predictions)
    if settings.learning_curve:
        _add_learning_curve(study, findings)
    named = [name for name in (*PLAIN_SETS, *findings.summary["best"]["features"].split("+")) if name in OPENSMILE_SETS]
    if name := next((name for name in named if name in study.feature_names), None):
        step = partial(telling_features, name, study.feature_names[name], study.seed)
        findings.telling = study.run_steps("Describing the features", {"telling": step})["telling"]


def _add_groups(study: Study, findings: Findings, names: list[str]) -> None:
    chosen, criterion = findings.chosen, findings.predictions.target.criterion
    for name, groups in groupings(chosen.clips, names).items():
        findings.by[name] = breakdown.by_group(chosen, groups)
        findings.summary.setdefault("by", {})[name] = _records(findings.by[name])
        if (alone := breakdown.score_of_column_alone(chosen, groups)) is not None:
            note = (
                f"'{name}' alone predicts the target, with a {NAMES[criterion]} of {shown(criterion, alone)}. "
                "A model may be hearing that instead: see its results within each group."
            )
            study.notes.append(note)
            study.runner.progress.say(f"Note: {note}")


def _add_learning_curve(study: Study, findings: Findings) -> None:
    best = findings.predictions.only([findings.best])
    points = [study.with_fewer_speakers(best.candidates[0], share) for share in SPEAKER_SHARES]
    sizes = [*(size for _, size in points), study.mean_training_size()]
    merit, cases, criterion = (
        np.concatenate([*(own.merit for own, _ in points), best.merit]),
        best.cases,
        best.target.criterion,
    )
    centres, bounds = cases.pooled(merit)[criterion], cases.tabulate_bounds(merit)
    measures = {criterion: centres} | {
        name: bounds[name].to_numpy() for name in (f"{criterion}_low", f"{criterion}_high")
    }
    unit = "speakers" if np.ptp(study.dataset.speakers) else "clips"
    curve = pd.DataFrame(measures, pd.Index(sizes, name=f"training {unit}").round(1))
    findings.curve = curve[~curve.index.duplicated(keep="last")]
    doubling = None
    if cases.group_count >= LEAST_GROUPS and sizes[-2] < sizes[-1]:
        doubling = estimate_gain(merit[-1], merit[-2], cases).describe_gain(criterion)
    findings.summary["learning_curve"] = {"unit": unit, "points": _records(findings.curve), "last_doubling": doubling}


def _records(table: pd.DataFrame) -> dict[str, dict[str, float | None]]:
    """As JSON, which has no NaN."""
    rows = table.astype(object).where(table.notna(), None).to_dict("index")
    return {str(name): {str(column): value for column, value in row.items()} for name, row in rows.items()}
