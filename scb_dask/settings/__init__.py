"""One typed model of every command's settings, behind flags, job files and the Python API."""

from scb_dask.settings.common import Cluster, Computing, CorpusSettings, Logging, Reading, Settings, Writing
from scb_dask.settings.examples import Demo, Download
from scb_dask.settings.models import Adapt, Choosing, Label, Sample, Score
from scb_dask.settings.review import Review
from scb_dask.settings.studies import (
    Augmenting,
    Compare,
    Encoding,
    Export,
    Extract,
    Grid,
    Inspect,
    LoadFeatures,
    Method,
    Protocol,
    Search,
    StudySettings,
    Train,
)

__all__ = [
    "COMMANDS",
    "Adapt",
    "Augmenting",
    "Choosing",
    "Cluster",
    "Compare",
    "Computing",
    "CorpusSettings",
    "Demo",
    "Download",
    "Encoding",
    "Export",
    "Extract",
    "Grid",
    "Inspect",
    "Label",
    "LoadFeatures",
    "Logging",
    "Method",
    "Protocol",
    "Reading",
    "Review",
    "Sample",
    "Score",
    "Search",
    "Settings",
    "StudySettings",
    "Train",
    "Writing",
]

COMMANDS: dict[str, type[Settings]] = {
    kind.__name__.lower(): kind
    for kind in (Demo, Inspect, Extract, Search, Compare, Train, Label, Sample, Review, Adapt, Score, Export, Download)
}
