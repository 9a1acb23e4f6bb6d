"""A paragraph for a paper's methods section, from what the run really did, and BibTeX for what it cites."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from scb_dask.errors import amount, some_of
from scb_dask.features.sets import FeatureSet
from scb_dask.features.smile_sets import OPENSMILE_SETS
from scb_dask.ready_made import GENERAL
from scb_dask.report.findings import Findings
from scb_dask.report.measures import NAMES
from scb_dask.report.wording import duration, title

# Only works whose details were checked. A corpus or an encoder that is not here is named with no citation.
CITED = {
    "scb": "doi:10.1007/978-3-030-10997-4_3",
    "dogdu2022": "Doğdu et al., 2022",
    "eyben2010": "Eyben et al., 2010",
    "eyben2016": "Eyben et al., 2016",
    "schuller2009": "Schuller et al., 2009",
    "schuller2010": "Schuller et al., 2010",
    "schuller2016": "Schuller et al., 2016",
    "radford2022": "Radford et al., 2022",
    "burkhardt2005": "Burkhardt et al., 2005",
    "livingstone2018": "Livingstone and Russo, 2018",
    "cao2014": "Cao et al., 2014",
    "tsamardinos2018": "Tsamardinos et al., 2018",
    "nadeau2003": "Nadeau and Bengio, 2003",
}
OF_SETS = {"IS09": "schuller2009", "IS10": "schuller2010", "ComParE_2016": "schuller2016"}
OF_SETS |= {"GeMAPS": "eyben2016", "eGeMAPS": "eyben2016"}
OF_LAYOUTS = {
    "emodb": ("EmoDB", "burkhardt2005"),
    "ravdess": ("RAVDESS", "livingstone2018"),
    "crema-d": ("CREMA-D", "cao2014"),
}
PREPARATIONS = {
    "full": ", trimmed of leading and trailing silence, freed of any DC offset and set to one level",
    "keep-level": ", trimmed of leading and trailing silence, and freed of any DC offset",
    "none": "",
}


def methods(findings: Findings) -> tuple[str, str]:
    """The paragraph, and its BibTeX entries."""
    text = " ".join([*_data(findings), *_features(findings), *_models(findings), *_statistics(findings)])
    entries = (Path(__file__).parent / "references.bib").read_text("utf-8").strip().split("\n\n")
    by_key = {re.split("[{,]", entry)[1]: entry for entry in entries}
    return text, "\n\n".join(by_key[key] for key, words in CITED.items() if words in text) + "\n"


def _data(findings: Findings) -> Iterator[str]:
    summary, layouts = findings.summary, set(findings.predictions.clips["person"].str.partition("/")[0])
    known = [f"{name} ({CITED[key]})" for layout, (name, key) in OF_LAYOUTS.items() if layout in layouts]
    speakers = f" of {amount(summary['speakers'], 'speakers')}" if summary["speakers"] else ""
    origin = f", with recordings from {some_of(known)}" if known else ""
    subject = "The training part held" if "split" in summary["protocol"] else "We used"
    yield f"{subject} {amount(summary['clips'], 'clips')}{speakers}, {duration(summary['seconds'])} in all{origin}."
    outputs, is_numeric = findings.predictions.target.outputs, findings.predictions.target.is_numeric
    yield f"Models predicted {'' if is_numeric else f'one of {len(outputs)} classes: '}{some_of(outputs, 20)}."
    if rated := summary.get("raters"):
        label = "their mean" if is_numeric else "their majority, and models that can learned from the votes' shares"
        yield f"A clip had {rated[0]['ratings_per_clip']:.1f} ratings on average. Its label was {label}."
    if summary["per"] == "speaker":
        yield "Each speaker got one decision, from the mean of their clips' scores."


def _features(findings: Findings) -> Iterator[str]:
    yield f"Audio was converted to 16 kHz mono{PREPARATIONS[findings.sets[0].preparation]}."
    yield f"The features were {some_of(map(_named, findings.sets), 50)}."
    if any(entry.name in OPENSMILE_SETS for entry in findings.sets):
        version = findings.summary["versions"]["opensmile"]
        yield f"openSMILE ({CITED['eyben2010']}) was run through its Python package, version {version}."
    if kinds := findings.summary.get("copies", {}).get("kinds"):
        yield f"Training, and only training, also used copies of its clips augmented with {some_of(kinds)}."


def _named(entry: FeatureSet) -> str:
    if entry.name in OF_SETS:
        return f"{entry.name} ({CITED[OF_SETS[entry.name]]})"
    if entry.name == GENERAL:
        return f"the pooled frames of scb-dask's tuned Whisper encoder ({CITED['radford2022']})"
    if "whisper" in entry.source.lower():
        return f"the pooled frames of {entry.name} ({CITED['radford2022']})"
    return entry.name


def _models(findings: Findings) -> Iterator[str]:
    results, summary = findings.named_results, findings.summary
    tried = f"{amount(len(results), 'candidates')} with {some_of(results['classifier'].unique(), 20)}"
    if findings.pairs is not None:
        yield f"Following {CITED['dogdu2022']}, we compared {tried}."
    else:
        yield f"We searched {tried}."
    if len(cut := results[results["n"] > 1]):
        ns, overlaps = (some_of((f"{value:g}" for value in sorted(set(cut[axis]))), 20) for axis in ("n", "overlap"))
        yield f"Clips were cut as in Sub-clip Classification Boosting ({CITED['scb']}),"
        yield f"into N = {ns} sub-clips with an overlap of {overlaps}."
    if summary["best"]["speaker_norm"]:
        yield "Each speaker's features were standardised by their own clips, held-out ones included, without labels."
    criterion = NAMES[findings.predictions.target.criterion]
    yield "Feature selection, scaling and fitting saw training clips only."
    yield f"The highest {criterion} was that of {title(summary['best'])}."


def _statistics(findings: Findings) -> Iterator[str]:
    summary: Mapping[str, Any] = findings.summary
    protocol, estimate = summary["protocol"], summary["estimate"]
    repeats = f", repeated {protocol['repeats']} times" if protocol["repeats"] > 1 else ""
    yield f"The protocol was {protocol['scheme']}{repeats}, with seed {protocol['seed']}."
    if estimate:
        source = f" ({CITED['tsamardinos2018']})" if estimate["method"].startswith("bootstrap") else ""
        yield f"The reported scores come from {estimate['method']}{source},"
        kind = "Student's" if findings.predictions.target.is_numeric else "Korn-Graubard and MOVER"
        yield f"with {kind} 95% intervals from a jackknife over the {protocol['group_by']}s."
        if source:
            yield "They were widened to the percentile intervals of the 1,000 bootstrap resamples."
        elif not findings.tested and not findings.predictions.folds.is_one_part:
            yield f"Their variance was corrected for the overlap of training sets ({CITED['nadeau2003']})."
    if findings.pairs is not None and not findings.predictions.folds.is_one_part:
        yield f"Tests were corrected resampled t-tests ({CITED['nadeau2003']}), with Holm's adjustment."
    yield f"All steps ran in scb-dask {summary['versions']['scb-dask']}."
