"""Results in plain words, the same in the terminal and the report."""

from collections.abc import Mapping
from typing import Any

from scb_dask.errors import amount
from scb_dask.evaluation.resampling import LEAST_GROUPS
from scb_dask.evaluation.titles import title as title
from scb_dask.report.measures import NAMES, criterion_of, shown, with_interval

NO_FORECAST = (
    "A model's accuracy on its training corpus says little about other recordings. "
    "To measure it on yours, listen to a sample: scb sample, scb review, then scb adapt."
)


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min ({seconds / 3600:.2f} h)" if seconds < 7200 else f"{seconds / 3600:,.1f} h"


def guesses_in_words(guesses: int, labelled: int) -> str:
    return f"Hardly better than a guess: {guesses:,} of {labelled:,} labels (status 'guess')."


def expectation(summary: Mapping[str, Any]) -> list[str]:
    """What a study measured within its corpus, and under which protocol. It is no forecast for an archive."""
    protocol = summary["protocol"]
    scheme = protocol["scheme"]
    if protocol["repeats"] > 1:
        repeated = ". The cross-validation is repeated" if "split" in protocol else ", repeated"
        scheme += f"{repeated} {protocol['repeats']} times"
    lines = [_headline(summary), f"Protocol: {scheme}. {protocol['meaning']}"]
    lines.append("These figures are no forecast for other recordings, on which accuracy can fall to that of guessing.")
    if summary["best"]["speaker_norm"]:
        lines.append(
            "These results use speaker normalisation, which helps only speakers with many clips of mixed emotions."
        )
    return lines


def _measures(estimate: Mapping[str, Any]) -> list[str]:
    return [name for name in estimate if f"{name}_interval" in estimate and estimate[name] is not None]


def _figures(figures: Mapping[str, str]) -> str:
    if criterion_of(figures) == "uar":
        return f"an accuracy of {figures['accuracy']} and a UAR of {figures['uar']}"
    if any("[" in name for name in figures):
        return f"a mean CCC of {figures['ccc']}"
    return f"a CCC of {figures['ccc']}, a Pearson's r of {figures['r']} and a mean absolute error of {figures['mae']}"


def _more_figures(figures: Mapping[str, str], facts: Mapping[str, Any]) -> str:
    """Each of several numbers, and what a decision about people is judged by."""
    text = ""
    for ending in (name.removeprefix("ccc") for name in figures if name.startswith("ccc[")):
        ccc, r, error = (figures[measure + ending] for measure in ("ccc", "r", "mae"))
        text += f" For {ending[1:-1]}: CCC {ccc}, r {r}, mean absolute error {error}."
    if facts.get("per") == "speaker":
        text += " Each speaker counts once."
        names = [name.removeprefix("sensitivity[")[:-1] for name in figures if name.startswith("sensitivity[")]
        for name in names:
            text += f" Sensitivity for '{name}' is {figures[f'sensitivity[{name}]']}."
        if len(names) == 2:
            text += " Each is the specificity for the other class."
    return text


def _headline(summary: Mapping[str, Any]) -> str:
    protocol, estimate = summary["protocol"], summary["estimate"]
    units = f"{protocol['group_by']}s"
    groups = amount(protocol["groups"], units)
    if estimate is None:
        measure = "ccc" if "ccc" in summary["best"] else "accuracy"
        return (
            f"With only {groups} there is no estimate for new data. "
            f"The best {NAMES[measure]} here, {shown(measure, summary['best'][measure])}, promises nothing."
        )
    figures = {name: with_interval(name, estimate[name], estimate[f"{name}_interval"]) for name in _measures(estimate)}
    where = "a new corpus like these" if protocol.get("leaves_out_corpora") else f"new {units} of this corpus"
    has_too_few_speakers = estimate["rough"] and protocol["groups"] < LEAST_GROUPS
    if has_too_few_speakers:
        where = f"new clips of the {groups} that were scored"
    text = f"Expect {_figures(figures)} on {where}."
    text += _more_figures(figures, summary)
    if "split" in protocol:
        text += f" These figures come from the {protocol['split']['scored_on']} part."
    if has_too_few_speakers:
        text += " This is rough: they are too few for an interval on other speakers."
    elif estimate["rough"]:
        text += f" This is rough, as there are only {groups}."
    return text


def score_in_words(scored: Mapping[str, Any]) -> str:
    """A saved model's score on a labelled corpus."""
    figures = {
        name: with_interval(name, scored[name], [scored[f"{name}_low"], scored[f"{name}_high"]])
        for name in scored
        if f"{name}_low" in scored and scored[name] is not None
    }
    if criterion_of(figures) == "uar":
        lead = f"Accuracy {figures['accuracy']} and UAR {figures['uar']}, "
        lead += f"on {scored['clips']:,} clips of {len(scored['classes'])} classes."
    else:
        lead = f"On {scored['clips']:,} clips, the model has {_figures(figures)}."
    parts = [lead + _more_figures(figures, scored)]
    if "within_interval" in scored:
        parts.append(f"{scored['within_interval']:.0%} of the true values are within its 95% intervals.")
    if scored["seen_in_training"]:
        parts.append(f"{scored['seen_in_training']:,} of them were in the training data, which inflates these scores.")
    if known := scored.get("speakers_seen_in_training"):
        parts.append(
            f"The model was trained on {known:,} of these speakers, so the scores are not those of new speakers. "
            "If the ids only coincide, say so with --distinct-speakers."
        )
    if scored["unfamiliar"]:
        parts.append(f"{scored['unfamiliar'] / scored['clips']:.0%} are unlike the training audio.")
    if used := scored["normalisation"]:
        parts.append("Speaker normalisation: " + ", ".join(f"{count:,} {kind}" for kind, count in used.items()) + ".")
    return " ".join(parts)
