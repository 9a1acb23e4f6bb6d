"""Write api.md from the docstrings and the settings:  python docs/make_api.py"""

import inspect
import re
import textwrap
from annotationlib import Format
from pathlib import Path

import scb_dask
from scb_dask import settings
from scb_dask.api import WORKFLOWS
from scb_dask.api.keywords import description

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """# API reference

Made from the docstrings by `python docs/make_api.py`. [Python](python.md) shows the functions in use.

`Path` is a `str` or a path object, and may be a URL. `Source` is a `Path` or a DataFrame. `OneOrMore[X]` is an `X` or a
sequence of them. The examples follow `import scb_dask`."""
# Keywords that several functions share, by heading. Each group is listed once.
GROUPS = {
    "What to try": settings.Method,
    "How to cross-validate": settings.Protocol,
    "Which labels to use": settings.CorpusSettings,
    "How to read the inputs": settings.Reading,
    "Where the work runs": settings.Computing,
}


def reference():
    names = sorted(scb_dask.__all__, key=lambda name: (name[0].isupper(), name))
    entries = [entry(name, getattr(scb_dask, name)) for name in names]
    groups = [f"### {title}\n\n{table('search', keywords_of(title))}" for title in GROUPS]
    return "\n\n".join([INTRODUCTION, *entries, "## Shared keywords", *groups]) + "\n"


def keywords_of(title):
    """A group's keywords, without those of the groups that it builds on."""
    model = GROUPS[title]
    inherited = {"corpus"}
    for other in GROUPS.values():
        if other is not model and issubclass(model, other):
            inherited |= other.model_fields.keys()
    names = [name for name in model.model_fields if name not in inherited]
    if model is settings.Computing:
        names.append("client")
    return [name for name in parameters("search") if name in names]


def parameters(command):
    return signature(getattr(scb_dask, command)).parameters


def signature(function):
    return inspect.signature(function, annotation_format=Format.STRING)


def entry(name, member):
    parts = [f"## {name}"]
    if name in WORKFLOWS:
        summary, _, rest = inspect.getdoc(member).partition("\n\nArgs:")
        parts += [summary, arguments(name), markdown(rest.partition("\n\n")[2])]
    else:
        if not (inspect.isclass(member) and issubclass(member, Exception)):
            parts.append(call_line(name, member))
        parts.append(markdown(inspect.getdoc(member)))
    if inspect.isclass(member):
        parts += methods(name, member)
    return "\n\n".join(parts)


def methods(owner, kind):
    """The public methods and properties that a class defines and documents."""
    for name, member in vars(kind).items():
        if name.startswith("_") or not (inspect.isfunction(member) or inspect.isdatadescriptor(member)):
            continue
        if member.__doc__:
            yield f"### {owner}.{name}"
            if inspect.isfunction(member):
                yield call_line(name, member)
            yield markdown(inspect.getdoc(member))


def call_line(name, function):
    text = signature(function).format(quote_annotation_strings=False).replace("(self, ", "(").replace("(self)", "()")
    return f"```text\n{textwrap.fill(name + text, 116, subsequent_indent='    ')}\n```"


def arguments(command):
    """A function's own arguments as a table, and links to the groups that it shares."""
    own = list(parameters(command))
    links = []
    for title, model in GROUPS.items():
        names = keywords_of(title)
        if issubclass(WORKFLOWS[command], model) and table(command, names) == table("search", names):
            own = [name for name in own if name not in names]
            links.append(f"[{title.lower()}](#{title.lower().replace(' ', '-')})")
    positional = [name for name, found in parameters(command).items() if found.kind is not found.KEYWORD_ONLY]
    text = f"`{command}({', '.join(positional)}, *, ...)`\n\n{table(command, own)}"
    if links:
        text += f"\n\nMore keywords: {', '.join(links)}."
    return text


def table(command, names):
    rows = ["| Name | Type | Default | Meaning |", "|---|---|---|---|"]
    for name in names:
        parameter = parameters(command)[name]
        default = "required" if parameter.default is parameter.empty else f"`{parameter.default!r}`"
        kind = parameter.annotation.removesuffix(" | None")
        cells = [f"`{name}`", f"`{kind}`", default, description(command, name)]
        rows.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
    return "\n".join(rows)


def markdown(docstring):
    """A docstring in Google's style."""
    parts = []
    for paragraph in docstring.split("\n\n"):
        heading, _, rest = paragraph.partition("\n")
        body = textwrap.dedent(rest)
        if heading in ("Example:", "Examples:"):
            parts.append(f"```pycon\n{body}\n```")
        elif heading.strip().startswith(">>>"):
            parts.append(f"```pycon\n{textwrap.dedent(paragraph)}\n```")
        elif heading in ("Args:", "Attributes:"):
            parts.append(re.sub(r"^(\*{0,2}\w+):", r"- `\1`:", body, flags=re.MULTILINE))
        elif heading in ("Returns:", "Raises:"):
            parts.append(textwrap.fill(f"**{heading}** {' '.join(body.split())}", 120))
        else:
            parts.append(paragraph)
    return "\n\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
