"""Rebuild the ready-made model from its three corpora. docs/general.md describes the method.

    python jobs/general/build.py CREMA-D EMODB BANGLASER --work FOLDER [--out scb_dask/ready_made]

It needs PyTorch, and uses a GPU if there is one. FOLDER keeps finished stages, so it can be stopped and run again.
"""

import argparse
import logging
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from calibrating import fit_prior, fit_sharpness, four_emotion_uar, left_out
from corpora import as_speech, read_corpora
from network import Network
from packing import write_model
from speech import CLASSES, Speech
from tuning import DEVICE, Stage, mean_of, standardise, tune

from scb_dask.features.encoders.checkpoint import Checkpoint
from scb_dask.features.encoders.tensors import TensorReader
from scb_dask.ready_made import MODEL_FILE

WHISPER = "openai/whisper-base"
LAYERS, FULL_RATE_LAYERS = 4, 2
# The first is four fifths of the speech. Each of the others is left out in turn.
CORPORA = LARGEST, *SMALLER = "crema-d", "emodb", "banglaser"
ON_THE_LARGEST = Stage(300)
WITHOUT_ONE = Stage(160, averaged=0.3)
ON_ALL = Stage(1500, last_rate=0.25, averaged=0.45, seed=3)


def untuned(speech: Speech) -> Network:
    prefix = re.compile(r"(model\.)?encoder\.")
    tensors = TensorReader(Checkpoint.latest(WHISPER)).read(lambda name: bool(prefix.match(name)), lambda share: None)
    whisper = {prefix.sub("", name, count=1): values for name, values in tensors.items()}
    network = Network(whisper, LAYERS, FULL_RATE_LAYERS, len(CLASSES)).to(DEVICE)
    standardise(network, speech)
    return network


def kept(path: Path, make: Callable[[], Network]) -> Network:
    if not path.exists():
        torch.save(make(), unfinished := path.with_suffix(".partial"))
        unfinished.replace(path)
    return torch.load(path, DEVICE, weights_only=False)


def calibration(forks: dict[str, Network], speech: Speech) -> tuple[float, np.ndarray]:
    """The sharpness and the prior, from each fork's verdicts on the corpus that it lacks."""
    verdicts = []
    for name, network in forks.items():
        for disturbed in False, True:
            verdicts.append(left_out(network, speech.take(speech.corpora == name), disturbed))
            condition = "disturbed" if disturbed else "as it is"
            print(f"{name}, left out, {condition}: UAR {100 * four_emotion_uar(verdicts[-1]):.1f} on four emotions")
    sharpness = fit_sharpness(verdicts)
    prior = fit_prior(verdicts, sharpness)
    print(f"Sharpness {sharpness:.2f}, and a prior of {prior.max():.0%} for neutral")
    return sharpness, prior


def build(folders: dict[str, Path], work: Path, out: Path) -> None:
    clips = read_corpora(folders)
    speech = as_speech(clips)
    largest = speech.take(speech.corpora == LARGEST)
    first = kept(work / "first.pt", lambda: tune(untuned(largest), largest, ON_THE_LARGEST))
    forks = {}
    for seed, name in enumerate(SMALLER, 1):
        others = speech.take(speech.corpora != name)
        forks[name] = kept(work / f"no-{name}.pt", partial(tune, first, others, WITHOUT_ONE._replace(seed=seed)))
    final = kept(work / "final.pt", lambda: tune(mean_of(list(forks.values())), speech, ON_ALL))
    write_model(final, *calibration(forks, speech), clips, out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for corpus in CORPORA:
        parser.add_argument(corpus, type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--out", type=Path, default=MODEL_FILE.parent)
    given = vars(parser.parse_args())
    logging.basicConfig(format="%(message)s")
    logging.getLogger("tuning").setLevel(logging.INFO)
    torch.set_flush_denormal(True)
    for folder in given["work"], given["out"]:
        folder.mkdir(parents=True, exist_ok=True)
    build({corpus: given[corpus] for corpus in CORPORA}, given["work"], given["out"])
