"""Arrow splits and formats a CSV as Python does."""

import io
import random
from pathlib import Path

import numpy as np
import pytest

from skl2onnx_ext.cli.predicting.pipeline import map_in_order
from skl2onnx_ext.cli.tables.cells import CsvCells
from skl2onnx_ext.cli.tables.csv_output import lines_of
from skl2onnx_ext.cli.tables.csv_text import has_plain_quotes, is_blank, parse_rows, split_regular
from skl2onnx_ext.utils.arrow import from_texts


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_floats_are_spelled_as_by_python(dtype):
    rng = np.random.default_rng(0)
    sizes = rng.normal(size=20_000) * 10.0 ** rng.integers(-9, 19, 20_000)
    with np.errstate(over="ignore"):
        values = np.concatenate([sizes, sizes.round(), sizes.round(2), [0, -0.0, np.inf, np.nan]]).astype(dtype)
    want = ['""' if each != each else repr(float(each)) if dtype is np.float64 else str(each) for each in values]
    assert lines_of({"x": values}, pytest.fail).decode().splitlines() == want


def test_copied_cells_keep_their_numbers_and_run_no_formula():
    cells = {"12": "12", "": "", "007": '"007"', "-1,5": '"-1,5"', 'a"b': '"a""b"', "\u2003=1": '"\'\u2003=1"'}
    notes = []
    lines = lines_of({"x": CsvCells(from_texts(cells)), "y": np.ones(len(cells), bool)}, notes.append)
    assert lines.decode() == "".join(f"{each},True\n" for each in cells.values())
    assert len(notes) == 1


@pytest.mark.parametrize("delimiter", ",\t|")
def test_arrow_splits_only_what_python_splits_alike(delimiter):
    rng, n_split = random.Random(0), 0
    cells, ends = (
        ["a", "ä", "1", "", " ", '"x"', '""', f'"a{delimiter}""b"', ' "a"', 'a"', '"\n"'],
        ["\n", "\r\n", "\r"],
    )
    for _ in range(1500):
        rows = [rng.choices(cells, [9] * 3 + [2] * 5 + [1] * 3, k=rng.choice([0, 1, *[2] * 12])) for _ in range(3)]
        text = "".join(delimiter.join(row) + rng.choice(ends) for row in rows)[: rng.choice([None, -1])]
        if text and has_plain_quotes(text, delimiter) and (columns := split_regular(text, delimiter, 2, [0, 1])):
            lines = list(io.StringIO(text, newline=""))
            want = [row for _, row in parse_rows(Path(), lines, delimiter, strict=True)]
            assert [list(row) for row in zip(*(each.to_pylist() for each in columns), strict=True)] == want
            assert len(want) == len(lines)
            assert not any(map(is_blank, want))
            n_split += 1
    assert n_split > 300


@pytest.mark.parametrize("threads", [1, 3])
def test_results_and_errors_keep_their_order(threads):
    def items():
        yield from (4, 2, 1, 0)
        raise OSError

    results = map_in_order(lambda each: 4 // each, items(), threads)
    assert [next(results) for _ in range(3)] == [1, 2, 4]
    with pytest.raises(ZeroDivisionError):
        next(results)
    with pytest.raises(OSError):
        list(map_in_order(str, items(), threads))
