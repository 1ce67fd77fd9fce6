"""However a file is cut into pieces, it reads as Python's `json` reads it."""

import gzip
import json
import math

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import refused_quickly

from roadtest import InputError
from roadtest.benchmarks.detection.submission import read_submission
from roadtest.formats import json_pieces
from roadtest.formats.nuscenes.results import read_results, write_results

SEAM = '}], "s1": [{'
text = st.sampled_from(["car", "NaN", "a, NaN]", SEAM, "é\U0001f697", "\\", "null", ""])
number = st.floats() | st.integers(-5, 5)
decoy = st.just({"a1": [{"x": 1}], "b2": [{"y": math.nan}], "c3": []})
box = st.fixed_dictionaries(
    {
        "sample_token": st.sampled_from(["s0", "s1"]) | text,
        "translation": st.tuples(number, number, number),
        "size": st.just([1, 2, 3]),
        "rotation": st.just([1, 0, 0, 0]),
        "velocity": st.tuples(number, number),
        "detection_name": text,
        "detection_score": number,
        "attribute_name": text,
    },
    optional={"more": decoy | text},
)
samples = st.lists(
    st.tuples(st.sampled_from(["s0", "s1", "s2", "s3", "NaN"]), st.lists(box, max_size=3)),
    max_size=6,
)


def assert_reads_as_json(path):
    expected, found = json.loads(path.read_bytes()), read_submission(path, 1)
    listed = [(key, box) for key, boxes in expected["results"].items() for box in boxes]
    boxes = found.boxes
    assert boxes.samples == tuple(expected["results"])
    assert json.dumps(found.meta) == json.dumps(expected["meta"])
    assert [boxes.samples[sample] for sample in boxes.sample] == [key for key, _ in listed]
    assert [boxes.classes[code] for code in boxes.label] == [b["detection_name"] for _, b in listed]
    assert found.foreign_tokens == {
        row: box["sample_token"]
        for row, (key, box) in enumerate(listed)
        if box["sample_token"] != key
    }
    np.testing.assert_array_equal(
        np.column_stack([boxes.center_m, boxes.velocity_mps, boxes.score]).ravel(),
        [x for _, b in listed for x in (*b["translation"], *b["velocity"], b["detection_score"])],
    )
    assert (boxes.size_lwh_m == [2, 1, 3]).all()
    return boxes


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=200)
@given(
    st.lists(samples, min_size=1, max_size=2),
    decoy | text,
    st.integers(0, 2),
    st.sampled_from([None, 1]),
)
def test_pieces_read_as_json(small_pieces, tmp_path, results, meta, meta_place, indent):
    def member(key, value):
        return f"{json.dumps(key)}: {json.dumps(value, indent=indent, ensure_ascii=False)}"

    members = ['"results": {' + ", ".join(member(*pair) for pair in each) + "}" for each in results]
    members.insert(meta_place, member("meta", meta))
    path = tmp_path / "r.json"
    path.write_text("{" + ", ".join(members) + "}", encoding="utf-8")
    boxes = assert_reads_as_json(path)
    write_results(path, boxes, {"a": math.nan})
    np.testing.assert_array_equal(assert_reads_as_json(path).center_m, boxes.center_m)


@pytest.mark.parametrize("packed", [False, True])
def test_worker_processes_read_the_same(town, tmp_path, monkeypatch, packed):
    expected, path = read_results(town[1], 1).boxes, tmp_path / "r"
    path.write_bytes(gzip.compress(town[1].read_bytes()) if packed else town[1].read_bytes())
    monkeypatch.setattr(json_pieces, "PARALLEL_BYTES", 0)
    monkeypatch.setattr(json_pieces, "PIECE_BYTES", 1000)
    found = read_results(path, 2).boxes
    assert found.samples == expected.samples
    np.testing.assert_array_equal(found.center_m, expected.center_m)


def test_a_file_cut_anywhere_says_where_it_ends(small_pieces, document, tmp_path):
    results = {key: boxes[:1] for key, boxes in list(document["results"].items())[:2]}
    whole, path = (
        json.dumps({"meta": {"é": [math.nan, -math.inf, None]}, "results": results}),
        tmp_path / "r",
    )
    for length in range(len(whole)):
        path.write_text(whole[:length])
        with pytest.raises(InputError, match=f"ends early, after {length:,} bytes"):
            read_results(path)


def test_a_syntax_error_gives_its_byte(small_pieces, town, tmp_path):
    whole, path = town[1].read_text(), tmp_path / "r"
    place = whole.index('"size"', 200_000)
    path.write_text(f"{whole[:place]};{whole[place:]}")
    with pytest.raises(InputError, match=f"not valid JSON at byte {place:,}"):
        read_results(path)


@pytest.mark.parametrize("depth", [150, 1_000_000])
def test_nesting_is_limited(tmp_path, depth):
    (tmp_path / "r").write_text(f'{{"results": {{}}, "meta": {"[" * depth}{"]" * depth}}}')
    with refused_quickly("nested over 100 levels"):
        read_results(tmp_path / "r")


def test_utf16_is_named(town, tmp_path):
    (tmp_path / "r").write_text(town[1].read_text(), encoding="utf-16")
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read_results(tmp_path / "r")
