"""However a table is stored, coded or cut into parts, a predictor gives what a plain session gives for its rows."""

import pickle
import subprocess
import sys

import numpy as np
import onnx
import pandas as pd
import pyarrow as pa
import pytest
from onnx import TensorProto, helper
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from support import CLASSIFIERS, accelerator, lgbm, needs_accelerator, run

from skl2onnx_ext import OptionError, RejectedRowError, feeds, load

RNG = np.random.default_rng(0)
N_ROWS = 9000
TOWNS = np.array(["Oslo", "Rome", "Zürich", "a", "a\0b", "a\0c", " "], object)
X = pd.DataFrame(
    {
        "town": pd.Series(RNG.choice(TOWNS, N_ROWS), dtype=object),
        "size": np.where(RNG.random(N_ROWS) < 0.1, np.nan, RNG.normal(size=N_ROWS)),
        "staff": RNG.integers(0, 50, N_ROWS),
    }
)
Y = X.town.map(dict(zip(TOWNS, range(7), strict=True))).astype(float) + X.staff / 9 + X["size"].fillna(2)
UNUSED = ["no row holds this", "\ufdd0", *map(str, range(70_000))]


def as_polars(frame, dtype=None):
    polars = pytest.importorskip("polars")
    table = polars.from_arrow(pa.Table.from_pandas(frame, preserve_index=False))
    return table.cast({"town": dtype(polars)}) if dtype else table


def in_chunks(frame, coded):
    tables = [pa.Table.from_pandas(frame[part], preserve_index=False) for part in (slice(700), slice(700, None))]
    tables = [each.cast(each.schema.set(0, pa.field("town", pa.string()))) for each in tables]
    return pa.concat_tables(
        [each.set_column(0, "town", each["town"].dictionary_encode()) for each in tables] if coded else tables
    )


def with_unused_categories(frame):
    known = list(dict.fromkeys(frame.town.dropna()))
    codes = [len(UNUSED) + known.index(each) if each in known else -1 for each in frame.town]
    return frame.assign(town=pd.Categorical.from_codes(codes, pd.Index([*UNUSED, *known], dtype=object)))


STORAGE = {
    "shared objects": lambda frame: frame,
    "own objects": lambda frame: frame.assign(
        town=np.array([each and each.encode().decode() for each in frame.town], object)
    ),
    "strings in Python": lambda frame: frame.astype({"town": "string[python]"}),
    "strings in Arrow": lambda frame: frame.astype({"town": "string[pyarrow]"}),
    "Arrow's dtype": lambda frame: frame.astype({"town": pd.ArrowDtype(pa.string()), "staff": "int64[pyarrow]"}),
    "categories": with_unused_categories,
    "Arrow": lambda frame: in_chunks(frame, coded=False),
    "Arrow dictionaries": lambda frame: in_chunks(frame, coded=True),
    "Arrow with unused values": lambda frame: pa.Table.from_pandas(with_unused_categories(frame)),
    "polars": as_polars,
    "polars categories": lambda frame: as_polars(frame, lambda polars: polars.Categorical),
    "polars enum": lambda frame: as_polars(frame, lambda polars: polars.Enum([*UNUSED[:9], *TOWNS, "Bern", "\ufdd1"])),
    "objects": lambda frame: frame.to_numpy(object),
    "records": lambda frame: frame.to_dict("records"),
}
each_storage = pytest.mark.parametrize("store", STORAGE.values(), ids=STORAGE)


def encoded(final):
    return make_pipeline(make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough"), final)


@pytest.fixture(scope="module")
def onx():
    return to_onnx(encoded(lgbm()).fit(X, Y), X[:1])


@pytest.fixture(scope="module")
def plain(onx):
    inputs = {name: X[[name]].to_numpy() for name in X}
    return load(onx, accelerate=False)._session.runtime.run(None, inputs)[0][:, 0]


@pytest.fixture(scope="module", params=[1, 3], ids="{} threads".format)
def predictors(onx, request):
    return load(onx, threads=request.param), load(onx, threads=request.param, on_invalid="nan")


@each_storage
def test_every_storage_gives_the_answers_of_a_plain_session(onx, plain, predictors, store):
    table = store(X)
    for rows in (slice(None), slice(5, 6), slice(690, 710), slice(100, 1300), slice(0)):
        np.testing.assert_allclose(predictors[0].predict(table[rows]), plain[rows], atol=1e-5)
    assert feeds(onx, table)["town"][:, 0].tolist() == X.town.tolist()


@each_storage
@pytest.mark.parametrize("value", ["Bern", "\ufdd1", None], ids=ascii)
def test_a_rejection_names_the_row_of_the_whole_table(onx, plain, predictors, store, value):
    frame, bad = X.copy(), [7001, 7002, 8500]
    frame.loc[bad, "town"] = value
    table = store(frame)
    with pytest.raises(RejectedRowError) as expected:
        load(onx, accelerate=False).predict(table[7001:7002])
    with pytest.raises(RejectedRowError, match="'town'") as raised:
        predictors[0].predict(table)
    assert (raised.value.row, raised.value.cause) == (7001, expected.value.cause)
    np.testing.assert_allclose(predictors[1].predict(table), np.where(X.index.isin(bad), np.nan, plain), atol=1e-5)


@pytest.mark.parametrize("name", ["shared objects", "Arrow", "polars"])
def test_a_table_of_many_parts(plain, predictors, name):
    frame, want = pd.concat([X] * 23, ignore_index=True), np.tile(plain, 23)
    np.testing.assert_allclose(predictors[0].predict(STORAGE[name](frame)), want, atol=1e-5)
    frame.loc[200_000, "town"], want[200_000] = "Bern", np.nan
    np.testing.assert_allclose(predictors[1].predict(STORAGE[name](frame)), want, atol=1e-5)
    with pytest.raises(RejectedRowError, match=r"Row 200000 .*'Bern'"):
        predictors[0].predict(STORAGE[name](frame))


def test_the_fault_that_is_named_does_not_depend_on_the_threads(predictors):
    frame = X.astype({"staff": object})
    frame.loc[3, "town"], frame.loc[8000, "staff"] = "Bern", "many"
    with pytest.raises(RejectedRowError, match=r"Row 8000: .*'many'"):
        predictors[0].predict(frame)


@pytest.mark.parametrize("library", ["pandas", "Arrow", "polars"])
def test_text_that_is_all_distinct(library):
    frame = pd.DataFrame({"town": pd.Series([None if i == 77 else f"ä{i}" for i in range(N_ROWS)], dtype=object)})
    table = {"pandas": lambda: frame, "Arrow": lambda: pa.table(frame), "polars": lambda: as_polars(frame)}[library]()
    assert load(identity()).predict(table).tolist() == frame.town.fillna("").tolist()


def address_features(frame):
    address = frame["town"].str.strip()
    return pd.DataFrame({"length": address.str.len(), "is_tagged": address.str.endswith("7").astype(float)})


@pytest.fixture(scope="module")
def traced():
    """Its feature code tells missing, empty and "nan" apart. Nearly all its texts are distinct."""
    texts = [f"{RNG.choice([' ', 'ä', 'ab'])}{i}" for i in range(N_ROWS)]
    texts[3::301], texts[4::301], texts[5::301] = ([each] * 30 for each in (None, "", "nan"))
    frame = X.assign(town=pd.Series(texts, dtype=object))
    model = make_pipeline(FunctionTransformer(address_features), lgbm(min_child_samples=5))
    onx = to_onnx(model.fit(frame, address_features(frame).fillna(9).sum(axis=1)), frame[:9])
    return frame, load(onx, threads=2), load(onx, accelerate=False)


@pytest.mark.parametrize("name", [name for name in STORAGE if "enum" not in name and "unused" not in name])
def test_distinct_texts_reach_feature_code_as_they_do_one_by_one(traced, name):
    frame, predictor, plain = traced
    store = STORAGE[name] if name != "categories" else lambda rows: rows.astype({"town": "category"})
    assert predictor.is_accelerated == bool(accelerator), predictor.why_not_accelerated
    table = store(frame)[2:]
    want = np.concatenate([plain.predict(table[start : start + 500]) for start in range(0, N_ROWS, 500)])
    np.testing.assert_allclose(predictor.predict(table), want, atol=1e-5)
    with pytest.raises(RejectedRowError, match=r"Row 8000: .*reserves"):
        predictor.predict(store(frame.assign(town=frame.town.mask(frame.index == 8000, "\ufdd1"))))


WITHOUT_PYARROW = """
import sys, polars, skl2onnx_ext
texts = [None, *(str(i % 50) for i in range(9000))]
got = skl2onnx_ext.load(sys.stdin.buffer.read()).predict(polars.DataFrame({"town": texts}))
print(got.tolist() == ["", *texts[1:]], "pyarrow" in sys.modules)
"""


def test_polars_finds_the_repeats_without_pyarrow():
    pytest.importorskip("polars")
    output = subprocess.check_output([sys.executable, "-c", WITHOUT_PYARROW], input=identity().SerializeToString())
    assert output.split() == [b"True", b"False"]


@pytest.mark.parametrize(
    "others", [[None], [np.nan], [pd.NA, None], [b"x"], [7], [2**70], [np.str_("x")], ["\ud800"]], ids=ascii
)
def test_other_objects_among_many_strings_are_read_as_among_few(others):
    values = np.array([str(i // 3) for i in range(N_ROWS)], object)
    values[50 : 50 + len(others)] = others
    predictor = load(identity(), on_invalid="nan")
    want = [*predictor.predict(values[:99, None]), *values[99:]]
    assert predictor.predict(values[:, None]).tolist() == want


def test_objects_that_are_equal_keep_their_own_text():
    values = [1, 1.0, True, "1", None] * 400
    got = load(identity()).predict(pd.DataFrame({"town": pd.Series(values, dtype=object)}))
    assert got.tolist() == ["1", "1.0", "True", "1", ""] * 400


def test_the_answer_for_a_record_outlives_the_next_record():
    inputs = [helper.make_tensor_value_info(name, TensorProto.DOUBLE, [None, 1]) for name in "ab"]
    graph = helper.make_graph([], "its own inputs", inputs, inputs)
    predictor = load(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]))
    answers = [predictor.predict({"a": i, "b": 0}) for i in range(3)]
    assert np.ravel(answers).tolist() == [0, 1, 2]


def identity():
    inputs, outputs = ([helper.make_tensor_value_info(name, TensorProto.STRING, [None, 1])] for name in ("town", "y"))
    graph = helper.make_graph([helper.make_node("Identity", ["town"], ["y"])], "same", inputs, outputs)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


@pytest.mark.parametrize(
    "dtypes",
    [{"staff": "int8", "size": "float32"}, {"staff": "Int64", "size": "Float64"}, {"staff": "category"}, float],
    ids=str,
)
def test_one_row_of_a_frame_is_read_as_it_is_in_a_batch(onx, dtypes):
    frame = X[:300].astype(dtypes if isinstance(dtypes, dict) else {"staff": dtypes})[["staff", "town", "size"]]
    session = load(onx, accelerate=False)._session.runtime
    batch = feeds(session, frame)
    for row in range(40):
        for name, tensor in feeds(session, frame[row : row + 1]).items():
            np.testing.assert_array_equal(tensor, batch[name][row : row + 1], strict=True)


def test_one_row_keeps_a_large_integer_and_refuses_a_fraction(onx):
    assert feeds(onx, X[:1].assign(staff=2**53 + 1))["staff"].item() == 2**53 + 1
    for value in (1.5, 2**63):
        with pytest.raises(RejectedRowError, match="'staff' holds"):
            feeds(onx, X[:1].assign(staff=value))
        with pytest.raises(RejectedRowError, match="'staff' holds"):
            feeds(onx, {**X.iloc[0], "staff": value})


def test_every_output_and_the_offset_follow_their_rows_through_the_parts():
    frame = X.drop(columns="town")
    onx = to_onnx(CLASSIFIERS["lgbm"]().fit(frame, Y.astype(int) % 3), frame[:1], options={"offset": True})
    for rows, threads in ((frame, 3), (pd.concat([frame] * 8), 1)):
        offset = RNG.normal(size=(len(rows), 3))
        want = load(onx, accelerate=False).run(rows, offset=offset)
        for name, got in load(onx, threads=threads).run(rows, offset=offset).items():
            np.testing.assert_allclose(got, want[name], atol=1e-6)


def test_a_predictor_says_whether_it_is_accelerated_and_a_pickle_keeps_the_setting(onx):
    default, off = (pickle.loads(pickle.dumps(load(onx, accelerate=each))) for each in (True, False))
    assert default.is_accelerated == bool(accelerator) == (default.why_not_accelerated is None)
    assert (off.is_accelerated, "accelerate=False" in off.why_not_accelerated) == (False, True)
    assert onx.SerializeToString() in pickle.dumps(default)
    np.testing.assert_array_equal(off.predict(X), run(onx, X)[0][:, 0])
    assert "no trees" in load(identity()).why_not_accelerated
    with pytest.raises(OptionError, match="accelerate"):
        load(onx, accelerate="no")


@needs_accelerator
def test_a_file_that_only_onnxruntime_reads_runs_as_it_is(onx, plain):
    odd = onnx.ModelProto()
    odd.CopyFrom(onx)
    odd.producer_name = "not UTF-8"
    predictor = load(odd.SerializeToString().replace(b"not UTF-8", b"not UTF\xff\xff"))
    assert "cannot take this file" in predictor.why_not_accelerated
    np.testing.assert_array_equal(predictor.predict(X), plain)


WITHOUT_LIBRARY = """
import pickle, sys
sys.modules["skl2onnx_ext_accelerator"] = None
predictor = pickle.load(sys.stdin.buffer)
print(predictor.predict({"town": "Oslo", "size": 1.0, "staff": 3})[0], "onnx" in sys.modules)
print(predictor.why_not_accelerated)
"""


def test_a_pickle_runs_on_a_worker_without_the_library(onx):
    predictor = load(onx)
    output = subprocess.check_output([sys.executable, "-c", WITHOUT_LIBRARY], input=pickle.dumps(predictor)).decode()
    answer, imports_onnx = output.split()[:2]
    assert float(answer) == pytest.approx(predictor.predict({"town": "Oslo", "size": 1.0, "staff": 3})[0], abs=1e-5)
    assert (imports_onnx, "not installed" in output) == ("False", True)


AFTER_THE_MAIN_THREAD = """
import numpy, threading, skl2onnx_ext
predictor, rows = skl2onnx_ext.load("model.onnx", threads=2), [["Oslo", 1.0, 3]] * 9000
threading.Thread(target=lambda: (threading.main_thread().join(), print(len(predictor.predict(rows))))).start()
"""


@needs_accelerator
def test_a_thread_predicts_after_the_main_thread_has_ended(onx, tmp_path):
    onnx.save(onx, tmp_path / "model.onnx")
    assert subprocess.check_output([sys.executable, "-c", AFTER_THE_MAIN_THREAD], cwd=tmp_path).split() == [b"9000"]
