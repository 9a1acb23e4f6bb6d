"""Label audio or a store with a model."""

from scb_dask import files
from scb_dask.cluster.runner import Runner
from scb_dask.corpus.load import load_inputs
from scb_dask.corpus.segments import apply_segments
from scb_dask.errors import ScbError, amount
from scb_dask.features.sets import installed_now
from scb_dask.labeling.cutting import Cutter
from scb_dask.labeling.embeddings import EMBEDDINGS
from scb_dask.model.file import read_model
from scb_dask.model.trained import Model
from scb_dask.ready_made import locate_model
from scb_dask.settings import Label
from scb_dask.tables import release_memory
from scb_dask.workflows.class_outputs import ClassOutputs
from scb_dask.workflows.label_audio import audio_run
from scb_dask.workflows.label_outputs import LabelOutputs
from scb_dask.workflows.number_outputs import NumberOutputs
from scb_dask.workflows.outcome import Outcome

# A store's segments are already cut.
ONLY_FOR_AUDIO = ("segment", "window", "segments", "split_channels", "channel", "track", "store")
ONLY_FOR_STUDIES = ["label", "person", "split", "row"]


def label(settings: Label, runner: Runner) -> Outcome:
    model = read_model(locate_model(settings.model))
    outputs = (NumberOutputs if model.target.is_numeric else ClassOutputs)(settings, model, runner)
    work = outputs.folder / f"work/{outputs.model_checksum[:20]}"
    first = settings.inputs[0]
    if len(settings.inputs) == 1 and isinstance(first, str) and _is_store(files.locate(first)):
        return _label_store(settings, model, files.locate(first), outputs, work, runner)
    return _label_audio(settings, model, outputs, work, runner)


def _is_store(location: str) -> bool:
    # zarr is imported only for a folder that may be a store.
    if not any(files.exists(f"{location}/{name}") for name in ("zarr.json", "key/zarr.json")):
        return False
    from scb_dask.store.layout import is_store

    return is_store(location)


def _label_store(
    settings: Label, model: Model, location: str, outputs: LabelOutputs, work: str, runner: Runner
) -> Outcome:
    from scb_dask.store.layout import Store
    from scb_dask.workflows.label_stored import StoredJob, StoredRun
    from scb_dask.workflows.store_array import stored_sets

    for name in ONLY_FOR_AUDIO:
        if getattr(settings, name) != Label.model_fields[name].default:
            raise ScbError(f"--{name.replace('_', '-')} needs audio, and {location} is a store. Leave it out.")
    store = Store(location)
    clips = store.clips()
    names = [files.printable(files.local_path(uri)) for uri in clips["uri"]]
    segments = clips.assign(file=names, id="", row=clips.index)
    embeddings = f"{work}-store/{EMBEDDINGS}"
    job = StoredJob(
        model, location, stored_sets(store, model), outputs.with_evidence, embeddings if outputs.for_adapting else None
    )
    with outputs.claim():
        run = StoredRun(job, segments, work, runner, rejects_non_speech=not settings.assume_speech)
        outcome = outputs.write(segments, run.shares, embeddings, run.computed, [])
        if outputs.for_adapting:
            run.drop_earlier_embeddings()
        return outcome


def _label_audio(settings: Label, model: Model, outputs: LabelOutputs, work: str, runner: Runner) -> Outcome:
    store = settings.store and files.locate(settings.store)
    if store:
        from scb_dask.store.layout import check_usable
        from scb_dask.workflows.keep_segments import keep_segments

        check_usable(store)
    corpus = load_inputs(settings.inputs, settings)
    if settings.segments:
        corpus = apply_segments(corpus, settings.segments, settings.tier, settings)
    corpus.table = corpus.table.drop(columns=ONLY_FOR_STUDIES, errors="ignore")
    release_memory()
    has_speakers = bool((corpus.table["speaker"] != "").any())
    normalises = has_speakers and model.normalised is not None
    cutter = Cutter(model.audio, settings.segment, settings.window, settings.split_channels, settings.assume_speech)
    options = {
        "with_evidence": outputs.with_evidence,
        "keeps_features": normalises or bool(store),
        "for_adapting": outputs.for_adapting,
    }
    with outputs.claim(), audio_run(corpus.table, model, cutter, work, runner, **options) as run:
        if normalises:
            run.normalise_speakers()
        if store:
            keep_segments(run, store, runner)
        notes = [*corpus.notes, *_notes(model, has_speakers, run.changed)]
        return outputs.write(corpus.table, run.shares, run.job.embeddings, run.computed, notes)


def _notes(model: Model, has_speakers: bool, changed: int) -> list[str]:
    notes = [
        f"The model's {entry.name} features came from another version, {entry.version}."
        for entry in model.sets
        if installed_now(entry) != entry
    ]
    if model.normalised and not has_speakers:
        notes.append("No speakers are named, so the model's unnormalised fallback gives every label.")
    if changed:
        notes.append(
            f"Labelled again: {amount(changed, 'inputs')} whose size or file times changed since the last run. "
            "chmod, chown and new hard links change those times too."
        )
    return notes
