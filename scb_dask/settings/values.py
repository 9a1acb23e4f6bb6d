"""The kinds of value that settings take, from a flag's text or from Python."""

import os
import sys
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from scb_dask import limits


def is_data_frame(value: object) -> bool:
    """Without importing pandas, which takes longer than `scb --help` may."""
    return "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].DataFrame)


def _data_frame(value: Any) -> Any:
    if not is_data_frame(value):
        raise ValueError("it is neither a path nor a DataFrame")
    return value


if TYPE_CHECKING:
    from pandas import DataFrame
else:
    DataFrame = Annotated[Any, AfterValidator(_data_frame)]


def _as_list(value: Any) -> Any:
    """Paths may hold commas, so a lone value is never split."""
    if isinstance(value, str | os.PathLike | int | float) or is_data_frame(value):
        return [value]
    return value


def _split_commas(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    return _as_list(value)


def _without_repeats(values: list[Any]) -> list[Any]:
    return list(dict.fromkeys(values))


def as_pairs(value: Any) -> Any:
    """`a=b,c=d` as a dictionary."""
    if not isinstance(value, str):
        return value
    pairs: dict[str, str] = {}
    for pair in value.split(","):
        name, equals_sign, rest = pair.partition("=")
        if not equals_sign:
            raise ValueError("write pairs as NAME=VALUE, separated by commas")
        if pairs.setdefault(name.strip(), rest.strip()) != rest.strip():
            raise ValueError(f"'{name.strip()}' is given twice, with different values")
    return pairs


def _text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _path(value: Any) -> Any:
    from scb_dask.files import escape, is_remote, locate

    value = _text(value)
    if not isinstance(value, str):
        return value
    return locate(value) if is_remote(value) else escape(value)


def lower_case(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def _channel_number(value: Any) -> Any:
    return {"left": 1, "right": 2}.get(value.lower(), value) if isinstance(value, str) else value


def dashboard_address(value: str) -> str:
    port = value.rpartition(":")[2]
    if value != "off" and not (port.isdecimal() and int(port) < 2**16):
        raise ValueError("write HOST:PORT, with a port up to 65535")
    return value


type Many[Item] = Annotated[
    list[Item],
    Field(min_length=1, max_length=limits.MOST_VALUES),
    BeforeValidator(_split_commas),
    AfterValidator(_without_repeats),
]
Location = Annotated[str, Field(min_length=1), BeforeValidator(_path)]
type Source = Location | DataFrame
Sources = Annotated[list[Source], Field(min_length=1), BeforeValidator(_as_list)]
Name = Annotated[str, BeforeValidator(_text)]
Count = Annotated[int, Field(ge=1)]
Overlap = Annotated[float, Field(ge=0, lt=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Factor = Annotated[float, Field(ge=limits.SMALLEST_FACTOR, le=limits.LARGEST_FACTOR, allow_inf_nan=False)]
SubclipCount = Annotated[Count, Field(le=limits.MOST_SUBCLIPS)]
Renamings = Annotated[dict[str, str], BeforeValidator(as_pairs)]
Top = Annotated[Count, Field(le=limits.MOST_TOP)] | Literal["all"]
Channel = Annotated[Count, Field(le=limits.MOST_CHANNELS), BeforeValidator(_channel_number)]
