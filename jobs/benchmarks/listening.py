"""What a hundred answers give: better labels, and intervals that hold. And how long it takes on a million segments.

SCB_MODEL names another model than `general`, and SCB_VOICES another table of voices than nEMO's.
"""

import os
import runpy
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from harness import EMODB, SHARED, WORKERS, made, run_parts, scb, show
from material import clips, trained

import scb_dask
from scb_dask import files
from scb_dask.labeling.embeddings import keep_embeddings
from scb_dask.listening.figures import checked_figures
from scb_dask.listening.fitting import Heard, fit_to_answers
from scb_dask.listening.population import population_of
from scb_dask.listening.relabeling import Kept
from scb_dask.listening.run import open_run, write_run
from scb_dask.listening.sampling import chances_of_answers, draw
from scb_dask.model.adaptation import from_bytes
from scb_dask.model.file import read_model
from scb_dask.ready_made import locate_model

MODEL = os.environ.get("SCB_MODEL", "general")
VOICES = Path(os.environ.get("SCB_VOICES", SHARED / "corpora/nemo/clips.csv"))
TOOL = runpy.run_path(str(SHARED / "tools/make_archive.py"))
CLASSES = sorted(TOOL["CLASSES"])
ANSWERS, SAMPLES, MANY_SAMPLES = 100, 10, 200
WRONG_SHARE = 0.15
MILLION, SEGMENTS_PER_FILE = 1_000_000, 250


def _archive() -> Path:
    return made(f"conversations-{files.token(str(VOICES))}", lambda folder: TOOL["build"](VOICES, folder))


def _labelled(model: str | Path, out: Path) -> pd.DataFrame:
    """The labels, with `seconds`, the class that a perfect listener hears, and each class's true time."""
    scb("label", model, _archive() / "recordings", "--out", out, "--keep-labels", ",".join(CLASSES), *WORKERS)
    table, truth = pd.read_csv(out), pd.read_csv(_archive() / "truth.csv")
    inside = pd.DataFrame([TOOL["heard"](truth, row, "label") for row in table.itertuples()], table.index).fillna(0)
    table = table.assign(seconds=table["end"] - table["start"], heard=inside.idxmax(axis=1))
    return table.join(inside.add_prefix("true_"))


def _scores(labels: pd.Series, rows: pd.DataFrame) -> tuple[float, float]:
    """Accuracy and UAR, by speech time."""
    right = rows["seconds"] * (labels[rows.index] == rows["heard"])
    recalls = right.groupby(rows["heard"]).sum() / rows.groupby("heard")["seconds"].sum()
    return right.sum() / rows["seconds"].sum(), recalls.mean()


def gain(scratch: Path) -> None:
    """accuracy and UAR on the segments that were not answered, over 10 samples of 100"""
    table = _labelled(MODEL, labels := scratch / "labels.csv")
    for wrong_share in 0, WRONG_SHARE:
        scores = []
        for seed in range(SAMPLES):
            scb_dask.sample(labels, answers := scratch / f"{wrong_share}-{seed}.csv", count=ANSWERS, seed=seed)
            TOOL["answer"](_archive(), answers)
            rows, random = pd.read_csv(answers, dtype=str), np.random.default_rng(seed)
            for row in random.choice(ANSWERS, round(wrong_share * ANSWERS), replace=False):
                rows.loc[row, "label"] = random.choice([name for name in CLASSES if name != rows["label"][row]])
            rows.to_csv(answers, index=False)
            adapted = scb_dask.adapt(labels, answers, scratch / "adapted.csv", quiet=True).table
            rest = table[adapted["status"] != "answered"].dropna(subset="label")
            scores.append([*_scores(table["label"], rest), *_scores(adapted["label"], rest)])
        accuracy_before, uar_before, accuracy, uar = np.transpose(scores)
        name = f"{wrong_share:.0%} of the answers wrong"
        show(f"{name}: accuracy before", accuracy_before.mean())
        show(f"{name}: UAR before", uar_before.mean())
        show(f"{name}: accuracy", accuracy.mean(), least=accuracy_before.mean() if wrong_share else 0.86)
        show(f"{name}: UAR", uar.mean(), least=None if wrong_share else 0.7)
        show(f"{name}: least gain in accuracy", min(accuracy - accuracy_before), least=None if wrong_share else -0.02)


def _surveys(labels: Path, table: pd.DataFrame) -> Iterator[tuple[dict, pd.Series]]:
    """Each sample's figures and labels, by the steps of `sample` and `adapt` without their files."""
    run = open_run(str(labels))
    model, population = read_model(locate_model(run.facts.model)), population_of(run)
    kept, members = Kept(run, len(model.target.outputs)), population.members
    embeddings, recordings = kept.embeddings(members), pd.factorize(table["file"])[0]
    for seed in range(MANY_SAMPLES):
        chances = chances_of_answers(population, draw(population, [recordings], ANSWERS, seed, {}, []).items())
        answers = table["heard"][sorted(chances)]
        given = pd.Index(run.classes).get_indexer(answers)
        heard = Heard(embeddings[members.searchsorted(answers.index)], kept.unadapted[answers.index], given)
        fit = fit_to_answers(model, {name: name for name in model.classes}, run.classes, heard)
        adapted = np.full((len(table), len(run.classes)), np.nan)
        adapted[members] = fit.adaptation(kept.unadapted[members], from_bytes(embeddings))
        found = pd.Series(np.take(run.classes, adapted[members].argmax(axis=1)), members)
        figures = checked_figures(population, answers, chances, run.classes, fit.held_out, adapted)
        yield figures, answers.combine_first(found)


def _show_intervals(name: str, model: str | Path, scratch: Path, widest: float | None) -> None:
    table = _labelled(model, labels := scratch / "labels.csv")
    judged, truth = table.dropna(subset="label"), pd.read_csv(_archive() / "truth.csv")
    seconds = (truth["end"] - truth["start"]).groupby(truth["label"]).sum()
    shares = seconds / seconds.sum()
    holds, widths, holds_accuracy = [], [], []
    for figures, found in _surveys(labels, table):
        intervals = pd.DataFrame(figures["shares"]).T.loc[shares.index]
        holds.append(shares.between(intervals["low"], intervals["high"]))
        widths.append(intervals["high"] - intervals["low"])
        # As make_archive.py scores: speech in no segment, or in one of another class, counts as wrong.
        strict = sum(judged[f"true_{label}"][found == label].sum() for label in CLASSES) / seconds.sum()
        accuracies = np.array([_scores(found, judged)[0], strict])
        holds_accuracy.append((figures["accuracy"]["low"] <= accuracies) & (accuracies <= figures["accuracy"]["high"]))
    plain = 2 * 1.96 * np.sqrt(shares * (1 - shares) / ANSWERS).mean()
    of_segments, of_turns = 100 * np.mean(holds_accuracy, axis=0)
    show(f"{name}: accuracy before", _scores(table["label"], judged)[0])
    show(f"{name}: intervals that hold the true share, %", 100 * np.mean(holds), least=93)
    show(f"{name}: the same for the worst class, %", 100 * np.mean(holds, axis=0).min())
    show(f"{name}: intervals that hold the true accuracy, %", of_segments, least=90)
    show(f"{name}: the same where faults of the cutting count as wrong, %", of_turns)
    show(f"{name}: width against a plain sample's", np.mean(widths) / plain, most=widest)
    from_few = plain * np.sqrt(1 - ANSWERS / len(judged))
    show(f"{name}: the same, allowing for an archive of only {len(judged)} segments", np.mean(widths) / from_few)


def intervals(scratch: Path) -> None:
    """how often the 95% intervals of 200 samples hold, and how wide they are"""
    _show_intervals(Path(MODEL).stem, MODEL, scratch, widest=0.85)


def chance(scratch: Path) -> None:
    """the same for a model that was trained on shuffled labels"""
    rows = clips(EMODB).query("label in @CLASSES")
    rows = rows.assign(label=np.random.default_rng(0).permutation(rows["label"]))
    model = trained(scratch / "chance.scb", EMODB, "--features", "IS09", "--n", 1, rows=rows)
    _show_intervals("a model at chance", model, scratch, widest=None)


def million(scratch: Path) -> None:
    """a real run's segments, repeated with noise until there are a million"""
    table = _labelled(MODEL, scratch / "labels.csv")
    run, random = open_run(str(scratch / "labels.csv")), np.random.default_rng(0)
    members, segments = population_of(run).members, run.segments()
    embeddings = from_bytes(Kept(run, 0).embeddings(members))
    folder, originals = scratch / "million.csv.run", random.integers(len(members), size=MILLION)
    show("kept by label for each segment, kB", _kilobytes(Path(run.folder)) / len(table), most=4)

    def pieces() -> Iterator[pd.DataFrame]:
        for first in range(0, MILLION, 20 * SEGMENTS_PER_FILE):
            chosen, places = originals[first : first + 20 * SEGMENTS_PER_FILE], []
            for own in np.split(chosen, 20):
                batch = np.zeros(len(own), [("embedding", "f4", embeddings.shape[1])])
                batch["embedding"] = embeddings[own] + random.normal(0, 0.1, embeddings.shape[1])
                places.append(pd.DataFrame(keep_embeddings(str(folder / "embeddings"), batch)))
            piece, kept = segments.iloc[members[chosen]].reset_index(drop=True), pd.concat(places, ignore_index=True)
            numbers = first + piece.index
            names, start = [f"calls/{number // 100:05}.wav" for number in numbers], 20.0 * (numbers % 100)
            piece = piece.assign(file=names, uri=names, start=start, end=start + piece["end"] - piece["start"])
            piece["clip_id"] = list(map(files.token, numbers))
            yield piece.assign(
                embedding_file=kept["embedding_file"].str.decode("ascii"), embedding_row=kept["embedding_row"]
            )

    write_run(folder, replace(run.facts, embeddings="embeddings"), pieces())
    labels, answers = scratch / "million.csv", scratch / "answers.csv"
    timings = {"sample": scb("sample", labels, "--out", answers)}
    rows = pd.read_csv(answers)
    numbers = 100 * rows["file"].str[6:11].astype(int) + (rows["start"] // 20).astype(int)
    rows.assign(label=table["heard"].to_numpy()[members[originals[numbers]]]).to_csv(answers, index=False)
    timings["adapt"] = scb("adapt", labels, "--answers", answers, "--out", scratch / "adapted.csv", *WORKERS)
    for command, timing in timings.items():
        show(f"{command}, s", timing.seconds, most=120)
        show(f"{command}, largest process, MB", timing.peak, most=2000)


def _kilobytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1000


if __name__ == "__main__":
    run_parts(gain, intervals, chance, million)
