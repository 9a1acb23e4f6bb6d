"""Blocks marked `sh` and `python` run, page by page. Commands and job files that need more than that are validated."""

import re
import shlex
import shutil

import pytest
from helpers import REPOSITORY, recording

from scb_dask.api import execute
from scb_dask.cli.parser import parse
from scb_dask.corpus.synthetic import write_corpus, write_wav
from scb_dask.settings import COMMANDS

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    return [(language, text) for language, text in found if language in languages]


def commands(text):
    lines = (shlex.split(line.removeprefix("$ "), comments=True) for line in text.replace("\\\n", " ").splitlines())
    return [words[1:] for words in lines if words[:1] == ["scb"]]


@each_page
def test_links_commands_and_job_files_are_valid(page, tmp_path, monkeypatch):
    monkeypatch.chdir(REPOSITORY)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / (target or page.name)
        assert path.exists()
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", line).lower().replace(" ", "-") for line in headings]
    wanted = [arguments for _, text in blocks(page, "sh", "console") for arguments in commands(text)]
    for index, (_, text) in enumerate(blocks(page, "toml")):
        job = tmp_path / f"{index}.toml"
        job.write_text(text)
        wanted.append(["run", str(job)])
    for command, options in map(parse, wanted):
        COMMANDS[command].parse(options)


@pytest.mark.services
@each_page
def test_the_examples_run(page, client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_corpus(tmp_path / "corpus", range(8), 3).rename(tmp_path / "corpus/labels.csv")
    write_corpus(tmp_path / "other", range(8, 11), 1).rename(tmp_path / "other/labels.csv")
    write_wav(tmp_path / "recordings/interview.wav", recording(10)[0])
    shutil.copytree(REPOSITORY / "jobs", tmp_path / "jobs")
    shutil.copy(REPOSITORY / "tests/fixtures/model-1/svm.scb", tmp_path / "model.scb")
    names = {}
    for language, text in blocks(page, "sh", "python"):
        if language == "python":
            exec(text, names)
        else:
            for arguments in commands(text):
                assert execute(*parse(arguments), client).text
