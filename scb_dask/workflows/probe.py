"""Decode clips without extracting them, to learn their length, rate and digest, or why they cannot be used."""

from collections.abc import Sequence

import pandas as pd

from scb_dask import files
from scb_dask.audio import decode
from scb_dask.audio.clip import Clip
from scb_dask.cluster.runner import Runner
from scb_dask.corpus.load import clips_of
from scb_dask.errors import Reason
from scb_dask.features.measuring import Facts, Measured, as_measured, measure

LEAST_CLIPS_PER_TASK = 64
# Up to this many local clips are read sooner than workers start.
IN_PROCESS_CLIPS = 2000


class ProbeJob:
    def process(self, clip: Clip) -> Measured:
        audio = decode.read(clip)
        found = measure(audio, [], "cpu")
        if found.reason is not Reason.TOO_LONG:
            return found
        end = clip.end or decode.measure_seconds(clip.uri, clip.track)
        return found._replace(facts=Facts(end - clip.start, audio.source_rate))

    def finish(self, clips: Sequence[Clip], results: Sequence[Measured | Reason]) -> list[Measured]:
        return list(map(as_measured, results))


def decoded(clips: Sequence[Clip], runner: Runner, stage: str) -> dict[Clip, Measured]:
    found: dict[Clip, Measured] = {}
    if not clips:
        return found
    is_quick = len(clips) <= IN_PROCESS_CLIPS and not any(files.is_remote(clip.uri) for clip in clips)
    in_process = is_quick and not runner.is_cluster_wanted
    batches = runner.in_batches(clips, len(clips), LEAST_CLIPS_PER_TASK)
    with runner.stage(stage, len(clips), "clips", in_process):
        for batch, results in runner.batches("inspect", ProbeJob(), batches, in_process=in_process):
            for clip, result in zip(batch, results, strict=True):
                runner.count(clip.uri, result.reason or result.facts.seconds)
                found[clip] = result
    return found


def probe(table: pd.DataFrame, runner: Runner) -> pd.DataFrame:
    clips = list(clips_of(table))
    found = decoded(clips, runner, "Reading")
    facts = pd.DataFrame([found[clip].facts for clip in clips]).fillna({"seconds": 0.0})
    facts.insert(0, "reason", [str(found[clip].reason or "") for clip in clips])
    return facts.rename(columns={"source_rate": "rate"})
