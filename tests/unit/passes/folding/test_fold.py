import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from interpreter import goes_left
from numpy_features import column_matrix, feature_matrix, table_of
from random_columns import operation_chains, with_operations
from random_forests import CODES, THRESHOLDS, WIDTH, generators, rows, splits

from skl2onnx_ext.ir.column_ops import Lookup
from skl2onnx_ext.ir.forest import Splits
from skl2onnx_ext.passes.folding.features import RawFeature
from skl2onnx_ext.passes.folding.fold import fold
from skl2onnx_ext.passes.folding.formulas import floor
from skl2onnx_ext.utils.arrays import F32, F64


def assert_same_outcomes(splits, columns, x, widest=F64):
    folded = fold(splits, columns, F32, widest)
    assert not folded.splits.sets
    assert folded.dtype in (F32, widest)
    for seen, features in zip(column_matrix(columns, x), feature_matrix(folded.features, x, folded.dtype), strict=True):
        before = [goes_left(splits, i, seen) for i in range(len(splits))]
        after = [goes_left(folded.splits, i, features) for i in folded.split_map]
        assert (after ^ folded.flip).tolist() == before


def beside_the_folded_thresholds(splits, columns, dtype):
    thresholds = fold(splits, columns, F64, F64).splits.threshold
    with np.errstate(over="ignore"):
        points = thresholds.astype(dtype)
    values = np.concatenate([points, *(np.nextafter(points, dtype(end)) for end in (-np.inf, np.inf))])
    return np.tile(values[:, None], WIDTH)


@given(
    splits(with_sets=True),
    st.lists(operation_chains, min_size=WIDTH, max_size=WIDTH),
    st.sampled_from([np.float32, np.float64]),
    st.sampled_from([F32, F64]),
)
def test_floats_go_the_same_way_behind_any_steps(splits, chains, dtype, widest):
    x = rows(dtype)
    columns = [with_operations(*pair) for pair in zip(table_of(x).columns, chains, strict=True)]
    assert_same_outcomes(splits, columns, np.vstack([x, beside_the_folded_thresholds(splits, columns, dtype)]), widest)


@given(splits(with_sets=True), operation_chains, st.sampled_from([np.int8, np.int64]), generators)
def test_integers_go_the_same_way_behind_any_steps(splits, chain, dtype, rng):
    limits = np.iinfo(dtype)
    near_a_threshold = np.minimum(10**10 + np.arange(-1, 2), limits.max)
    x = rng.choice([*range(-9, 32), *near_a_threshold, limits.min, limits.max], size=(80, WIDTH)).astype(dtype)
    assert_same_outcomes(splits, [with_operations(column.cast(F64), chain) for column in table_of(x).columns], x)


@given(splits(with_sets=True), generators)
def test_text_goes_the_same_way_behind_an_encoder(splits, rng):
    categories, outputs = ["", "a", "b", "Ä", "新"], np.concatenate([THRESHOLDS, CODES, [np.nan]])
    x = np.array([*categories, "unseen"], object)[:, None]
    encoders = [
        Lookup({category: rng.choice(outputs) for category in categories}, rng.choice(outputs), np.nan)
        for _ in range(WIDTH)
    ]
    (text,) = table_of(x).columns
    assert_same_outcomes(splits, [text.then(encoder, F64) for encoder in encoders], x)


def test_a_monotone_chain_needs_no_node_and_a_descending_one_flips_the_split():
    (x,) = table_of(np.zeros((1, 1), F32)).columns
    splits = Splits(np.array([0]), np.array([-4.0]), np.array([False]))
    folded = fold(splits, [with_operations(x, [floor, lambda x: x * -2.0])], F32, F64)
    assert (folded.features, folded.dtype) == ([RawFeature(x.source)], F32)
    assert folded.splits.threshold.tolist() == [np.nextafter(np.float32(2), np.float32(0))]
    assert folded.flip.tolist() == [True]
