"""Flags, generated from the settings models."""

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn, get_args, get_origin

import scb_dask
from scb_dask import settings as models
from scb_dask.errors import ScbError, suggestion
from scb_dask.jobfile import read_job
from scb_dask.settings import COMMANDS, Settings
from scb_dask.settings.values import Many

RUN = "Run a job file. Arguments and flags after it complete or override it."
GROUPS: dict[type[Settings], str] = {
    models.Method: "What to try",
    models.Augmenting: "Augmentation",
    models.Protocol: "How to cross-validate",
    models.CorpusSettings: "How to read the corpus",
    models.Reading: "How to read the inputs",
    models.Computing: "Where the work runs",
}
SEVERAL_PATHS = ("corpus", "inputs", "test")


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ScbError(f"{message[0].upper()}{message[1:]}. See {self.prog} --help.")


def parse(arguments: Sequence[str]) -> tuple[str, dict[str, Any]]:
    """The command, and the options that were given for it."""
    command, *rest = arguments or ["--help"]
    if command == "run":
        return _parse_job(rest)
    if command in COMMANDS:
        return command, _parse_options(command, rest, from_job=False)
    if command == "--version":
        print(f"scb-dask {scb_dask.__version__}")
    elif command in ("-h", "--help", "help"):
        print(_overview())
    else:
        raise ScbError(f"Unknown command '{command}'. {suggestion(command, [*COMMANDS, 'run'])}")
    raise SystemExit(0)


def _overview() -> str:
    purposes = {name: kind.__doc__ for name, kind in COMMANDS.items()} | {"run": RUN}
    return "\n".join(
        [
            "usage: scb COMMAND [options]\n\nRecognise emotion in speech, at corpus scale.\n",
            *(f"  {name:<10}{purpose}" for name, purpose in purposes.items()),
            "\nscb COMMAND --help lists a command's options. Start with: scb demo",
        ]
    )


def _parse_job(arguments: list[str]) -> tuple[str, dict[str, Any]]:
    parser = Parser(prog="scb run", description=RUN)
    parser.add_argument("job", metavar="JOB.toml")
    parser.add_argument("rest", nargs=argparse.REMAINDER, metavar="...")
    parsed = parser.parse_args(arguments)
    job = read_job(parsed.job)
    flags = _parse_options(job.command, parsed.rest, from_job=True)
    paths = flags.pop("paths", [])
    return job.command, job.completed(paths, flags)


def _parse_options(command: str, arguments: list[str], from_job: bool) -> dict[str, Any]:
    kind = COMMANDS[command]
    usage = " ".join(["%(prog)s", *(name.upper() for name in kind.positional), *_required_flags(kind), "[options]"])
    parser = Parser(f"scb {command}", usage, kind.__doc__, argument_default=argparse.SUPPRESS, allow_abbrev=False)
    if from_job:
        parser.add_argument("paths", nargs="*")
    else:
        for name in kind.positional:
            count = "+" if name in SEVERAL_PATHS else None
            parser.add_argument(name, nargs=count, metavar=name.upper(), help=kind.model_fields[name].description)
    groups = {title: parser.add_argument_group(title) for title in GROUPS.values()}
    flags = {kind.flag(name): name for name in kind.model_fields if name not in kind.positional}
    for flag, name in flags.items():
        groups.get(_group_title(kind, name), parser).add_argument(flag, **_flag_options(kind, name))
    for word in arguments:
        flag = word.partition("=")[0]
        if flag.startswith("--") and flag not in (*flags, "--help", "--"):
            raise ScbError(f"scb {command} has no option {flag}. {suggestion(flag, flags)}")
    options = vars(parser.parse_intermixed_args(arguments))
    for name in flags.values():
        if isinstance(options.get(name), list):
            options[name] = _combine_values(kind, name, options[name])
    return options


def _combine_values(kind: type[Settings], name: str, values: list[str]) -> str | list[str]:
    """Return one value for all occurrences of a flag. Lists and pairs add up, and any other flag takes one value."""
    annotation = kind.model_fields[name].annotation
    if _has_origin(annotation, Many) or _has_origin(annotation, dict):
        return ",".join(values)
    if _has_origin(annotation, list):  # Of paths, which may hold commas.
        return values
    if len(set(values)) > 1:
        # The values are not quoted, as those of --cluster can hold secrets.
        raise ScbError(f"{kind.flag(name)} takes one value, but was given {len(values)} times. Give it once.")
    return values[0]


def _group_title(kind: type[Settings], name: str) -> str:
    """The heading of a flag in the help, or "" for the command's own options."""
    if name in ("quiet", "verbose"):
        return ""
    for model, title in GROUPS.items():
        # Commands with only some of the method's axes still show them as such.
        if name in model.model_fields and (issubclass(kind, model) or model is models.Method):
            return title
    return ""


def _required_flags(kind: type[Settings]) -> list[str]:
    required = (name for name, field in kind.model_fields.items() if field.is_required())
    return [f"{kind.flag(name)} PATH" for name in required if name not in kind.positional]


def _flag_options(kind: type[Settings], name: str) -> dict[str, Any]:
    field = kind.model_fields[name]
    if field.annotation is bool:
        return {"action": "store_true", "help": field.description}
    if name in SEVERAL_PATHS:
        return {"action": "extend", "nargs": "+", "metavar": "PATH", "help": field.description}
    description = field.description
    if not field.is_required() and field.default not in (None, {}):
        description = f"{description} (default: {field.default})"
    takes_list = _has_origin(field.annotation, Many) and kind is not models.Train
    return {"action": "append", "metavar": "A,B" if takes_list else "X", "help": description}


def _has_origin(annotation: Any, origin: object) -> bool:
    """Return whether `annotation`, or a type inside it, is the generic type `origin`."""
    return get_origin(annotation) is origin or any(_has_origin(argument, origin) for argument in get_args(annotation))
