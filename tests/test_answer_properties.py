"""No interleaving of page answers, undo, spreadsheet edits, stale saves and kills loses an answer or a user's cell."""

import json
import os
import random
import re
import subprocess
import threading
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest
from answer_helpers import (
    ANSWERS,
    LOG,
    PageClient,
    draw_sample,
    project,  # noqa: F401
    read_column,
    read_rows,
    write_rows,
)
from helpers import LABELS, command, started

from scb_dask.listening.annotation_log import AnnotationLog

pytestmark = [pytest.mark.usefixtures("project"), pytest.mark.slow]
CHOICES = [*LABELS, "can't tell", "weary"]
USER_CELLS = ["-0,5", "+49 170", "@Anna", 'a "b"', "two\nlines", " ", "=1+1"]
STEP_COUNT = 60


class Killed(BaseException):
    """Stands for SIGKILL: no handler of the product catches it."""


class Simulation:
    """A page and a spreadsheet on one table, and what their user expects. Rows are identified by file name."""

    def __init__(self, seed, monkeypatch):
        self.random, self.monkeypatch = random.Random(seed), monkeypatch
        draw_sample(5, seed=seed)
        # The user's two columns have the same header as the answers, and none.
        write_rows([*row, "" if index else "label", ""] for index, row in enumerate(read_rows()))
        self.client, self.undo_stack = PageClient(), []
        self.expected_answers = dict.fromkeys(self.client.get_names(), "")
        self.expected_cells = {}
        self.open_spreadsheet()

    def open_spreadsheet(self):
        self.header, *rows = read_rows()
        self.rows = {row[0]: row for row in rows}
        self.opened_answers = {name: row[3] for name, row in self.rows.items()}
        self.displayed_answers = {name: {answer} for name, answer in self.opened_answers.items()}
        self.unsaved_answers, self.page_changes = {}, set()

    def type_answer(self):
        name = self.random.choice(sorted(self.rows.keys() - self.unsaved_answers.keys()) or [None])
        if name:
            # Typing the opened answer again gives the bytes of a stale save.
            excluded = self.opened_answers[name], self.rows[name][3]
            answer = self.random.choice([choice for choice in [*CHOICES, "", ""] if choice not in excluded])
            self.rows[name][3] = self.unsaved_answers[name] = answer

    def type_user_cell(self):
        self.random.choice(list(self.rows.values()))[self.random.choice([-1, -2])] = self.random.choice(USER_CELLS)

    def save_spreadsheet(self):
        write_rows([self.header, *self.random.sample(list(self.rows.values()), len(self.rows))])
        self.expected_cells = {name: row[-2:] for name, row in self.rows.items()}
        if self.random.random() < 0.4:
            self.run_until_killed(self.client.get_sheet)
        for name, answer in self.unsaved_answers.items():
            if answer or name not in self.page_changes:
                self.expected_answers[name] = answer
            elif self.expected_answers[name] in self.displayed_answers[name] and not self.get_answers()[name]:
                # An emptied cell may withdraw the page's answer only if the spreadsheet has displayed that answer.
                self.expected_answers[name] = ""
            self.displayed_answers[name].add(answer)
        self.unsaved_answers = {}

    def answer_on_page(self):
        name = self.random.choice(list(self.expected_answers))
        self.undo_stack.append((name, self.expected_answers[name]))
        self.post_answer(name, self.random.choice(CHOICES))

    def undo_on_page(self):
        if self.undo_stack:
            self.post_answer(*self.undo_stack.pop())

    def post_answer(self, name, answer):
        index = list(self.expected_answers).index(name)
        self.page_changes.add(name)
        if self.random.random() < 0.3:
            is_acknowledged = self.run_until_killed(lambda: self.client.post_answer(index, answer))
            if not is_acknowledged and self.get_answers()[name] != answer:
                return
        else:
            self.client.post_answer(index, answer)
        self.expected_answers[name] = answer

    def draw_more(self):
        draw_sample(1)
        self.expected_answers[read_column("file")[-1]] = ""

    def restart_server(self):
        self.client = PageClient()

    def run_until_killed(self, action):
        """Kill within the log's append, before the table's write, or before its rename. Return whether it finished."""
        append_records = AnnotationLog.append_records

        def kill(*arguments):
            raise Killed

        def append_partly(log, records):
            size = LOG.stat().st_size
            append_records(log, records)
            os.truncate(LOG, self.random.randint(size, LOG.stat().st_size))
            raise Killed

        kill_points = [(AnnotationLog, "append_records", append_partly), (os, "fsync", kill), (Path, "replace", kill)]
        with suppress(Killed), self.monkeypatch.context() as patch:
            patch.setattr(*self.random.choice(kill_points))
            action()
            return True
        self.restart_server()
        return False

    def get_answers(self):
        return {segment["name"]: segment["answer"] for segment in self.client.get_sheet()["segments"]}

    def assert_nothing_lost(self):
        assert list(self.get_answers().items()) == list(self.expected_answers.items())
        header, *rows = read_rows()
        assert header == self.header and {row[0]: row[3] for row in rows} == self.expected_answers
        assert all(row[-2:] == self.expected_cells.get(row[0], ["", ""]) for row in rows)


@pytest.mark.parametrize("seed", range(8))
def test_random_interleaving_loses_no_answer_or_cell(seed, monkeypatch):
    simulation = Simulation(seed, monkeypatch)
    weights = {
        simulation.answer_on_page: 6,
        simulation.undo_on_page: 2,
        simulation.type_answer: 4,
        simulation.type_user_cell: 2,
        simulation.save_spreadsheet: 5,
        simulation.open_spreadsheet: 2,
        simulation.restart_server: 1,
        simulation.draw_more: 1,
    }
    for step in simulation.random.choices(list(weights), list(weights.values()), k=STEP_COUNT):
        log_content = LOG.read_bytes()
        step()
        simulation.assert_nothing_lost()
        assert LOG.read_bytes().startswith(log_content)


def test_sigkill_and_stale_saves_lose_no_acknowledged_answer():
    generator, fetch = random.Random(0), build_opener(ProxyHandler({})).open
    draw_sample(6)
    # An answer that was sent and not acknowledged may or may not be saved.
    allowed_answers = [{""} for _ in range(6)]
    for _ in range(3):
        stale_content = ANSWERS.read_bytes()
        with started(command("review", ANSWERS, "--no-browser"), stdout=subprocess.PIPE) as process:
            url = next(match[0] for line in process.stdout if (match := re.search(r"http://\S+", line)))
            segments = json.load(fetch(f"{url}data/sheet"))["segments"]
            killer = threading.Timer(generator.uniform(0, 0.3), process.kill)
            with suppress(OSError, HTTPException):
                for request_index in range(10_000):
                    if request_index == 3:
                        killer.start()
                    index, answer = generator.randrange(6), generator.choice(CHOICES)
                    allowed_answers[index].add(answer)
                    values = {"key": segments[index]["key"], "before": segments[index]["answer"], "after": answer}
                    segments = json.load(fetch(f"{url}data/answer", urlencode(values).encode()))["sheet"]["segments"]
                    allowed_answers[index] = {answer}
            killer.join()
        ANSWERS.write_bytes(stale_content)
    assert all(answer in allowed for answer, allowed in zip(PageClient().get_answers(), allowed_answers, strict=True))
