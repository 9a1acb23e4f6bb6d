"""A search's candidates, feature sets and cells."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from scb_dask.report import figures
from scb_dask.report.exhibits import Exhibit, heat_map, scores_table
from scb_dask.report.findings import Findings
from scb_dask.report.measures import NAMES, axis_name, digits, factor, in_percent

LEADERS = 10
MOST_DRAWN_CURVES = 30


def leaders(findings: Findings) -> Iterator[Exhibit]:
    criterion = findings.predictions.target.criterion
    ranked = findings.results.sort_values(criterion, ascending=False, kind="stable")
    kind = "Scores" if findings.predictions.folds.is_one_part else "Out-of-fold scores"
    caption = f"{kind}{findings.where}{in_percent(criterion)}, with 95% intervals. "
    caption += "These are not corrected for picking the best."
    yield Exhibit("best", caption, scores_table(ranked[:LEADERS]), digits=digits(criterion))
    if findings.baselines is not None:
        rows = pd.concat([findings.baselines, ranked[ranked["n"] > 1].drop_duplicates("classifier")])
        caption = (
            f"Whole-clip baselines{findings.where}, then each sub-classifier's best cell, which the choice flatters "
            "(SCB's Table 2)."
        )
        yield Exhibit("baselines", caption, scores_table(rows), digits=digits(criterion))


def feature_sets(findings: Findings) -> Iterator[Exhibit]:
    if not (ranked := findings.summary.get("feature_sets")):
        return
    criterion, rows = findings.predictions.target.criterion, []
    for entry in ranked:
        lag = entry["against_best"] or {f"{criterion}_gain": np.nan, "interval": [np.nan] * 2}
        rows.append([entry[criterion], *entry[f"{criterion}_interval"], lag[f"{criterion}_gain"], *lag["interval"]])
    names = pd.Index([entry["features"] for entry in ranked], name="features")
    headers = [f"{name}{end}" for name in (NAMES[criterion], "difference") for end in ("", " low", " high")]
    table = factor(criterion) * pd.DataFrame(rows, names, headers)
    caption = f"Each set's {NAMES[criterion]}{findings.where}, with each fold's candidate picked on the other folds."
    key = "A difference is the row minus the best set. Its interval is adjusted for these comparisons, and no others."
    svg = figures.intervals(table, axis_name(criterion))
    yield Exhibit("feature-sets", caption, table, svg, digits(criterion), key=key, with_table=True)


def _best_by(results: pd.DataFrame, rows: str, columns: str, criterion: str) -> figures.Bounded:
    """The best candidate of each pair of values."""
    best = results.loc[results.groupby([rows, columns], sort=False)[criterion].idxmax()]
    tables = (
        factor(criterion) * best.pivot_table(name, rows, columns, sort=rows == "n", dropna=False)
        for name in (criterion, f"{criterion}_low", f"{criterion}_high")
    )
    return figures.Bounded(*tables)


def grid(findings: Findings) -> Iterator[Exhibit]:
    results, where, criterion = findings.results, findings.where, findings.predictions.target.criterion
    cut, name, places = results[results["n"] > 1], NAMES[criterion], digits(criterion)
    if len(cut):
        table = _best_by(results, "n", "overlap", criterion).values.rename_axis("N")
        whole = table.loc[1].max() if 1 in table.index else None
        caption = f"The best {name}{where}{in_percent(criterion)} for each N and overlap. N = 1 is the whole clip."
        yield Exhibit("grid", caption, table, heat_map(table, places=places), places)
        lines = figures.Bounded(*(own.rename_axis("N") for own in _best_by(cut, "n", "overlap", criterion)))
        for axis, drawn in ("overlap", lines), ("n", figures.Bounded(*(own.T for own in lines))):
            if drawn.values.shape[1] > 1 and max(drawn.values.shape) <= MOST_DRAWN_CURVES:
                caption = f"The same, by {drawn.values.columns.name}, with 95% intervals (SCB's Fig. 5)."
                yield Exhibit(f"by-{axis}", caption, None, figures.curves(drawn, axis_name(criterion), whole))
    found = _best_by(cut if len(cut) else results, "classifier", "oracle", criterion)
    if found.values.size == 1:
        return
    bars = figures.Bounded(*(own.rename(columns={"none": "no oracle"}) for own in found))
    caption = f"The best {name}{where} of each oracle with each sub-classifier, with 95% intervals (SCB's Fig. 4)."
    yield Exhibit(
        "oracles", caption, bars.values, figures.grouped_bars(bars, axis_name(criterion), factor(criterion)), places
    )


def example(findings: Findings) -> Iterator[Exhibit]:
    if example := findings.example:
        caption = (
            f"A held-out clip, {example.file}, whose label is {example.label}. "
            f"Each sub-clip shows its label by {example.classifier}, and its emotion strength."
        )
        yield Exhibit("subclips", caption, None, figures.subclips(example, findings.predictions.target.outputs))
