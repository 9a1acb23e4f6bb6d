"""A colour for each class: the one that people expect of an emotion, and one of its own for any other class."""

from collections.abc import Iterable, Iterator
from colorsys import hls_to_rgb
from itertools import chain, count

from scb_dask.corpus.labels import label_key

# These differ in lightness as well as hue. A test simulates each kind of colour blindness on them and on SPARE.
EMOTIONS = {
    "#C72A28": "anger angry ang rage mad",
    "#B4B4B4": "neutral neu neutrality",
    "#266CC2": "sadness sad sorrow",
    "#F7CE2B": "happiness happy hap joy joyful",
    "#63117A": "fear fearful fea afraid scared anxiety anxious",
    "#3DA270": "disgust disgusted dis",
    "#F08A3C": "surprise surprised sur",
    "#8FD3FF": "calm calmness relaxed",
    "#46372A": "boredom bored bor",
}
SPARE = ["#BC7ABC", "#1B4B5E", "#BEE9A6"]
EXPECTED = {name: colour for colour, names in EMOTIONS.items() for name in names.split()}
GOLDEN_TURN = 0.381966


def class_colours(classes: Iterable[str]) -> dict[str, str]:
    """No two classes share a colour. The first twelve colours suit colour-blind readers."""
    names, taken = list(classes), dict[str, str]()
    for name in names:
        if expected := EXPECTED.get(label_key(name)):
            taken.setdefault(expected, name)
    known = {name: colour for colour, name in taken.items()}
    # Red and grey, which say the most, are the last to go to a class that is not theirs.
    free = (colour for colour in chain(SPARE, reversed(EMOTIONS), _more_colours()) if colour not in taken)
    return {name: known.get(name) or next(free) for name in names}


def _more_colours() -> Iterator[str]:
    for step in count():
        parts = hls_to_rgb(step * GOLDEN_TURN % 1, (0.35, 0.5, 0.65)[step % 3], 0.6)
        yield "#" + bytes(round(255 * part) for part in parts).hex().upper()
