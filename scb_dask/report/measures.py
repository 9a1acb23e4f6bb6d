"""How each measure is named and written."""

from collections.abc import Mapping, Sequence
from typing import Any

NAMES = {
    "accuracy": "accuracy",
    "uar": "UAR",
    "macro_f1": "macro F1",
    "sensitivity": "sensitivity",
    "ccc": "CCC",
    "r": "r",
    "mae": "MAE",
}
OF_NUMBERS = ("ccc", "r", "mae")
# The criterion first, then what stands beside it in a table.
BESIDE = {"uar": ["uar", "accuracy", "macro_f1"], "ccc": ["ccc", "r", "mae"]}


def get_measure_name(measure: str) -> str:
    """Return the display name of a measure, which may end in a class or target, as `sensitivity[AD]` does."""
    kind, bracket, subject = measure.partition("[")
    return f"{NAMES[kind]} for {subject[:-1]}" if bracket else NAMES[kind]


def criterion_of(row: Mapping[str, Any]) -> str:
    """Of a row of results, an estimate or a score."""
    return "ccc" if "ccc" in row else "uar"


def is_percentage(measure: str) -> bool:
    return measure.partition("[")[0] not in OF_NUMBERS


def factor(measure: str) -> int:
    return 100 if is_percentage(measure) else 1


def digits(measure: str) -> int:
    return 1 if is_percentage(measure) else 3


def axis_name(measure: str) -> str:
    return f"{NAMES[measure]}, %" if is_percentage(measure) else NAMES[measure]


def in_percent(measure: str) -> str:
    """For a caption."""
    return " in percent" if is_percentage(measure) else ""


def _bare(measure: str, value: float, sign: str = "") -> str:
    if measure.startswith("mae"):  # In the target's own unit, of any size.
        return f"{value:{sign}.3g}"
    return f"{factor(measure) * value:{sign}.{digits(measure)}f}"


def shown(measure: str, value: float) -> str:
    return _bare(measure, value) + ("%" if is_percentage(measure) else "")


def with_interval(measure: str, value: float, bounds: Sequence[float | None]) -> str:
    low, high = bounds
    if low is None or high is None:
        return shown(measure, value)
    return f"{shown(measure, value)} (95% interval {_bare(measure, low)} to {_bare(measure, high)})"


def difference(gain: Mapping[str, Any], interval: str = "95% interval") -> str:
    """What `Interval.describe_gain` gave, in words."""
    criterion = "ccc" if "ccc_gain" in gain else "uar"
    value, low, high = (_bare(criterion, number, "+") for number in (gain[f"{criterion}_gain"], *gain["interval"]))
    unit = "points of" if is_percentage(criterion) else "in"
    return f"{value} {unit} {NAMES[criterion]} ({interval} {low} to {high})"
