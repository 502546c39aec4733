"""`convert` for an ONNX file: rewrites it for the accelerator, and compares the result with the original."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from ..accelerating import accelerate
from ..errors import InputError
from ..onnx_utils.accelerator import has_accelerated_nodes
from ..onnx_utils.files import read_bytes, read_onnx
from ..serving import Predictor
from ..utils.arrays import Array
from .predicting.model_columns import open_reader
from .tables.sources import Source

_MAX_ROWS, _TOLERANCE = 10_000, 1e-5


@dataclass(frozen=True)
class Comparison:
    rows_given: int
    rows_differing: list[int]

    @property
    def ok(self) -> bool:
        return not self.rows_differing

    def __str__(self) -> str:
        if not self.rows_given:
            return "The new file loads. To compare its answers with those of the old one, give --sample."
        verdict = (
            "OK: the new file matches the old one." if self.ok else "FAILED: the new file differs from the old one."
        )
        return f"{verdict}\nRows that differ: {len(self.rows_differing)} of {self.rows_given} given."


def accelerate_file(
    file: Path, sample: Source | None, decimal: str | None, tolerance: float | None
) -> tuple[onnx.ModelProto, Comparison]:
    """The new file runs with its standard bodies, and with the library if that is installed."""
    original = read_onnx(file)
    old = Predictor(read_bytes(original), skips_bad_rows=True, accelerate=False)
    if not has_accelerated_nodes(rewritten := accelerate(original)):
        raise InputError(f"{file} has no trees or other nodes that the accelerator can run. Use it as it is.")
    new = [Predictor(read_bytes(rewritten), skips_bad_rows=True, accelerate=each) for each in (False, True)]
    if sample is None:
        return rewritten, Comparison(0, [])
    rows, n_rows = _first_rows(sample, file, old, decimal)
    offset = old.metadata.get("offset", {}).get("default")
    offset = offset and np.tile(offset, (n_rows, 1))
    want, *others = (each.run(rows, offset=offset, outputs=old.main_outputs) for each in (old, *new))
    differs = np.zeros(n_rows, bool)
    for got in others:
        differs |= _differs(want, got, len(differs), _TOLERANCE if tolerance is None else tolerance)
    return rewritten, Comparison(len(differs), np.flatnonzero(differs).tolist())


def _first_rows(source: Source, file: Path, predictor: Predictor, decimal: str | None) -> tuple[Any, int]:
    """With their number."""
    if source.format == "npy":
        try:
            rows = np.atleast_1d(np.load(source.path, mmap_mode="r"))[:_MAX_ROWS]
        except (OSError, ValueError, EOFError) as error:
            raise InputError(f"Cannot read {source}: {getattr(error, 'strerror', None) or error}.") from error
        return rows, len(rows)
    reader, specs = open_reader(source, file, predictor, [], decimal)
    if (batch := next(filter(len, (read() for read in reader.batches(_MAX_ROWS))), None)) is None:
        raise InputError(f"{source} has no rows.")
    batch.require_no_faults()
    return reader.data(batch, specs), len(batch)


def _differs(want: dict[str, Any], got: dict[str, Any], n_rows: int, tolerance: float) -> Array:
    """A label may flip where the two largest scores tie."""
    scores, labels, is_tie = np.zeros(n_rows, bool), np.zeros(n_rows, bool), np.zeros(n_rows, bool)
    for name in want:
        old, new = (_by_row(each[name], n_rows) for each in (want, got))
        if old.dtype.kind != "f":
            labels |= (old != new).any(axis=1)
            continue
        limit = tolerance * np.abs(old[np.isfinite(old)]).max(initial=0)
        scores |= ~np.isclose(new, old, rtol=0, atol=limit, equal_nan=True).all(axis=1)
        is_tie |= (np.diff(np.sort(old)[:, -2:]) <= 2 * limit).any(axis=1)
    return scores | (labels & ~is_tie)


def _by_row(output: Any, n_rows: int) -> Array:
    """The scores of several targets come as a list or a stack of matrices."""
    is_by_target = isinstance(output, list) or output.ndim == 3
    return np.asarray(np.hstack(list(output)) if is_by_target else output).reshape(n_rows, -1)
