"""Derive, from an installed openSMILE configuration, an addition that also summarises a list of windows.

A configuration computes frame-level descriptors, which is nearly all of the cost, and then statistics over the
whole input. The addition holds a twin of each statistics component, which reads the same descriptors but works
window by window. The original components stay untouched, so the whole clip's features are exactly openSMILE's own.
"""

import re
from pathlib import Path

WINDOW_SINK = "windowsink"
TWIN = "_win"
SECTION = re.compile(r"^\[(\w+):(\w+)\](.*?)(?=^\[|\Z)", re.MULTILINE | re.DOTALL)
INCLUDE = re.compile(r"^\\\{([^\\{}]+)\}", re.MULTILINE)
LEVELS = re.compile(r"^((?:reader|writer)\.dmLevel\s*=\s*)(\S+)", re.MULTILINE)
COMMENT = re.compile(r"^\s*(;|//|#|%).*\n?", re.MULTILINE)
# A twin has its own frame mode, and must not include the audio source or the sink a second time.
NOT_COPIED = re.compile(
    r"^(frame(Mode|Size|Step|CenterSpecial)\b|\\\{\\cm\[(frameMode|sink|source)).*\n?", re.MULTILINE
)
LIST_MODE = (
    "frameMode = list\nframeList = \\cm[windows{0-0}:frame ranges]\n"
    "frameSize = 0\nframeStep = 0\nframeCenterSpecial = left\n"
)


def window_components(config: Path) -> str:
    """Configuration text whose sink gives one row for each range in the option `windows`."""
    twinned_levels: set[str] = set()
    instances = [f"instance[{WINDOW_SINK}].type = cExternalSink"]
    sections = []

    def twin(level: str) -> str:
        return level + TWIN if level in twinned_levels else level

    def twin_levels(match: re.Match[str]) -> str:
        return match[1] + ";".join(twin(name) for name in match[2].split(";"))

    for name, component, body in SECTION.findall(_flatten(config)):
        levels = {key.partition(".")[0]: names.split(";") for key, names in LEVELS.findall(body)}
        if component == "cFunctionals" or twinned_levels.intersection(levels.get("reader", ())):
            twinned_levels.update(levels["writer"])
            body = LEVELS.sub(twin_levels, NOT_COPIED.sub("", body))
            instances.append(f"instance[{name}{TWIN}].type = {component}")
            sections.append(f"[{name}{TWIN}:{component}]{body}")
            if component == "cFunctionals":
                sections.append(LIST_MODE)
    sink = f"[{WINDOW_SINK}:cExternalSink]\nreader.dmLevel = func{TWIN}\n"
    return "\n".join(["[componentInstances:cComponentManager]", *instances, *sections, sink])


def _flatten(config: Path) -> str:
    text = COMMENT.sub("", re.sub(r"(?ms)^/\*.*?\*/", "", config.read_text("latin-1")))
    return INCLUDE.sub(lambda match: _flatten(config.parent / match[1]), text)
