"""A comparison's measures and tests."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from scb_dask.evaluation.significance import ALPHA, against
from scb_dask.report.exhibits import Exhibit, heat_map, scores_table
from scb_dask.report.findings import Findings
from scb_dask.targets.metrics import confusion

SIGN = "Differences are the row minus {}: plus means that the row is better."
MEASURES = {
    "precision_weighted": "precision",
    "recall_weighted": "recall",
    "f1_weighted": "F",
    "auc_weighted": "AUC",
    "auprc_weighted": "AUPRC",
    "mcc": "MCC",
    "kappa": "kappa",
    "rmse": "RMSE",
}


def _names(findings: Findings) -> pd.Index:
    return pd.Index(findings.named_results["features"] + " " + findings.named_results["classifier"], name="candidate")


def comparison(findings: Findings) -> Iterator[Exhibit]:
    results, names = findings.named_results, _names(findings)
    if findings.predictions.target.is_numeric:
        table = results.pivot_table("ccc", "features", "classifier", sort=False)
        yield Exhibit("ccc", f"CCC{findings.where}.", table, heat_map(table, places=3), digits=3)
        table = scores_table(results).assign(RMSE=results["rmse"].to_numpy()).set_axis(names)
        yield Exhibit("measures", "CCC with its 95% interval, and further measures.", table, digits=3)
        return
    for measure, shown in ("accuracy", "Accuracy"), ("uar", "UAR"):
        table = 100 * results.pivot_table(measure, "features", "classifier", sort=False)
        yield Exhibit(measure, f"{shown}{findings.where} in percent.", table, heat_map(table), digits=2)
    table = results[["accuracy", "accuracy_low", "accuracy_high", "uar", "macro_f1", *MEASURES]].set_axis(names)
    table.columns = pd.Index(["accuracy", "low", "high", "UAR", "macro F1", *MEASURES.values()])
    caption = "Accuracy with its 95% interval, and further measures. Precision to AUPRC are weighted by class size."
    yield Exhibit("measures", caption, table, digits=3)
    classes = findings.predictions.target.outputs
    table = results[[f"f1[{name}]" for name in classes]].set_axis(names).set_axis(classes, axis=1)
    svg = heat_map(table.rename_axis(None), table.map("{:.2f}".format), scale=(0, 1))
    yield Exhibit("f-by-class", "F for each class.", table, svg, digits=2)


def tests(findings: Findings) -> Iterator[Exhibit]:
    results, names, pairs, base = findings.named_results, _names(findings), findings.pairs, findings.summary["base"]
    if pairs is None or pairs.empty:
        return
    headers = {
        "difference": "MAE saved" if findings.predictions.target.is_numeric else "accuracy difference",
        "corrected_t": "corrected t",
        "corrected_p": "corrected p",
    }
    headers["holm_p"] = "Holm p"
    own_features = []
    for index in results.index[results["classifier"] == base]:
        others = against(pairs, index)
        own_features.append(others[results["features"][others.index] == results["features"][index]])
    rows = pd.concat(own_features)
    verdicts = np.where(rows["difference"] > 0, f"better than {base}", f"worse than {base}")
    table = rows.assign(verdict=np.where(rows["holm_p"] < ALPHA, verdicts, "not shown")).set_axis(names[rows.index])
    folds = findings.predictions.folds
    if folds.is_one_part:
        tests = (
            f"t and p are the paired t-test over the dev part's {folds.group_by}s, which needs no correction, as there "
            "is one training set. The verdict uses it"
        )
    else:
        tests = (
            "t and p are the paired t-test over the folds, which finds too many differences, as training sets overlap. "
            "The verdict uses Nadeau and Bengio's corrected test"
        )
    caption = f"Each classifier against {base} on the same features. {tests}, with Holm's adjustment over all "
    caption += f"{len(pairs)} pairs."
    key = SIGN
    if len(folds.assignment) > 1:
        key += " t and p use the first repeat alone."
    if len(table):
        yield Exhibit("tests", caption, table.rename(columns=headers), digits=3, key=key.format(base))
    table = pairs.assign(second=names[pairs["second"]]).set_axis(names[pairs["first"]]).drop(columns="first")
    table = table.rename(columns=headers | {"second": "against"})
    yield Exhibit("all-pairs", "All pairs.", table, digits=3, folded=True, key=key.format("the one it is set against"))


def confusions(findings: Findings) -> Iterator[Exhibit]:
    predictions, classes = findings.predictions, findings.predictions.target.outputs
    if findings.names and not predictions.target.is_numeric:
        rows = pd.Index([f"{name}: {label}" for name in _names(findings) for label in classes], name="true")
        counts = np.concatenate([confusion(predictions.labels, own, len(classes)) for own in predictions.predicted])
        yield Exhibit("confusions", "Every confusion matrix", pd.DataFrame(counts, rows, classes), folded=True)
