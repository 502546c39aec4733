import re
from itertools import product

import numpy as np
import pytest

from skl2onnx_ext.ir.expressions.expr import evaluate, node
from skl2onnx_ext.ir.expressions.text import Case
from skl2onnx_ext.lowering.features.expressions.patterns import NoPatternError, preimage_pattern
from skl2onnx_ext.utils.arrays import OBJECT

TEXTS = np.array(["".join(each) for n in range(5) for each in product("sSß -", repeat=n)], OBJECT)
FUNCTIONS = [
    *(("case", Case(method)) for method in ("lower", "upper", "title")),
    *(("strip", each) for each in ((" ", True, True), ("- ", False, True), ("s", True, False))),
    *(("slice", each) for each in ((None, 2), (1, 3), (1, None), (-2, None))),
]


@pytest.mark.parametrize("inner", FUNCTIONS, ids=str)
def test_a_pattern_matches_exactly_the_texts_that_become_its_key(inner):
    """For every short text, and every pair of functions that has patterns."""
    text = node("variable", (), OBJECT)
    first = text.apply(inner[0], parameter=inner[1])
    chains, n_compared = [[first], *([first.apply(op, parameter=each), first] for op, each in FUNCTIONS)], 0
    for chain in chains:
        (results,) = evaluate(chain[:1], {text: TEXTS})
        for key in ("", "s", "S", "ss", "SS", "Ss", "sS", "s ", " s", "-", "s-S", "S-S", "SSS"):
            try:
                pattern = preimage_pattern(chain, key)
            except NoPatternError:
                continue
            in_python = re.sub(r"\\x\{(\w+)\}", lambda found: re.escape(chr(int(found[1], 16))), pattern or "")
            matches = [pattern is not None and re.fullmatch(in_python, each) is not None for each in TEXTS]
            assert matches == (results == key).tolist(), ([each.parameter for each in chain], key, pattern)
            n_compared += 1
    assert n_compared > 20
