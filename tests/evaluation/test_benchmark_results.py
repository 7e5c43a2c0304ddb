import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pond_keras.evaluation import read_results, summarize, table
from pond_keras.evaluation.benchmarking.results import appending

pytestmark = pytest.mark.one_backend


def row(seed, target, score, **changes):
    return {
        "format": 1,
        "run": f"{seed} {target}",
        "method": "POND",
        "data": "café",
        "sources": [0, 1],
        "target": target,
        "labels": 10,
        "labels_used": 10,
        "proportion_noise": None,
        "seed": seed,
        "backend": "jax",
        "data_digest": f"data {target}",
        "settings_digest": "abc",
        "macro_f1": score,
    } | changes


ROWS = [row(0, 2, 0.5), row(0, 3, 0.7), row(1, 2, 0.7), row(1, 3, 0.9)]


def write(path, rows):
    with appending(path) as (stored, append):
        for each in rows[len(stored) :]:
            append(each)
    return path.read_bytes()


@given(st.data())
def test_a_file_cut_anywhere_is_completed_to_the_same_bytes(tmp_path_factory, data):
    path = tmp_path_factory.mktemp("results") / "r.jsonl"
    whole = write(path, ROWS)
    ends = [at + step for at, byte in enumerate(whole) if byte == 10 for step in (-1, 0, 1, 2)]
    cut = data.draw(st.integers(0, len(whole)) | st.sampled_from(ends))
    path.write_bytes(whole[:cut])
    assert read_results(path) == ROWS[: whole[:cut].count(b"}")]
    assert write(path, ROWS) == whole


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"my notes", "line 1"),
        (b"\x89PNG\xff", "line 1"),
        (b'{"other": 1}', "line 1"),
        (b'{"format":1,"run":"a"}\n{"format":1,\n{"format":1,"run":"b"}\n', "line 2"),
        (b'{"format":3,"run":"a"}\n', "format 3"),
    ],
)
def test_a_foreign_or_damaged_file_is_refused_and_left_alone(tmp_path, content, message):
    (path := tmp_path / "r.jsonl").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        write(path, ROWS)
    assert path.read_bytes() == content


def test_joined_files_count_each_run_once(tmp_path):
    path = tmp_path / "r.jsonl"
    path.write_bytes(2 * write(path, ROWS))
    assert read_results(path) == ROWS


def test_the_deviation_is_over_the_seeds_means():
    assert table(ROWS).splitlines()[::2] == [
        "| data | method | labels | scenarios | seeds | macro_f1      |",
        "| café | POND   | 10     | 2         | 0, 1  | 0.700 ± 0.141 |",
    ]


def test_an_unfinished_seed_or_another_backend_is_not_pooled():
    rows = [*ROWS, row(2, 2, 0.1), row(3, 2, 0.2, backend="torch")]
    assert [(x["seeds"], x["scenarios"]) for x in summarize(rows)] == [
        ([0, 1], 2),
        ([2], 1),
        ([3], 1),
    ]
    assert "POND [torch, abc]" in table(rows)


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_file_of_each_format_opens_whole(tmp_path, version):
    stored = (Path(__file__).parents[1] / "fixtures" / f"results_{version}.jsonl").read_bytes()
    (path := tmp_path / "r.jsonl").write_bytes(stored)
    rows = read_results(path)
    assert rows == [json.loads(line) for line in stored.splitlines()]
    assert {each["format"] for each in rows} == {version}
    (line,) = summarize(rows)
    assert line["mean"] == pytest.approx(sum(each["macro_f1"] for each in rows) / 2)
    assert write(path, [*rows, row(0, 2, 0.5, format=2, code_digest="new")]).startswith(stored)
    assert len(summarize(read_results(path))) == 2


def test_rows_without_counts_are_not_pooled():
    with pytest.raises(ValueError, match="no counts to pool"):
        summarize(ROWS, pooled=True)
