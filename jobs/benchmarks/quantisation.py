"""Whisper's int8 features against float32's at every layer: python quantisation.py SIZE... [--actors N]

One pass over a clip gives all layers. Features are checkpointed for each actor, so an interrupted run resumes.
"""

import argparse
from pathlib import Path

import numpy as np
from harness import KEPT, RAVDESS, misses, show
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GroupKFold
from sklearn.preprocessing import scale

from scb_dask.audio.clip import Clip
from scb_dask.audio.decode import read
from scb_dask.audio.prepare import prepare
from scb_dask.features.encoders.checkpoint import Checkpoint
from scb_dask.features.encoders.pooling import pool
from scb_dask.features.encoders.sessions import Chain
from scb_dask.features.encoders.spectrum import power_spectrum
from scb_dask.features.encoders.whisper import Whisper
from scb_dask.features.sets import feature_set

ACTOR_COUNT, EMOTION_COUNT, CLIPS_PER_EMOTION = 24, 8, 2
FOLD_COUNT, REPEAT_COUNT = 6, 20
RIDGE_PENALTY = 0.1
MAX_UAR_DIFFERENCE = 1


def sample_clips(actor: int) -> list[Path]:
    """Return a seeded, balanced sample of one actor's clips, sorted by emotion."""
    random, directory = np.random.default_rng(actor), RAVDESS / f"Actor_{actor:02}"
    by_emotion = (sorted(directory.glob(f"03-01-{emotion + 1:02}-*")) for emotion in range(EMOTION_COUNT))
    return [path for paths in by_emotion for path in random.choice(paths, CLIPS_PER_EMOTION, replace=False)]


def extract_all_layers(path: Path, stages: list[Chain]) -> np.ndarray:
    """Return a clip's pooled features, of shape (layer, feature). `stages` are the stem and then each layer."""
    frames, features = power_spectrum(prepare(read(Clip(str(path))).signal, "full")), []
    for stage in stages:
        frames = stage(frames)
        features.append(pool(frames.copy(), np.array([[0, len(frames)]]))[0])
    return np.array(features[1:])


def load_features(checkpoint: Checkpoint, precision: str, actor_count: int) -> np.ndarray:
    """Return features of shape (layer, clip, feature), computing those that have no checkpoint file."""
    directory = KEPT / "quantisation" / Path(checkpoint.source).name
    directory.mkdir(parents=True, exist_ok=True)
    paths = {actor: directory / f"{precision}-{actor}.npy" for actor in range(1, actor_count + 1)}
    if missing_actors := [actor for actor, path in paths.items() if not path.exists()]:
        encoder = Whisper(checkpoint, checkpoint.number(Whisper.LAYER_COUNT), precision, "cpu")
        stages = [Chain([graph], "cpu") for graph in encoder.graphs(quiet=True)]
        for actor in missing_actors:
            np.save(directory / "partial.npy", [extract_all_layers(path, stages) for path in sample_clips(actor)])
            (directory / "partial.npy").replace(paths[actor])
    return np.concatenate([np.load(path) for path in paths.values()]).swapaxes(0, 1)


def compute_uar(features: np.ndarray) -> float:
    """Return RBF kernel ridge's speaker-independent UAR in percent, averaged over repeated cross-validation."""
    actors, emotions = np.divmod(np.arange(len(features)) // CLIPS_PER_EMOTION, EMOTION_COUNT)
    kernel = rbf_kernel(scale(features.astype(np.float64)), gamma=0.5 / features.shape[1])
    targets, correct_count = np.eye(EMOTION_COUNT)[emotions] - 1 / EMOTION_COUNT, 0
    for seed in range(REPEAT_COUNT):
        for train, test in GroupKFold(FOLD_COUNT, shuffle=True, random_state=seed).split(features, groups=actors):
            system = kernel[np.ix_(train, train)] + RIDGE_PENALTY * np.eye(len(train))
            scores = kernel[np.ix_(test, train)] @ np.linalg.solve(system, targets[train])
            correct_count += (scores.argmax(axis=1) == emotions[test]).sum()
    # The classes are balanced, so accuracy equals UAR.
    return 100 * correct_count / (REPEAT_COUNT * len(features))


def compare_precisions(size: str, precision: str, actor_count: int) -> None:
    """Print each layer's RMS feature error over the standard deviation between clips, and its loss of UAR."""
    default_set = feature_set(f"whisper-{size}")
    checkpoint = Checkpoint(default_set.source, default_set.version)
    layers = zip(*(load_features(checkpoint, name, actor_count) for name in ("float32", precision)), strict=True)
    for layer, (reference, quantised) in enumerate(layers, 1):
        error = np.sqrt(np.mean((quantised - reference) ** 2) / reference.var(axis=0).mean())
        name = f"whisper-{size}@{layer}, {precision}"
        if actor_count < FOLD_COUNT:
            show(f"{name}: relative error", error)
            continue
        uar = compute_uar(reference)
        is_offered = Whisper.select_precision(checkpoint.source, layer, "int8") == precision
        bounds = (-MAX_UAR_DIFFERENCE, MAX_UAR_DIFFERENCE) if is_offered else ()
        show(f"{name}: error {error:.3f}, loss from UAR {uar:.1f}", uar - compute_uar(quantised), *bounds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="+")
    parser.add_argument("--actors", type=int, default=ACTOR_COUNT)
    parser.add_argument("--precision", choices=["int8", "int8-rotated"], default="int8-rotated")
    arguments = parser.parse_args()
    for size in arguments.sizes:
        compare_precisions(size, arguments.precision, arguments.actors)
    if misses:
        raise SystemExit(f"Missed: {'; '.join(misses)}")
