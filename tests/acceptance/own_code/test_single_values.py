"""Python's own functions on the single values of a row: formatting, rounding, ordering and joining."""

import heapq
import logging
import math

import numpy as np
import pandas as pd
import pytest
from own_code_support import orders
from skl2onnx import to_onnx
from sklearn.preprocessing import FunctionTransformer
from support import lgbm, operators, run

from skl2onnx_ext import ExportError

SEPARATOR, TEMPLATE = " / ", "%05.1f of %s"
LOG = logging.getLogger(__name__)


def doubles(largest):
    rng = np.random.default_rng(0)
    ties = [(np.arange(-300, 300) + 0.5) / 10.0**n for n in range(-3, 7)]
    powers = [10.0 ** np.arange(-323, 309), 2.0 ** np.arange(-1074, 1024)]
    near = [np.nextafter(np.concatenate([*ties, *powers]), side) for side in (-np.inf, np.inf)]
    any_bits = rng.integers(-(2**63), 2**63, 5000).view(np.float64)
    usual = rng.normal(size=5000) * 10.0 ** rng.integers(-5, 18, 5000)
    values = np.concatenate([[1.5, 0, -0.0, 999.995, -0.001], *ties, *powers, *near, usual, usual.round(2), any_bits])
    return np.append(values[np.abs(values) < largest], [np.nan, np.inf, -np.inf])


def of_each(function):
    return FunctionTransformer(lambda X: X["x"].apply(function).to_frame())


def of_each_row(function):
    return FunctionTransformer(lambda X: X.apply(function, axis=1).to_frame("result"))


def assert_same(step, X):
    onx = to_onnx(step, X[:1], options={"precision": "double"})
    got, expected = run(onx, X)[0][:, 0], step.transform(X).to_numpy()[:, 0]
    np.testing.assert_array_equal(got, expected.astype(got.dtype))
    return onx


@pytest.mark.parametrize("spec", [".2f", ",.2f", ",.0f", ".1%", "+.1f", ",", ".15f", "08.3f", "*^12_.1f", " <9.0%"])
def test_a_float_is_formatted_as_in_python(spec):
    assert_same(of_each(lambda x: f"[{x:{spec}}]"), pd.DataFrame({"x": doubles(9e16)}))


@pytest.mark.parametrize("spec", ["d", ",", "03d", "+,d", ">8", ".1f", "=+7"])
def test_an_integer_is_formatted_as_in_python(spec):
    x = [7, 0, -1, 999, -1000, 1_002_003, 10**18, -(10**15) - 1, *np.random.default_rng(0).integers(10**7, size=99)]
    assert_same(of_each(lambda x: format(x, spec)), pd.DataFrame({"x": x}))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_any_float_is_spelled_with_its_shortest_digits(dtype):
    with np.errstate(all="ignore"):
        X = pd.DataFrame({"x": doubles(np.inf).astype(dtype)})
    assert_same(FunctionTransformer(lambda X: pd.DataFrame([str(x) + "!" for x in X["x"].to_numpy()])), X)


@pytest.mark.parametrize("decimals", [-3, -1, 0, 1, 2, 4, 9, 12])
def test_a_float_is_rounded_as_in_python(decimals):
    assert_same(of_each(lambda x: str(round(x, decimals))), pd.DataFrame({"x": doubles(1e300)}))


FUNCTIONS = {
    "percent": lambda r: "%.2f, %5d, %-6s|%+08.1f%%" % (r.price, r["count"], r.tier, r.delta),  # noqa: UP031
    "percent by name": lambda r: "%(a)s: %(b)d" % {"a": r.price, "b": r.price},  # noqa: UP031
    "percent of a global": lambda r: TEMPLATE % (r.price, "all"),
    "str.format": lambda r: "${:,.2f} for {name:>7.3}, {}".format(r.price * 1e4, r.member, name=r.tier),  # noqa: UP032
    "an integer or a float": lambda r: f"{max(0, r.delta)} " + str(round(min(r.price, 20), 1) if r.member else 7),
    "a date": lambda r: f"{r.day:%Y/%m}",
    "a formatted number as a number": lambda r: float(f"{r.delta:.3f}"),
    "a formatted number changed": lambda r: str(f"{r.price:.2f}").rstrip("0"),
    "float32": lambda r: f"{np.float32(r.delta)} {round(np.float32(r.delta), 2)} " + str(round(np.float32(r.price), 1)),
    "float32 beside Python's floats": lambda r: (
        float(np.float32(r.delta) * 0.1 + r.price) + (np.float32(r.single) > 0.1)
    ),
    "float32 limited": lambda r: float(round(max(0.0, min(np.float32(r.delta), 1)), 2)),
    "methods of numpy's scalars": lambda r: np.float64(r.delta).clip(-1, 1).round(2).astype(np.float32).item(),
    "a root of minus infinity": lambda r: np.log(abs(r.delta)) ** 0.5 == math.inf,
    "max by a key": lambda r: (lambda d: f"{(k := max(d, key=d.get))} {d[k]}")({"a": r.delta, "b": r.single, "c": 0}),
    "max of views and generators": lambda r: max({1: r.price, 2: 9}.values()) - min(abs(x) for x in (r.delta, r.price)),
    "max of nothing": lambda r: max([x for x in (r.delta, r.single) if x > 0], default=-1),
    "min of pairs": lambda r: min([("a", r.delta), ("b", 0.5), ("c", r.price)], key=lambda pair: pair[1])[0],
    "max of many": lambda r: max(range(40), key=lambda i: -abs(r.price - i)),
    "sorted": lambda r: sorted([r.price, r.delta, 0.5, r["count"]])[1] + sum([r.price, r.delta]),
    "sorted pairs": lambda r: ", ".join(
        f"{name} {value:.1f}"
        for name, value in sorted(enumerate([r.delta, 0.5, 1, 0, r.single] * 2), key=lambda p: p[1], reverse=True)[:3]
    ),
    "tuples as keys": lambda r: (
        sorted(zip([r.delta, 0.5, 1, r.single], "dcba", strict=True))[2][1] + max((r.delta, "a"), (1, "b"))[1]
    ),
    "the largest two": lambda r: heapq.nlargest(2, [r.price, r.delta, 3])[1] + math.isclose(r.delta, 1, abs_tol=0.3),
    "justified": lambda r: r.tier.ljust(5, ".") + r.town.rjust(6),
    "join": lambda r: "_".join(r[["tier", "town"]]) + SEPARATOR.join([r.code, "x"]) + " and ".join((r.tier, r.person)),
    "join of numbers": lambda r: " ".join(map(str, [r["count"], r.price])),
    "join of a split": lambda r: "-".join(r.person.split()) + SEPARATOR.join(r.code.split("/")),
    "in a constant": lambda r: r.size_class in "SM",
    "characters of a generator": lambda r: "." + "".join(c for c in r.code if c.isdigit()),
    "characters of a list": lambda r: "." + "".join([c for c in r.town if c not in "aeiou "]),
    "characters of a filter": lambda r: "." + "".join(filter(str.isalpha, r.code)),
    "characters replaced": lambda r: "." + "".join([c if c.isascii() else "?" for c in r.town]),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_of_a_row_gives_pythons_result(name):
    X = orders().rename(columns={"name": "person"}).dropna()
    columns = ["price", "delta", "count", "single", "member", "tier", "size_class", "day", "town", "code", "person"]
    assert_same(of_each_row(FUNCTIONS[name]), X[columns])


def test_a_number_that_is_too_large_to_format_is_rejected():
    step, X = of_each(lambda x: f"{x:.2f}" if x > 0 else "none"), pd.DataFrame({"x": [1.0, -1e30, 1e30]})
    onx = assert_same(step, X[:2])
    with pytest.raises(Exception, match="too large to be formatted"):
        run(onx, X)


def test_a_prediction_times_an_input_is_formatted():
    X = orders()[["price", "delta"]].dropna()
    model = lgbm().fit(X, X.price)
    assert_same(FunctionTransformer(lambda X: (X.delta * model.predict(X)).map("{:,.2f}".format).to_frame("x")), X)


def test_a_string_that_is_only_logged_has_no_effect():
    def checked(x):
        message = f"{x:.2f} {x:.3e} {x:,} " + "%.1g" % x  # noqa: UP031
        LOG.info(message)
        print(message, f"{x:>10.4f}")
        return x * 2

    onx = assert_same(of_each(checked), pd.DataFrame({"x": doubles(1e300)}))
    assert "If" not in operators(onx, with_guards=True)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: f"{x:.3e}", "a value is formatted with '.3e'"),
        (lambda x: f"{x:,.2f}".replace(",", " "), "a formatted string is changed afterwards"),
    ],
)
def test_other_formats_are_refused(function, message):
    with pytest.raises(ExportError, match=message):
        to_onnx(of_each(function), pd.DataFrame({"x": [1.0]}))
