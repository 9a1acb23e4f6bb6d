"""Speech time, and how its figures are written. The summary page and the browsing page both use these."""

import numpy as np
import pandas as pd

from scb_dask.labeling.choice import ABSTAINED


def get_speech_mask(segments: pd.DataFrame) -> np.ndarray:
    """Return, for each row, whether it counts as speech: it has a label, or --min-confidence withheld one."""
    return ((segments["label"].fillna("") != "") | (segments["status"] == ABSTAINED)).to_numpy()


def format_duration(seconds: float) -> str:
    if round(seconds) < 60:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest:02} s" if minutes < 60 else f"{minutes // 60:,} h {minutes % 60:02} min"


def format_percent(proportion: float) -> str:
    """A rare class is not shown as absent."""
    return "<1%" if 0 < proportion < 0.005 else f"{proportion:.0%}"
