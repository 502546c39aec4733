"""Values worth trying in a column: like the sample's, beside the code's constants, unseen and dirty."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import count, islice
from typing import Any

import numpy as np
import pandas as pd

from ..utils.arrays import BOOL, F64, OBJECT, Array, astype_quiet, next_after
from ..utils.dates import MILLISECONDS_PER_DAY
from .data import can_be_missing, dense_dtype

MAX_EXAMPLES_PER_KIND = 24
_FACTORS = (0.5, 0.77, 0.93, 1.1, 1.3, 2)
_UNSEEN_TEXTS = ("an unseen text", "Größe 日本", "x", " ", "A-1, b/2.5_c")
#: What texts contain besides the vocabulary: stop words, unknown words, and letters outside ASCII.
_OTHER_WORDS = ("the", "and", "a", "unknownword", "año", "Größe", "x_1", "7", "日本")
_SEPARATORS = (" ", " ", " ", ", ", ".  ", "-", "\n")


@dataclass(frozen=True, eq=False)
class Examples:
    """For one input of traced code."""

    #: Like the sample's, or named by the code.
    ordinary: Array
    #: Missing, zero, negative, extreme and unseen.
    dirty: Array
    #: The values that the code compares the input itself with.
    categories: Sequence[Any]
    #: The input is text that the code parses as a date.
    is_date: bool
    #: The input holds numbers, and the code compares it with digits in text, which it can never equal.
    is_compared_with_text: bool = False


def unseen_categories(known: Collection[Any], is_text: bool) -> list[Any]:
    """Two values that are not among `known`. The texts are unlike each other."""
    taken, longest = set(known), max(map(str, known), key=len, default="") if is_text else ""
    candidates = ("an unseen category", f"{longest}?", f"?{longest}?") if is_text else count()
    return list(islice((each for each in candidates if each not in taken), 2))


def representable(values: Array, dtype: Any) -> Array:
    """The nearest values that `dtype` holds, as floats."""
    dtype = dense_dtype(dtype)
    if dtype.kind == "b":
        return np.where(values == values, values > 0.9, np.nan)
    if dtype.kind in "iu":
        limits = np.iinfo(f"{dtype.kind}{dtype.itemsize}")
        return np.clip(np.rint(values), max(limits.min, -(2**53)), min(limits.max, 2**53))
    largest = float(np.finfo(dtype if isinstance(dtype, np.dtype) and dtype.kind == "f" else F64).max)
    return np.clip(values, -largest, largest)


def random_texts(vocabulary: Sequence[str], count: int, rng: np.random.Generator) -> Array:
    """Terms and other words in random order and case. The first text is empty."""

    def text(length: int) -> str:
        sources = [vocabulary if rng.random() < 0.75 else _OTHER_WORDS for _ in range(length)]
        words = [source[int(rng.integers(len(source)))] for source in sources]
        words = [word.upper() if word.isascii() and rng.random() < 0.1 else word for word in words]
        return "".join(word + _SEPARATORS[rng.integers(len(_SEPARATORS))] for word in words).rstrip(" ")

    return np.array([text(i and int(rng.integers(1, 20))) for i in range(count)], OBJECT)


def _some(values: Sequence[Any] | Array, rng: np.random.Generator, count: int = MAX_EXAMPLES_PER_KIND) -> list[Any]:
    return [values[i] for i in np.sort(rng.permutation(len(values))[:count])]


def text_examples(
    sample: Array, constants: list[Any], dates: list[str] | None, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Text that is parsed as a date gets no variations, because pandas would guess at them."""
    seen = _some([each for each in dict.fromkeys(sample.tolist()) if each], rng)
    if dates is not None:
        return np.array([*seen, *dates] or [""], OBJECT), np.array(["", "no date"], OBJECT)
    named = _some([each for each in constants if isinstance(each, str) and each], rng, 4 * MAX_EXAMPLES_PER_KIND)
    varied = [change(each) for each in _some([*seen, *named], rng) for change in (str.upper, str.title, " {} ".format)]
    for each in _some(seen, rng, 3):  # a word that the code names, in the place of each word of the sample
        words = re.split(r"(\w+)", each)[:16]
        varied += [
            "".join([*words[:i], new, *words[i + 1 :]]) for i in range(1, len(words), 2) for new in _some(named, rng, 3)
        ]
    return np.array([*seen, *named] or ["a"], OBJECT), np.array(["", "", *_UNSEEN_TEXTS, *_some(varied, rng)], OBJECT)


def number_examples(sample: Array, held: Any, constants: list[Any], rng: np.random.Generator) -> tuple[Array, Array]:
    """In the dtype of `sample`, for a column that has the dtype `held` in Python."""
    dtype, is_categorical = sample.dtype, isinstance(held, pd.CategoricalDtype)
    known = held.categories if is_categorical and held.categories is not None else None
    kind = (held if known is None else known.dtype).kind
    seen = np.array(_some(np.unique(sample[sample == sample]), rng) or [1], dtype)
    missing = [np.nan] * 3 if dtype.kind == "f" and (can_be_missing(held) or isinstance(held, np.dtype)) else []
    if kind == "b" or dtype == BOOL:
        return np.array([0, 1], dtype), np.array([0, 1, *missing], dtype)
    named = np.array(_some([each for each in constants if not isinstance(each, str) and abs(each) < 1e15], rng), F64)
    if is_categorical:
        listed = np.array([] if known is None else _some(known, rng), F64)
        return np.concatenate([seen, listed]).astype(dtype), np.array([*seen[:1], *missing], dtype)
    if kind in "mM":
        days, seconds = (rng.integers(*limits, MAX_EXAMPLES_PER_KIND) for limits in ((-3000, 3000), (0, 86_400)))
        shifted = seen[0] + days * MILLISECONDS_PER_DAY + seconds * 1000
        return np.concatenate([seen, shifted, np.ceil(named[np.abs(named) > 1e9])]), np.array([np.nan, 0, -1000])
    size = np.where(seen == 0, 1, seen).astype(F64)
    ordinary = np.concatenate([seen, _some(np.outer(size, _FACTORS).ravel(), rng), named, named - 1, named + 1])
    dirty = np.array([0, 0, 1, -1, -size[0], size[0] * 1000, size[0] / 1000, *missing])
    if kind in "iu" or dtype.kind != "f":
        ordinary, dirty = (
            representable(each, held if kind in "iu" else dtype).astype(dtype) for each in (ordinary, dirty)
        )
        return np.concatenate([seen[:1], ordinary]), np.concatenate([seen[:1], dirty])
    own = dtype if isinstance(held, np.dtype) or kind != "f" else getattr(held, "numpy_dtype", dense_dtype(held))
    exact = astype_quiet(named[named != 0], own)
    ordinary = np.concatenate([astype_quiet(ordinary, own), next_after(exact, 1), next_after(exact, -1)])
    return astype_quiet(ordinary, dtype), astype_quiet(astype_quiet(dirty, own), dtype)
