"""Labeling's speed and memory."""

import sys
from pathlib import Path
from statistics import median

import pandas as pd
import soundfile
from accuracy import FEATURE_SETS
from harness import AS_IT_IS, CORES, EMODB, RAVDESS, WORKERS, made, plain, run_parts, scb, show, show_timing, timed
from material import PAPERS_MODEL, clips, five_hours, listed, many_files, ravdess_times, samples, three_hours, trained

from scb_dask.audio.clip import RATE
from scb_dask.audio.silero import published_file

# The voice detector's network alone, called bare on all cores, in its usual windows and 16 streams at a time.
DETECTOR = f"""
import sys, numpy, onnxruntime, soundfile
from multiprocessing import get_context
def detect(part):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(sys.argv[2], options)
    size, state = soundfile.info(sys.argv[1]).frames // {CORES}, numpy.zeros((2, 16, 128), "f")
    for block in soundfile.blocks(sys.argv[1], 16 * 512, start=part * size, frames=size, dtype="float32", fill_value=0):
        windows = numpy.pad(block.reshape(16, 512), ((0, 0), (64, 0)))
        state = session.run(None, dict(input=windows, state=state, sr=numpy.array({RATE})))[1]
get_context("fork").Pool({CORES}).map(detect, range({CORES}))
"""


def _bare_pass(folder: Path, scratch: Path, *options: object) -> float:
    """Its seconds, over the WAV files in a folder."""
    return plain(listed(pd.DataFrame({"uri": sorted(folder.rglob("*.wav"))}), scratch / "bare.csv"), *options).seconds


def papers_model() -> Path:
    return made("papers-model.scb", lambda path: trained(path, RAVDESS, *PAPERS_MODEL, *AS_IT_IS))


def whisper_model(features: str, preparation: str = "full") -> Path:
    options = "--features", features, "--prepare", preparation
    return made(f"{features}-{preparation}.scb", lambda path: trained(path, EMODB, *options))


def _hours(corpus: Path) -> float:
    return sum(len(samples(uri)) for uri in clips(corpus)["uri"]) / RATE / 3600


def emodb_alone(scratch: Path) -> None:
    """EmoDB five times as short clips, which have hardly any silence to trim"""
    (folder := scratch / "clips").mkdir()
    for index, uri in enumerate([*clips(EMODB)["uri"]] * 5):
        (folder / f"{index}.wav").symlink_to(uri)
    show("hours", 5 * _hours(EMODB))
    show("one bare IS10 pass, s", bare := _bare_pass(folder, scratch))
    for name, model in ("whisper-tiny", whisper_model("whisper-tiny")), ("general", "general"):
        ours = scb("label", model, folder, "--out", scratch / f"{name}.csv", *WORKERS)
        show_timing(f"scb label, {name}", ours)
        show(f"{name}: times the bare pass's throughput", bare / ours.seconds)


def short_clips(scratch: Path) -> None:
    """RAVDESS twice, and EmoDB"""
    for source in ravdess_times(2), EMODB:
        for path in source.rglob("*.wav"):
            (scratch / path.name).symlink_to(path)
    show("hours", 2 * _hours(RAVDESS) + _hours(EMODB), least=3)
    ours = scb("label", papers_model(), scratch, "--out", scratch / "labels.csv", *WORKERS).seconds
    floor = _bare_pass(scratch, scratch)
    show("scb label, s", ours)
    show("one bare pass, s", floor)
    show("share of the floor's throughput, %", 100 * floor / ours, least=85)
    ours = scb("label", papers_model(), EMODB, "--out", scratch / "emodb.csv", *WORKERS).seconds
    cutting = _bare_pass(EMODB, scratch, "--n", 5, "--overlap", 0.4)
    show("on EmoDB alone, times faster than plain extraction at N = 5", cutting / ours)


def long_recording(scratch: Path) -> None:
    """one file of three hours"""
    recording = three_hours()
    show("hours", soundfile.info(recording).duration / 3600, least=3)
    ours = scb("label", papers_model(), recording, "--out", scratch / "labels.csv", *WORKERS)
    for row in pd.read_csv(scratch / "labels.csv").itertuples():
        segment = soundfile.read(recording, start=round(row.start * RATE), stop=round(row.end * RATE))[0]
        soundfile.write(scratch / f"{row.Index}.wav", segment, RATE)
    floor = _bare_pass(scratch, scratch) + timed(sys.executable, "-c", DETECTOR, recording, published_file()).seconds
    show_timing("scb label", ours)
    show("one bare pass over its segments, and the detector, s", floor)
    show("share of the floor's throughput, %", 100 * floor / ours.seconds, least=80)
    show("largest process, MB", ours.peak, most=1000)


def memory(scratch: Path) -> None:
    """10,000 and 100,000 files of 0.15 s"""
    for count in 10_000, 100_000:
        timing = scb("label", papers_model(), many_files(count), "--out", scratch / f"{count}.csv", *WORKERS)
        show_timing(f"{count:,} files", timing)
        show(f"{count:,} files: client and scheduler, MB", timing.client_peak)


def whisper(scratch: Path) -> None:
    """RAVDESS seven times as short clips, and five recordings of an hour"""
    folder, hours = ravdess_times(7), 7 * _hours(RAVDESS)
    show("hours of short clips", hours, least=10)
    bare = _bare_pass(folder, scratch)
    show("one bare IS10 pass, s", bare)
    # Half of a RAVDESS clip is silence, which the default trims and the bare pass does not.
    models = {
        "whisper-tiny": (whisper_model("whisper-tiny"), 6),
        "whisper-tiny, untrimmed": (whisper_model("whisper-tiny", "none"), 6),
        "whisper-small": (whisper_model("whisper-small"), 1.3),
    }
    for name, (model, aim) in models.items():
        ours = scb("label", model, folder, "--out", scratch / f"{name}.csv", *WORKERS)
        show_timing(f"scb label, {name}", ours)
        show(f"{name}: times the bare pass's throughput", bare / ours.seconds, least=aim)
        show(f"{name}: largest process, MB", ours.peak, most=700)
    recordings, clip_hours = five_hours()
    show("hours of clips in five long recordings, without the pauses", clip_hours)
    for name, model, aim in ("whisper-tiny", whisper_model("whisper-tiny"), 4), ("general", "general", 2.5):
        ours = scb("label", model, recordings, "--out", scratch / f"long-{name}.csv", *WORKERS)
        show_timing(f"scb label, {name}, five long recordings", ours)
        ratio = bare * clip_hours / hours / ours.seconds
        show(f"{name}: times the bare pass's throughput, on those clips alone", ratio, least=aim)


def whisper_start_up(scratch: Path) -> None:
    """one short file, the best of five"""
    model, clip, times = whisper_model("whisper-tiny"), clips(EMODB)["uri"][0], range(5)
    imports = min(timed(sys.executable, "-c", "import opensmile, sklearn").seconds for _ in times)
    seconds = min(scb("label", model, clip, "--out", scratch / f"{index}.csv").seconds for index in times)
    show("import opensmile and scikit-learn, s", imports)
    show("label one file with whisper-tiny, times those imports", seconds / imports, most=2)


def with_store(scratch: Path) -> None:
    """label with and without --store: the median of three alternating runs on EmoDB's clips, and on an hour"""
    hour = next(five_hours()[0].iterdir())
    for features, model in ("IS10", papers_model()), ("whisper-tiny", whisper_model("whisper-tiny")):
        for name, inputs in ("EmoDB", EMODB), ("an hour", hour):
            ratios = []
            for index in range(3):
                out = scratch / f"{features}-{name}-{index}"
                without = scb("label", model, inputs, "--out", out / "a.csv", *WORKERS).seconds
                keeping = scb("label", model, inputs, "--out", out / "b.csv", "--store", out / "store", *WORKERS)
                ratios.append(keeping.seconds / without)
            show(f"{features}, {name}: times as long with --store", median(ratios), most=1.15)


def feature_sets(scratch: Path) -> None:
    """train's default model with each feature set, labeling EmoDB"""
    for features in FEATURE_SETS:
        model = trained(scratch / "model.scb", EMODB, "--features", features)
        timing = scb("label", model, EMODB, "--out", scratch / f"{features}.csv", *WORKERS)
        show_timing(f"{features}, {3600 * _hours(EMODB) / timing.seconds:.0f} times real time", timing)


if __name__ == "__main__":
    run_parts(emodb_alone, short_clips, long_recording, memory, whisper, whisper_start_up, with_store, feature_sets)
