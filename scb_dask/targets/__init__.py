"""What is predicted. A kind of target is a class that follows `Target`, and an entry in `KINDS`."""

from collections.abc import Mapping
from typing import Any

from scb_dask.targets.classes import Classes
from scb_dask.targets.numbers import Numbers
from scb_dask.targets.protocol import Target

__all__ = ["KINDS", "Classes", "Numbers", "Target", "from_description"]

KINDS: dict[str, type[Target]] = {Classes.kind: Classes, Numbers.kind: Numbers}


def from_description(description: Mapping[str, Any]) -> Target:
    """Raises KeyError, TypeError or ValueError for a description that no target wrote."""
    return KINDS[description["kind"]].from_description(description)
