"""Every construct that the tracer has a rule for gives pandas' values, also for dirty rows and unseen text."""

import pytest
from constructs import EXACT, WITHIN_ROUNDING
from own_code_support import TEXT_DTYPE, assert_same_features, orders

ABOUT_TEXT = [name for name in EXACT if "text" in name or "case" in name or name in ("slices", "split", "fillna")]


@pytest.mark.parametrize("name", EXACT)
def test_the_features_have_the_same_bits(name):
    assert_same_features(EXACT[name], orders())


@pytest.mark.parametrize("name", WITHIN_ROUNDING)
def test_the_features_are_within_rounding(name):
    assert_same_features(WITHIN_ROUNDING[name], orders(), tolerance=1e-13)


@pytest.mark.skipif(TEXT_DTYPE.name == "object", reason="before pandas 3, the other tests have objects")
@pytest.mark.parametrize("name", ABOUT_TEXT)
def test_text_held_as_objects(name):
    assert_same_features(EXACT[name], orders(text=object))
