"""Write stored features as a table."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from scb_dask import files
from scb_dask.cluster.runner import Runner
from scb_dask.corpus.load import load_corpus
from scb_dask.errors import ScbError
from scb_dask.features.measuring import columns_for
from scb_dask.features.sets import FeatureSet
from scb_dask.features.subclips import Cell, grid_cells
from scb_dask.method.blocks import in_pieces
from scb_dask.outputs import TABLE, hidden_folder_beside
from scb_dask.settings import Export
from scb_dask.store.layout import Store
from scb_dask.tables import table_format, write_table
from scb_dask.workflows.claiming import output_folder
from scb_dask.workflows.extract import audio_notes, chosen_sets, ensure_features, identities, skipped_text
from scb_dask.workflows.outcome import Outcome, paragraphs, warnings_text


def export(settings: Export, runner: Runner) -> Outcome:
    location, suffix = files.locate(settings.out), table_format(settings.out)
    cell, *more = grid_cells(settings.n or [1], settings.overlap or [0.0])
    if more:
        raise ScbError("A table holds one cell. Give one value each for --n and --overlap.")
    sets = list(chosen_sets(settings.features, settings).values())
    corpus = load_corpus(settings, need_labels=False)
    folder = output_folder(settings, hidden_folder_beside(location), location)
    with folder.claim():
        clips, skipped, _ = ensure_features(corpus.table, columns_for(sets, [cell]), settings.store, runner)
        pieces = _pieces(Store(files.locate(settings.store)), sets, cell, clips, suffix == ".arff")
        with folder.publishing() as scratch:
            write_table(str(scratch / TABLE), pieces, suffix)
    summary = {"clips": len(clips), "rows": len(clips) * cell.n, "skipped": len(skipped)}
    written = f"Wrote {summary['rows']:,} rows to {settings.out}"
    if settings.prepare is None and settings.preparation == "full":
        written += "\nThey are features of prepared audio. For the audio as it is, add --prepare none."
    return Outcome(
        summary,
        paragraphs(warnings_text([*corpus.notes, *audio_notes(clips)]), skipped_text(skipped), written),
        skipped,
    )


def _pieces(
    store: Store, sets: list[FeatureSet], cell: Cell, clips: pd.DataFrame, only_class: bool
) -> Iterator[pd.DataFrame]:
    """One row for each sub-clip."""
    names = [f"{entry.name}:{name}" for entry in sets for name in store.feature_names(entry)]
    if len(sets) == 1:
        names = store.feature_names(sets[0])
    described = identities(clips)
    if only_class and "label" not in described:
        described = described.loc[:, described.columns.str.startswith("true_")]
    elif only_class:
        described = described[["label"]].astype("category") if described["label"].any() else described[[]]
    for piece in in_pieces(np.arange(len(clips)), cell.n):
        blocks = [store.features((entry, cell), clips["row"].to_numpy()[piece]) for entry in sets]
        features = pd.DataFrame(np.concatenate(blocks, axis=2).reshape(-1, len(names)), columns=names)
        rows = described.iloc[np.repeat(piece, cell.n)].reset_index(drop=True)
        if cell.n > 1 and not only_class:
            rows["subclip"] = np.tile(np.arange(1, cell.n + 1), len(piece))
        # WEKA takes the last column for the target.
        yield pd.concat([features, rows] if only_class else [rows, features], axis=1)
