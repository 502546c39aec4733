"""The results of a scoring function, from the outputs of its file."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..onnx_utils.rejections import have_no_answer
from ..utils.arrays import OBJECT, Array


def rejected_rows(results: Sequence[Array]) -> Array:
    """`[rows]`: those in which every result holds `no_answer`, which is False for a boolean."""
    is_rejected = have_no_answer(results)
    for booleans in (each for each in results if each.dtype.kind == "b"):
        is_rejected = is_rejected & ~booleans.any(axis=1)
    return is_rejected


def with_none_for_booleans(results: Sequence[Array]) -> Sequence[Array]:
    """In the rows without an answer, where False would pass for one."""
    if not any(each.dtype.kind == "b" for each in results) or not (is_rejected := rejected_rows(results)).any():
        return results
    none = np.array(None, OBJECT)
    return [np.where(is_rejected[:, None], none, each) if each.dtype.kind == "b" else each for each in results]
