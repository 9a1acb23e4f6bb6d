"""The interface through which scenarios run commands and save results. It uses only the package's public names."""

import io
import json
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

# A command line without the leading `scb`, or a function.
type Step = str | Callable[[Session], None]

DEPENDENCY_PATTERN = re.compile(r"\.\./(\w+)/")


def serialise_value(value: Any) -> Any:
    """Serve as `default` of `json.dumps`. Tables and arrays keep their dtypes, order and exact values."""
    if isinstance(value, pd.DataFrame):
        columns = {str(name): {"dtype": str(cells.dtype), "values": cells.tolist()} for name, cells in value.items()}
        return {"index": value.index.tolist(), "column_order": list(columns), "columns": columns}
    if isinstance(value, np.ndarray | np.generic | pd.Series | pd.api.extensions.ExtensionArray):
        return {"dtype": str(value.dtype), "values": value.tolist()}
    if value is pd.NA or isinstance(value, bytes | Path):
        return repr(value)
    raise TypeError(f"Cannot serialise a value of type {type(value).__name__}.")


@dataclass
class Session:
    """Runs each scenario once, in the subdirectory of `output_directory` that has its name."""

    scenarios: Mapping[str, Sequence[Step]]
    input_directory: Path
    output_directory: Path
    # The `scb` entry point, from arguments to exit status.
    entry_point: Callable[[list[str]], int]
    # A Dask client of the cluster that all scenarios share.
    client: Any
    started_scenarios: set[str] = field(default_factory=set)

    def run_scenario(self, name: str) -> Path:
        """Run the scenario unless it has run already, and return its directory, which others may only read."""
        directory = self.output_directory / name
        if name not in self.started_scenarios:
            self.started_scenarios.add(name)
            (directory / "results").mkdir(parents=True)
            start_time = time.monotonic()
            with chdir(directory):
                for step in self.scenarios[name]:
                    self.run_command(step) if isinstance(step, str) else step(self)
            print(f"  {name}: {time.monotonic() - start_time:.1f} s", flush=True)
        return directory

    def run_command(self, command: str, *, expect_failure: bool = False, in_subprocess: bool = False) -> None:
        """Run `scb command`, and save its exit status and output.

        In `command`, `{inputs}` is the input directory, `{workers}` selects the shared cluster, and a path that starts
        with `../NAME/` runs the scenario NAME first. An unexpected failure raises RuntimeError, as two trees that both
        fail would otherwise compare as equal.
        """
        for name in DEPENDENCY_PATTERN.findall(command):
            self.run_scenario(name)
        workers = f"--scheduler {self.client.scheduler.address}"
        arguments = shlex.split(command.format(inputs=shlex.quote(str(self.input_directory)), workers=workers))
        if in_subprocess:
            process_arguments = [sys.executable, "-m", "scb_dask", *arguments]
            process = subprocess.run(process_arguments, capture_output=True, text=True, check=False)
            exit_status, stdout, stderr = process.returncode, process.stdout, process.stderr
        else:
            exit_status, stdout, stderr = self._call_entry_point(arguments)
        if exit_status and not expect_failure:
            raise RuntimeError(f"`scb {command}` exited with status {exit_status}: {stderr}")
        result = {"command": command, "exit_status": exit_status, "stdout": stdout, "stderr": stderr}
        self.save_result(command.split()[0].lstrip("-"), result)

    def save_result(self, name: str, value: Any) -> None:
        """Write `value` as the current scenario's next numbered JSON file."""
        index = len(list(Path("results").iterdir()))
        Path(f"results/{index:02}-{name}.json").write_text(json.dumps(value, default=serialise_value, indent=1))

    def save_outcome(self, name: str, outcome: Any) -> None:
        self.save_result(name, {"summary": outcome.summary, "text": outcome.text, "table": outcome.table})

    def _call_entry_point(self, arguments: list[str]) -> tuple[Any, str, str]:
        """Return the exit status, standard output and standard error."""
        with redirect_stdout(io.StringIO()) as stdout, redirect_stderr(io.StringIO()) as stderr:
            try:
                exit_status = self.entry_point(arguments)
            except SystemExit as system_exit:
                exit_status = system_exit.code
        return exit_status, stdout.getvalue(), stderr.getvalue()
