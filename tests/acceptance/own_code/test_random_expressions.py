"""Random expressions, against pandas, on rows with NaN, zero divisors and unseen text."""

from functools import reduce

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from own_code_support import assert_same_features, feature_steps, orders
from sklearn.pipeline import make_pipeline
from support import exported, lgbm, xgb

X = orders(rows=200)[["price", "delta", "count", "single", "member", "town", "code", "tier"]]
FLOATS = ("0.0", "0.1", "-2.5", "20.0")


def filled(templates, *parts):
    return st.builds(str.format, st.sampled_from(templates), *parts)


def texts(source):
    steps = (
        *("{}.str.lower()", "{}.str.upper()", "{}.str.title()", "{}.str.strip()", "{}.str.lstrip('AO ')"),
        *("{}.str[0]", "{}.str[:2]", "{}.str[-2:]", "{}.str[1:]", "{}.str[1:3]", "{}.fillna('Ab c')", "{}.fillna('')"),
        *("{}.str.split(' ').str[-1]", "{}.str.replace('o', 'ss')", "{}.replace('Oslo', 'x')", "({} + 'e')"),
        *("({} + X.tier)", "{}.where(X.member, 'Rome ')"),
    )
    chains = st.lists(st.sampled_from(steps), min_size=1, max_size=4)
    return st.builds(
        lambda first, chain: reduce(lambda inner, step: step.format(inner), chain, first),
        st.sampled_from(source),
        chains,
    )


def numbers(columns):
    def grow(inner):
        operand = inner | st.sampled_from(FLOATS)
        masks = filled(("({} < {})", "({} >= {})", "({} == {})", "({0} != {1})", "{0}.isna()"), inner, operand)
        unary = ("(-{})", "{}.abs()", "{}.round(1)", "np.floor({})", "np.sqrt({}.abs())", "({} ** 2)", "{}.fillna(1.5)")
        binary = [f"({{}} {sign} {{}})" for sign in ("+", "-", "*", "/", "//", "%")]
        return st.one_of(
            filled((*unary, "{}.clip(-1, 9)", "{}.replace(0, np.nan)", "(7.0 / ({} + 1))"), inner),
            filled((*binary, "np.maximum({}, {})"), inner, operand),
            filled(("{1}.where({0}, {2})", "({0} * 1.0 * {1} + {2})"), masks, inner, operand),
            filled(("pd.cut({}, [-1, 0, 0.5, 20], labels=False).astype(float)",), inner),
        )

    return st.recursive(st.sampled_from(columns), grow, max_leaves=6)


def function_of(sources):
    return eval(f"lambda X: [{', '.join(sources)}]", {"np": np, "pd": pd, "__name__": __name__})


@pytest.mark.slow
@settings(max_examples=settings().max_examples // 2)
@given(st.lists(numbers(["X.price", "X.delta", "(X['count'] * 1.0)"]), min_size=4, max_size=4))
def test_arithmetic_has_the_same_bits(sources):
    assert_same_features(function_of(sources), X)


@pytest.mark.slow
@settings(max_examples=settings().max_examples // 2)
@given(
    st.sampled_from(["X.price", "X.delta", "(X['count'] * 1.0)"]).flatmap(lambda each: numbers([each])), st.booleans()
)
def test_a_function_of_one_column_sends_rows_to_the_same_leaves(source, is_xgboost):
    steps = feature_steps(function_of([f"{source}.clip(-1e30, 1e30)", "X.single"]))
    y = np.sin(X.price.fillna(0)) + X.delta.fillna(0) + X["count"]
    exported(make_pipeline(*steps, xgb() if is_xgboost else lgbm()).fit(X, y), X)


@pytest.mark.slow
@settings(max_examples=settings().max_examples // 2)
@given(st.lists(texts(["X.town", "X.code"]), min_size=3, max_size=3))
def test_text_gives_the_same_categories_lengths_and_matches(sources):
    measures = [f"{sources[1]}.str.len()", f"{sources[2]}.str.contains('s[st]|[0-9]$', na=False)"]
    assert_same_features(function_of([*sources, *measures]), X)
