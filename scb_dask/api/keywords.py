"""What the public functions share: the types of their keywords, and the way from keywords to a command."""

import textwrap
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from inspect import cleandoc, signature
from os import PathLike
from typing import TYPE_CHECKING, Any

from pandas import DataFrame

from scb_dask.api import WORKFLOWS, execute
from scb_dask.errors import ScbError, suggestion

if TYPE_CHECKING:
    from distributed import Client

type Path = str | PathLike[str]
type OneOrMore[Item] = Item | Sequence[Item]
type Source = Path | DataFrame
# An alias is evaluated lazily, so `inspect.signature` works without the slow import of Dask.
type DaskClient = Client

CLIENT_HELP = "your own Dask client to run on"


def described[**Keywords, Result](function: Callable[Keywords, Result]) -> Callable[Keywords, Result]:
    """Add the settings' descriptions to a function's docstring, and answer a misspelt keyword with the right one."""
    names = list(signature(function).parameters)

    @wraps(function)
    def checked(*arguments: Keywords.args, **keywords: Keywords.kwargs) -> Result:
        for name in keywords:
            if name not in names:
                raise ScbError(f"Unknown setting '{name}'. {suggestion(name, names)}")
        return function(*arguments, **keywords)

    wrapper = textwrap.TextWrapper(100, subsequent_indent="    ", break_on_hyphens=False)
    lines = [wrapper.fill(f"{name}: {description(function.__name__, name)}") for name in names]
    section = textwrap.indent("\n".join(lines), "    ")
    checked.__doc__ = cleandoc(function.__doc__ or "").replace("Returns:", f"Args:\n{section}\n\nReturns:", 1)
    return checked


def description(command: str, name: str) -> str:
    if name == "client":
        return CLIENT_HELP
    field = WORKFLOWS[command].model_fields.get(name)
    if field is None:
        return ""  # A test names the keyword that the settings lack.
    return str(field.description)


def call(command: str, keywords: Mapping[str, Any]) -> Any:
    """Run a command with a function's keywords. One that is at its default counts as not given."""
    given = {}
    for name, field in WORKFLOWS[command].model_fields.items():
        value = keywords.get(name, field.default)
        # The types come first, as a DataFrame has no plain answer to ==.
        if type(value) is not type(field.default) or value != field.default:
            given[name] = value
    return execute(command, given, keywords.get("client"))
