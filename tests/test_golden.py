"""The comparer of jobs/golden, on small hand-written recordings."""

import base64
import hashlib
import importlib
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr

VALUE, WORDING = "value", "wording"


@pytest.fixture
def compare_outputs(tmp_path, monkeypatch):
    """A function that writes one output into each of two recordings, and returns the class of each difference."""
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "jobs/golden")
    compare_recordings = importlib.import_module("differences").compare_recordings

    def write_and_compare(name, expected, actual, write_output=Path.write_text):
        for recording, content in ("baseline", expected), ("candidate", actual):
            path = tmp_path / recording / "scenario" / name
            path.parent.mkdir(parents=True)
            if content is not None:
                write_output(path, content)
        differences, _ = compare_recordings(tmp_path / "baseline", tmp_path / "candidate", ["scenario"])
        return [WORDING if difference.is_wording else VALUE for difference in differences]

    return write_and_compare


def format_embedded_figure(text):
    encoded = base64.b64encode(f"<svg><text>{text}</text></svg>".encode()).decode()
    return f'<img src="data:image/svg+xml;base64,{encoded}">'


def format_stage_result(input_count, seconds, speed):
    return json.dumps({"stderr": f"Labeling: {input_count} inputs in 0:00:0{seconds} ({speed}× real time)"})


TEXT_CASES = {
    "json_key_order_and_nan": ("a.json", '{"a": NaN, "b": 1}', '{"b": 1, "a": NaN}', []),
    "json_last_bit": ("a.json", "[0.3]", "[0.30000000000000004]", [VALUE]),
    "json_type": ("a.json", "[1, 1]", "[1.0, true]", [VALUE, VALUE]),
    "json_renamed_key": ("a.json", '{"a": 1}', '{"b": 1}', [VALUE, VALUE]),
    "json_string": ("a.json", '{"label": "anger"}', '{"label": "sadness"}', [VALUE]),
    "reworded_message": ("a.json", '{"stderr": "Left out 3."}', '{"stderr": "Skipped 3 clips."}', [WORDING]),
    "number_in_message": ("a.json", '{"stderr": "Skipped 3."}', '{"stderr": "Skipped 4."}', [VALUE]),
    "sign_in_message": ("a.json", '{"stdout": "CCC 0.3"}', '{"stdout": "CCC −0.3"}', [VALUE]),
    "port": ("job.toml", 'scheduler = "tcp://127.0.0.1:1"', 'scheduler = "tcp://127.0.0.1:2"', []),
    "stage_timing": ("a.json", format_stage_result(8, 1, 137), format_stage_result(8, 2, 68), []),
    "stage_count": ("a.json", format_stage_result(8, 1, 137), format_stage_result(9, 1, 137), [VALUE]),
    "csv_column_order": ("a.csv", "a,b\n1,2\n", "b,a\n2,1\n", [VALUE, VALUE]),
    "csv_extra_row": ("a.csv", "a\n1\n", "a\n1\n2\n", [VALUE]),
    "html_text": ("a.html", "<p>Right: 61%</p>", "<p>Accuracy: 61%</p>", [WORDING]),
    "html_number": ("a.html", "<td>61.0</td>", "<td>61.1</td>", [VALUE]),
    "html_script": ("a.html", "<script>f(1)</script>", "<script>g(2)</script>", [WORDING]),
    "html_embedded_figure": ("a.html", format_embedded_figure(61), format_embedded_figure(62), [VALUE]),
    "svg_geometry": ("a.svg", '<path d="M 0 1"/>', '<path d="M 0 2"/>', [VALUE]),
    "removed_file": ("a.txt", "", None, [VALUE]),
    "added_file": ("a.txt", None, "", [VALUE]),
}


@pytest.mark.parametrize(("name", "baseline", "candidate", "expected"), TEXT_CASES.values(), ids=TEXT_CASES)
def test_text_difference_is_classified(compare_outputs, name, baseline, candidate, expected):
    assert compare_outputs(name, baseline, candidate) == expected


def test_parquet_dtype_change_is_value_difference(compare_outputs):
    def write_table(path, dtype):
        pd.DataFrame({"confidence": [0.5]}, dtype=dtype).to_parquet(path)

    assert set(compare_outputs("a.parquet", "float64", "float32", write_table)) == {VALUE}


@pytest.mark.parametrize(("weight", "expected"), [(1.0, []), (np.nextafter(1, 2), [VALUE])])
def test_model_arrays_are_compared_by_value_not_member_name(compare_outputs, weight, expected):
    def write_model(path, content):
        member_name, value = content
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("model.json", json.dumps({"weights": {"$array": member_name}}))
            with archive.open(member_name, "w") as member:
                np.save(member, [np.nan, value])

    assert compare_outputs("a.scb", ("0.npy", 1.0), ("1.npy", weight), write_model) == expected


def test_store_array_and_attribute_changes_are_value_differences(compare_outputs):
    def write_store(path, value):
        zarr.open_group(path).create_array("set/features", data=np.array([value]), attributes={"revision": value})

    assert compare_outputs("a.zarr", 1, 2, write_store) == [VALUE, VALUE]


@pytest.mark.parametrize(("hashed_text", "expected"), [("new", [WORDING]), ("stale", [VALUE, WORDING])])
def test_checksum_of_reworded_file_is_masked_only_if_valid(compare_outputs, hashed_text, expected):
    def write_marker(path, texts):
        path.with_name("methods.txt").write_text(texts[0])
        path.write_text(json.dumps({"methods.txt": hashlib.sha256(texts[1].encode()).hexdigest()}))

    assert compare_outputs("marker.json", ("old", "old"), ("new", hashed_text), write_marker) == expected
