"""openSMILE's feature sets, as an entry in the registry."""

from dataclasses import replace
from functools import cache
from importlib.metadata import version
from typing import TYPE_CHECKING

from scb_dask.errors import canonical
from scb_dask.features.family import Extractor, Family, Pinned

if TYPE_CHECKING:
    from scb_dask.features.sets import FeatureSet

# Our name for each set, and openSMILE's.
OPENSMILE_SETS = {
    "IS10": "IS10",
    "IS09": "IS09",
    "emobase": "emobase",
    "GeMAPS": "GeMAPSv01b",
    "eGeMAPS": "eGeMAPSv02",
    "ComParE_2016": "ComParE_2016",
}
ROUGH_SPEEDS = {"IS10": 70, "IS09": 250, "emobase": 75, "GeMAPSv01b": 70, "eGeMAPSv02": 60, "ComParE_2016": 35}
PART_OF = {"GeMAPS": "eGeMAPS"}


class SmileSets(Family):
    names = tuple(OPENSMILE_SETS)

    def pin(self, name: str, precision: str | None, device: str) -> Pinned:
        return Pinned(OPENSMILE_SETS[name], _opensmile_version(), {})

    def load(self, chosen: FeatureSet, device: str) -> Extractor:
        # Imported here because it takes long, and a run with a full store does not need it.
        from scb_dask.features.smile import SmileExtractor

        return SmileExtractor(_known_source(chosen))

    def rough_speed(self, chosen: FeatureSet) -> float:
        return ROUGH_SPEEDS[_known_source(chosen)]

    def installed_version(self, chosen: FeatureSet) -> str:
        return _opensmile_version()

    def larger_set(self, chosen: FeatureSet) -> FeatureSet | None:
        if chosen.name not in PART_OF:
            return None
        name = PART_OF[chosen.name]
        return replace(chosen, name=name, source=OPENSMILE_SETS[name])


def _known_source(chosen: FeatureSet) -> str:
    return canonical(chosen.source, ROUGH_SPEEDS, "openSMILE feature set")


@cache
def _opensmile_version() -> str:
    return version("opensmile")
