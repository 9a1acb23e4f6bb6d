"""Where the best candidate is right and wrong."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from scb_dask.evaluation.predictions import Predictions
from scb_dask.report import figures
from scb_dask.report.exhibits import Exhibit, heat_map, scores_table, with_bounds
from scb_dask.report.findings import Findings
from scb_dask.report.measures import BESIDE, NAMES, axis_name, digits, factor, get_measure_name, in_percent
from scb_dask.report.share_tables import file_names
from scb_dask.targets import Classes
from scb_dask.targets.metrics import confusion

DRAWN_SPEAKERS = 30
MOST_DRAWN_ROWS = 40
MOST_DRAWN_POINTS = 2000
MOST_ROC_CURVES = 8
LISTED_SUSPECTS = 10


def test_part(findings: Findings) -> Iterator[Exhibit]:
    if findings.tested:
        row, criterion = findings.tested.results(all_metrics=False), findings.tested.target.criterion
        table = scores_table(row.assign(title=findings.summary["best"]["title"]))
        caption = f"The chosen candidate on the test part{in_percent(criterion)}, with a 95% interval."
        yield Exhibit("test-part", caption, table, digits=digits(criterion))
        if not findings.tested.target.is_numeric:
            yield _confusion("test-confusion", "Its confusion matrix on the test part.", findings.tested)


def errors(findings: Findings) -> Iterator[Exhibit]:
    if findings.predictions.target.is_numeric:
        yield from _scatter_plots(findings)
    else:
        caption = f"The best candidate's confusion matrix{findings.where}, summed over any repeats."
        yield _confusion("confusion", caption, findings.predictions.only([findings.best]))
        yield from _classes(findings)
        yield from _roc(findings)
    yield from _speakers(findings)


def _confusion(name: str, caption: str, one: Predictions) -> Exhibit:
    classes = one.target.outputs
    counts = confusion(one.labels, one.predicted[0], len(classes))
    table = pd.DataFrame(counts, pd.Index(classes, name="true"), pd.Index(classes, name="predicted"))
    svg = heat_map(table.div(table.sum(axis=1), axis=0), table, scale=(0, 1))
    if svg:
        caption += " The colour is the share of the row."
    return Exhibit(name, caption, table, svg)


def _cases_name(findings: Findings) -> str:
    return "speakers" if findings.predictions.pooled else "clips"


def _classes(findings: Findings) -> Iterator[Exhibit]:
    assert findings.by_class is not None
    rows = findings.by_class.rename_axis("class")
    recall = with_bounds(rows, "recall")
    table = recall.assign(
        precision=100 * rows["precision"], F1=100 * rows["f1"], **{_cases_name(findings): rows["cases"]}
    )
    svg = figures.intervals(recall, "recall, %") if len(rows) <= MOST_DRAWN_ROWS else None
    caption = f"Each class{findings.where_chosen} in percent, with a 95% interval for its recall."
    yield Exhibit("classes", caption, table, svg, with_table=True)


def _roc(findings: Findings) -> Iterator[Exhibit]:
    """For a decision about people. Each class is set against the rest."""
    from sklearn.metrics import auc, roc_curve

    one, target = findings.chosen, findings.predictions.target
    if not one.pooled or not isinstance(target, Classes) or len(target.names) > MOST_ROC_CURVES:
        return
    scores, curves = one.scores[0].mean(axis=0), {}
    for position in range(len(target.names)):
        if 0 < (is_own := one.labels == position).mean() < 1:
            lead = scores[:, position] - np.delete(scores, position, axis=1).max(axis=1)
            false, true, _ = roc_curve(is_own, lead)
            curve = {"specificity": 100 * (1 - false), "sensitivity": 100 * true, "AUC": auc(false, true)}
            curves[target.names[position]] = pd.DataFrame(curve)
    if curves:
        table = pd.concat(curves, names=["class", None]).droplevel(1)
        caption = f"The ROC curve over speakers{findings.where_chosen}."
        yield Exhibit("roc", caption, table, figures.roc(curves), digits=3)


def _scatter_plots(findings: Findings) -> Iterator[Exhibit]:
    one = findings.chosen
    drawn = np.random.default_rng(0).permutation(len(one.labels))[:MOST_DRAWN_POINTS]
    which = f", for {len(drawn):,} of the {_cases_name(findings)}" if len(drawn) < len(one.labels) else ""
    names = file_names(one.target.outputs, "scatter-")
    for position, (name, file) in enumerate(zip(one.target.outputs, names, strict=True)):
        svg = figures.scatter(one.labels[drawn, position], one.predicted[0, 0, drawn, position], name)
        caption = f"Predicted against true {name}{findings.where_chosen}{which}. The line is agreement."
        yield Exhibit(file.removesuffix(".csv"), caption, None, svg)


def _speakers(findings: Findings) -> Iterator[Exhibit]:
    one = findings.predictions.only([findings.best])
    if one.pooled or len(set(one.clips["speaker"]) - {""}) < 2:
        return
    measures, rows = ["ccc", "mae"] if one.target.is_numeric else ["accuracy", "uar"], {}
    for speaker, own in one.clips.groupby("speaker").indices.items():
        rates = one.cases.take(np.asarray(own)).pooled(one.merit[:, own])
        rows[speaker or "unknown"] = {"clips": len(own)} | {
            NAMES[name]: factor(name) * rates[name][0] for name in measures
        }
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("speaker")
    measure = "mae" if one.target.is_numeric else "accuracy"
    drawn = table[NAMES[measure]].sort_values(ascending=measure != "mae")[:DRAWN_SPEAKERS]
    caption = f"The best candidate's {NAMES[measure]} for each speaker{findings.where}"
    if len(drawn) < len(table):
        caption += f": the worst {len(drawn)}"
    svg = figures.ranked_bars(drawn, axis_name(measure), "%.3g" if one.target.is_numeric else "%.0f")
    yield Exhibit("speakers", caption + ".", table, svg, digits(measure))


def groups(findings: Findings) -> Iterator[Exhibit]:
    criterion, *beside = BESIDE[findings.predictions.target.criterion]
    for (name, rows), file in zip(findings.by.items(), file_names(findings.by, "results-by-"), strict=True):
        main = with_bounds(rows, criterion).rename_axis(name)
        further = {NAMES[other]: factor(other) * rows[other] for other in beside if other in rows}
        table = main.assign(**further | {_cases_name(findings): rows["cases"], "speakers": rows["speakers"]})
        svg = figures.intervals(main, axis_name(criterion)) if len(rows) <= MOST_DRAWN_ROWS else None
        caption = f"The best candidate by {name}{findings.where_chosen}, with 95% intervals."
        yield Exhibit(file.removesuffix(".csv"), caption, table, svg, digits(criterion), with_table=True)


def raters(findings: Findings) -> Iterator[Exhibit]:
    criterion, rows = findings.predictions.target.criterion, {}
    for entry in findings.summary.get("raters") or ():
        ending = f", {entry['target']}" if findings.predictions.target.is_numeric else ""
        for name, key in ("the model", "model"), ("a single rater", "single_rater"):
            if entry[key]:
                rows[name + ending] = {
                    get_measure_name(measure): factor(measure) * value for measure, value in entry[key].items()
                }
    if rows:
        caption = f"Agreement with the other raters of the same clip{findings.where_chosen}{in_percent(criterion)}."
        table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("judge")
        yield Exhibit("raters", caption, table, digits=digits(criterion))


def learning_curve(findings: Findings) -> Iterator[Exhibit]:
    if findings.curve is not None:
        criterion = findings.predictions.target.criterion
        table = with_bounds(findings.curve, criterion)
        caption = f"The best candidate{findings.where} when it learns from fewer, with 95% intervals."
        svg = figures.learning_curve(table, axis_name(criterion))
        yield Exhibit("learning-curve", caption, table, svg, digits(criterion))


def suspects(findings: Findings) -> Iterator[Exhibit]:
    if findings.suspects is not None:
        table = findings.suspects[:LISTED_SUSPECTS].set_index("file")[["label", "suggested", "label_probability"]]
        caption = (
            f"The labels that held-out models find least likely. suspects.csv lists {len(findings.suspects):,}. "
            "To hear and correct them, run: scb review suspects.csv --out corrected.csv"
        )
        key = "Most are only hard clips. Correcting just these flatters later scores, as the model chose them."
        yield Exhibit("suspects", caption, table.rename(columns=lambda name: name.replace("_", " ")), digits=3, key=key)
