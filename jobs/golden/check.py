"""Compare every command's outputs between a baseline git revision and the working tree.

    python jobs/golden/check.py main                     # All scenarios.
    python jobs/golden/check.py main 'label_*' adapt     # Some scenarios, by name or glob.
    python jobs/golden/check.py main --show-wording      # Also print the reworded lines.
    python jobs/golden/check.py main --list

The exit status is 1 if a value differs, including a number in a message or page. A difference in wording alone fails
only with --strict-wording. Floating-point results depend on the processor, so both trees are recorded on this machine.
The baseline's recording is cached by commit, scenario code and installed packages.
"""

import argparse
import fnmatch
import hashlib
import importlib.metadata
import io
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import platformdirs
from differences import compare_recordings, format_report
from filelock import FileLock
from inputs import write_inputs
from scenarios import SCENARIOS

TOOL_DIRECTORY = Path(__file__).resolve().parent
REPOSITORY = TOOL_DIRECTORY.parents[1]
RECORDER_SOURCES = ("inputs.py", "record.py", "scenarios.py", "session.py")


def run_git(*arguments: str) -> bytes:
    return subprocess.run(["git", "-C", REPOSITORY, *arguments], stdout=subprocess.PIPE, check=True).stdout


def export_revision(revision: str, cache_directory: Path) -> Path:
    """Return a directory, named by commit, with the package source of `revision`."""
    commit = run_git("rev-parse", "--verify", f"{revision}^{{commit}}").decode().strip()
    tree = cache_directory / "trees" / commit
    if not tree.exists():
        with tarfile.open(fileobj=io.BytesIO(run_git("archive", commit, "scb_dask", "pyproject.toml"))) as archive:
            archive.extractall(tree.with_suffix(".partial"))
        tree.with_suffix(".partial").rename(tree)
    return tree


def compute_recorder_hash() -> str:
    """Return a hash of what determines a recording apart from the source tree."""
    packages = sorted(f"{package.name}=={package.version}" for package in importlib.metadata.distributions())
    sources = [(TOOL_DIRECTORY / name).read_text() for name in RECORDER_SOURCES]
    return hashlib.sha256(repr([sys.version, packages, sources]).encode()).hexdigest()[:12]


def build_environment(tree: Path, root: Path) -> dict[str, str]:
    """Return variables that import `tree`, and that fix the terminal width and the order of BLAS reductions."""
    return os.environ | {
        "PYTHONPATH": str(tree),
        "XDG_STATE_HOME": str(root / "state"),
        "COLUMNS": "120",
        "NO_COLOR": "1",
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
        "MKL_NUM_THREADS": "1",
    }


def record_tree(tree: Path, names: list[str], root: Path, output_directory: Path) -> None:
    """Run the scenarios `names` on `tree`, and move their outputs to `output_directory`.

    Every tree runs in one working directory on the same input files. So paths, modification times and the identifiers
    hashed from them are equal, and need no mask.
    """
    working_directory = root / "scratch"
    for directory in working_directory, output_directory:
        shutil.rmtree(directory, ignore_errors=True)
    working_directory.mkdir()
    print(f"Recording {tree}", flush=True)
    command = [sys.executable, TOOL_DIRECTORY / "record.py", tree, root / "inputs", *names]
    if subprocess.run(command, cwd=working_directory, env=build_environment(tree, root), check=False).returncode:
        raise SystemExit(f"Recording {tree} failed. Its partial outputs are in {working_directory}.")
    working_directory.rename(output_directory)


def select_scenarios(patterns: list[str]) -> list[str]:
    for pattern in patterns:
        if not fnmatch.filter(SCENARIOS, pattern):
            raise SystemExit(f"No scenario matches '{pattern}'. --list prints their names.")
    return [name for name in SCENARIOS if any(fnmatch.fnmatch(name, pattern) for pattern in patterns or ["*"])]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("baseline", nargs="?", default="HEAD", help="git revision (default: HEAD)")
    parser.add_argument("scenarios", nargs="*", help="names or globs (default: all)")
    parser.add_argument("--tree", type=Path, default=REPOSITORY, help="source tree to test (default: the working tree)")
    parser.add_argument("--cache", type=Path, default=platformdirs.user_cache_path("scb-dask-golden"))
    parser.add_argument("--list", action="store_true", help="print the scenario names")
    parser.add_argument("--show-wording", action="store_true", help="print each wording difference")
    parser.add_argument("--strict-wording", action="store_true", help="print wording differences, and fail on them")
    parser.add_argument("--no-record", action="store_true", help="compare the tree's previous recording again")
    return parser.parse_intermixed_args()


def main() -> int:
    arguments = parse_arguments()
    names, tree = select_scenarios(arguments.scenarios), arguments.tree.resolve()
    if arguments.list:
        print("\n".join(names))
        return 0
    cache_directory = arguments.cache.resolve()
    root = cache_directory / compute_recorder_hash()
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(cache_directory / "lock"):
        baseline_tree = export_revision(arguments.baseline, cache_directory)
        if not (root / "inputs").exists():
            print("Generating inputs", flush=True)
            write_inputs(root / "inputs", build_environment(baseline_tree, root))
        baseline = root / f"baseline-{baseline_tree.name[:12]}"
        candidate = root / f"tree-{tree.name}-{hashlib.sha256(bytes(tree)).hexdigest()[:6]}"
        cached_names = {name for name in SCENARIOS if (baseline / name).exists()}
        if not cached_names.issuperset(names):
            record_tree(baseline_tree, select_scenarios([*cached_names, *names]), root, baseline)
        if not arguments.no_record:
            record_tree(tree, names, root, candidate)
        differences, file_count = compare_recordings(baseline, candidate, names)
    print(format_report(differences, arguments.show_wording or arguments.strict_wording))
    print(f"Compared {file_count} outputs of {len(names)} scenarios.\nBaseline: {baseline}\nTree:     {candidate}")
    return int(any(arguments.strict_wording or not difference.is_wording for difference in differences))


if __name__ == "__main__":
    sys.exit(main())
