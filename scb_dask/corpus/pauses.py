"""The labels with which Praat and forced aligners mark an interval that holds no speech."""

import re
from collections.abc import Iterable

# With any brackets, as in `<sil>`, `{SL}`, `[noise]` or `<p:>`. `spn` and `<unk>` are unrecognised speech, not pauses.
PAUSE_MARK = re.compile(
    r"[<\[({!_*]*(silent|silence|sil|sp|pause|pau|eps|epsilon|noise|nsn|non?[\s_-]?speech|stille|silencio)[>\])}_*]*"
    r"|<p:?>|</?s>|\{(sl|ns)\}|h#|#|_+|\.{2,}|…|\(\.+\)|\(\d+[.,]\d+\)",
    re.IGNORECASE,
)


def find_pause_marks(labels: Iterable[str]) -> set[str]:
    """Return those of one tier's `labels` that mark pauses."""
    distinct_labels = set(labels) - {""}
    marks = set(filter(PAUSE_MARK.fullmatch, distinct_labels))
    if marks == distinct_labels:  # Without words around it, `sp` abbreviates "speech" and not "short pause".
        return {mark for mark in marks if mark.lower() != "sp"}
    return marks
