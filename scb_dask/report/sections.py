"""The report's sections, of which a study has only those that apply."""

from collections.abc import Iterator

import numpy as np

from scb_dask.report import comparison_exhibits, error_exhibits, figures, search_exhibits
from scb_dask.report.exhibits import Exhibit
from scb_dask.report.findings import Findings
from scb_dask.report.plain_words import in_plain_words

TOP_FEATURES = 20


def sections(findings: Findings) -> dict[str, list[Exhibit]]:
    found = {"The test part": [*error_exhibits.test_part(findings)]}
    if findings.pairs is None:
        found["The best candidates"] = [*search_exhibits.leaders(findings)]
        found["Feature sets"] = [*search_exhibits.feature_sets(findings)]
    else:
        found["Feature sets and classifiers"] = [*comparison_exhibits.comparison(findings)]
        found["Significance"] = [*comparison_exhibits.tests(findings)]
    found |= {
        "Errors": [*error_exhibits.errors(findings), *comparison_exhibits.confusions(findings)],
        "Groups": [*error_exhibits.groups(findings)],
        "Raters": [*error_exhibits.raters(findings)],
        "Would more data help?": [*error_exhibits.learning_curve(findings)],
    }
    if findings.pairs is None:
        found["Sub-clips"] = [*search_exhibits.grid(findings), *search_exhibits.example(findings)]
    found["Features"] = [*_telling(findings), _features(findings)]
    found["Labels to check"] = [*error_exhibits.suspects(findings)]
    return {heading: exhibits for heading, exhibits in found.items() if exhibits}


def _telling(findings: Findings) -> Iterator[Exhibit]:
    rows, is_numeric = findings.telling, findings.predictions.target.is_numeric
    if rows is None or rows.empty:
        return
    words = rows["feature"].map(in_plain_words)
    table = rows.assign(direction=np.where(rows["effect"] > 0, "higher", "lower"), meaning=words).set_index("target")
    table = table[["direction", *["meaning"] * bool(words.any()), "effect", "feature"]]
    if is_numeric:
        caption, key = "that go most with each number", "The effect is Spearman's rho."
    else:
        caption = "that best tell each class from the rest"
        key = "The effect is 2 AUC - 1: at 1, every clip of the class is above every other clip."
    caption = f"The features of {rows['set'].iloc[0]} {caption}, over the training clips. Near copies are left out."
    if not words.any():
        key += " Add eGeMAPS to --features for features with plain names."
    yield Exhibit(
        "telling-features", caption, table.rename_axis("number" if is_numeric else "class"), digits=2, key=key
    )


def _features(findings: Findings) -> Exhibit:
    table = findings.importance.sort_values("importance", ascending=False)[:TOP_FEATURES].set_index("feature")
    caption = (
        f"The most important features of {findings.summary['best']['features']}, by a forest on all training clips."
    )
    return Exhibit("features", caption, table, figures.ranked_bars(table["importance"], "importance", "%.3f"), 4)
