import numpy as np
import pytest

from skl2onnx_ext.ir.expressions.expr import evaluate, lookup, node, where
from skl2onnx_ext.passes.folding.formulas import FormulaFinder
from skl2onnx_ext.utils.arrays import F64

A, B = (node("input", (), F64, name) for name in "ab")


def test_a_function_of_a_computed_value_is_split_off():
    variable, formula = FormulaFinder().split((A / B).apply("log1p") * 2)
    assert variable is A / B
    assert formula(values := np.array([0.0, 1.5])).tolist() == (np.log1p(values) * 2).tolist()


@pytest.mark.parametrize("expr", [A.apply("remainder", 7), A * A.apply("exp"), A._like(1) / A, A + B])
def test_what_is_not_monotone_in_pieces_is_left_to_the_graph(expr):
    assert FormulaFinder().split(expr) == (expr, None)


@pytest.mark.parametrize(
    "expr",
    [
        where(A * 0.1 < 0.3, A - 18, A * -2),
        (A - 5).apply("square").apply("floor") * (A > 7).cast(F64),
        A._like(3) / (A + 1),
        lookup(A.apply("rint"), {2: 5.0, 4: -1.0}, 0.0, F64) + A,
    ],
)
def test_a_formula_is_monotone_between_its_points(expr):
    variable, formula = FormulaFinder().split(expr)
    x = np.setdiff1d(np.linspace(-20, 20, 4001), formula.points)
    (y,) = evaluate([expr], {A: x})
    assert variable is A
    for piece in np.split(y, np.searchsorted(x, np.unique(formula.points))):
        assert (np.diff(piece) >= 0).all() or (np.diff(piece) <= 0).all()
