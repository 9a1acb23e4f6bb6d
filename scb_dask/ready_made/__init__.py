"""Where the model that ships with the package is. docs/general.md is its card."""

from pathlib import Path

GENERAL = "general"
MODEL_FILE = Path(__file__).with_name("general.scb")
ENCODER_FILE = Path(__file__).with_name("encoder.npz")


def is_ready_made(name: str) -> bool:
    """A file of the user's own comes first."""
    return name.lower() == GENERAL and not Path(name).is_file()


def locate_model(name: str) -> str:
    """A model's location, from what the user typed."""
    from scb_dask.files import locate

    return str(MODEL_FILE) if is_ready_made(name) else locate(name)
