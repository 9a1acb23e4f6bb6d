"""A study's answers in plain words, the same in the terminal and the report."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from scb_dask.errors import some_of
from scb_dask.evaluation.significance import ALPHA, against
from scb_dask.report.findings import Findings
from scb_dask.report.measures import BESIDE, NAMES, criterion_of, difference, digits, factor, shown
from scb_dask.report.wording import expectation, score_in_words, title

LEADERS = 8
VERDICTS = {
    "better": "beat the whole clip by more than noise",
    "worse": "did worse than the whole clip, by more than noise",
    "no clear difference": "did not beat the whole clip by more than noise",
}
BESIDE_A_RATER = {
    "better": "That is better than a single rater",
    "worse": "That is worse than a single rater",
    "no clear difference": "That is within noise of a single rater",
}
JOINT = (
    "joint is not the paper's method: it is one kernel ridge model that sees the whole clip and all its sub-clips "
    "side by side, with no sub-classifier and no oracle."
)


def answer(findings: Findings) -> list[str]:
    """The headline, and a line for each question that the study was asked."""
    summary = findings.summary
    lines = [expectation(summary)[0], _choice(findings), *_feature_sets(summary), *raters_in_words(summary)]
    for name, table in findings.by.items():
        lines.append(_groups(name, table, findings.predictions.target.criterion))
    if "learning_curve" in summary:
        lines.append(_more_speakers(summary["learning_curve"]))
    if findings.pairs is not None and len(findings.pairs):
        lines.append(_significance(findings, findings.pairs))
    if "test" in summary:
        lines.append(f"Test corpus: {score_in_words(summary['test'])}")
    return lines


def background(findings: Findings) -> list[str]:
    """How the answer came about, and whether sub-clips helped."""
    return [*expectation(findings.summary)[1:], *_subclips(findings)]


def _choice(findings: Findings) -> str:
    summary, best, criterion = findings.summary, findings.summary["best"], findings.predictions.target.criterion
    text = f"The best of {summary['candidates']} candidates is {title(best)}, "
    text += f"with a {NAMES[criterion]} of {shown(criterion, best[criterion])}{findings.where}."
    if findings.tested:
        text += " It alone was scored on the test part."
    elif summary["estimate"] and summary["candidates"] > 1:
        text += f" The best scores too well by luck, so the figures above come from {summary['estimate']['method']}."
    return text


def _feature_sets(summary: Mapping[str, Any]) -> list[str]:
    if not summary.get("feature_sets"):
        return []
    best, *others = summary["feature_sets"]
    beaten = [entry["features"] for entry in others if entry["against_best"]["verdict"] == "worse"]
    close = [entry["features"] for entry in others if entry["features"] not in beaten]
    parts = [f"The best feature set is {best['features']}."]
    if beaten:
        parts.append(f"It beats {some_of(beaten)} by more than noise.")
    if close:
        parts.append(f"It is not shown to beat {some_of(close)}.")
    interval = "adjusted 95% interval" if len(others) > 1 else "95% interval"
    return [
        " ".join([*parts, f"Next is {others[0]['features']}, at {difference(others[0]['against_best'], interval)}."])
    ]


def raters_in_words(summary: Mapping[str, Any]) -> list[str]:
    lines = []
    for entry in summary.get("raters") or ():
        model, rater, criterion = entry["model"], entry["single_rater"], criterion_of(entry["model"])
        alpha = "undefined" if entry["alpha"] is None else f"{entry['alpha']:.2f}"
        subject, others = (f" on {entry['target']}", "mean") if criterion == "ccc" else ("", "majority")
        text = f"Among the raters{subject}, Krippendorff's alpha is {alpha}."
        if model:
            text += (
                f" Against the other raters' {others}, one rater has a {NAMES[criterion]} of "
                f"{shown(criterion, rater[criterion])}, and the model {shown(criterion, model[criterion])}."
            )
        if lead := entry["model_against_rater"]:
            text += f" {BESIDE_A_RATER[lead['verdict']]}: {difference(lead)}."
        lines.append(text)
    return lines


def _groups(name: str, table: pd.DataFrame, criterion: str) -> str:
    scores = (f"{shown(criterion, value)} for {group}" for group, value in table[criterion].sort_values().items())
    return f"By {name}, the {NAMES[criterion]} is {some_of(scores, 6)}."


def _more_speakers(curve: Mapping[str, Any]) -> str:
    unit, doubling = curve["unit"], curve["last_doubling"]
    if not doubling:
        return f"There are too few {unit} to tell whether more would help."
    verdict = (
        "More would probably help" if doubling["verdict"] == "better" else "That does not show that more would help"
    )
    return f"Going from half the training {unit} to all gave {difference(doubling)}. {verdict}."


def _subclips(findings: Findings) -> list[str]:
    """Whether sub-clips help: by the paper's method and, where `joint` ran too, at their best."""

    def verdict(subject: str, gain: Mapping[str, Any]) -> str:
        return f"{subject} {VERDICTS[gain['verdict']]}: {difference(gain)}{findings.where}."

    results, paper, best = findings.results, findings.summary["paper_method"], findings.summary["subclips"]
    is_joint = results["classifier"] == "joint"
    lines = []
    if paper:
        lines.append(verdict("The paper's method, a sub-classifier with an oracle,", paper))
    elif best:
        lines.append(
            "The paper's method was not tried, so this does not show whether it helps. Add svm to --classifier."
        )
    if best and (is_joint & (results["n"] > 1)).any():
        lines.append(verdict("The best use of sub-clips, joint included,", best))
    if findings.pairs is None and (results["n"] > 1).all():
        lines.append("The whole clip was not tried, so this does not show whether sub-clips help. Add 1 to --n.")
    if is_joint.any():
        lines.append(JOINT)
    return lines


def _significance(findings: Findings, pairs: pd.DataFrame) -> str:
    others, folds = against(pairs, findings.best), findings.predictions.folds
    beaten = (others["holm_p"] < ALPHA) & (others["difference"] < 0)
    test = f"a paired t-test over the dev {folds.group_by}s" if folds.is_one_part else "the corrected resampled t-test"
    text = f"By {test} with Holm's adjustment, it is more accurate than {beaten.sum()} of the other {len(others)}."
    close = findings.named_results.loc[others.index[~beaten]].sort_values(findings.compared, ascending=False)
    if len(close):
        text += f" It is not shown to beat {some_of(close['features'] + ' ' + close['classifier'], 4)}."
    return text


def terminal_table(findings: Findings) -> str:
    if findings.pairs is not None:
        measure = findings.compared
        table = factor(measure) * findings.named_results.pivot_table(measure, "features", "classifier", sort=False)
        heading = f"CCC{findings.where}" if measure == "ccc" else f"Accuracy{findings.where}, %"
        return f"{heading}\n" + table.rename_axis(index=None, columns=None).to_string(
            float_format=f"%.{digits(measure)}f"
        )
    first, second, _ = BESIDE[findings.predictions.target.criterion]
    leaders = findings.results.sort_values(first, ascending=False, kind="stable")[:LEADERS].to_dict("records")
    scale, places = factor(first), digits(first)
    lines = [f"{scale * row[first]:5.{places}f} {scale * row[second]:9.{places}f}  {title(row)}" for row in leaders]
    return "\n".join([f"{NAMES[first]:>5} {NAMES[second]:>9}  candidate{findings.where}", *lines])
