"""The file of a scoring function, through `load` and the `predict` command."""

import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from enum import Enum
from functools import cache
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
import onnx
import pandas as pd
import pyarrow as pa
import pytest
from click.testing import CliRunner
from skl2onnx import to_onnx
from skl2onnx.common.data_types import DoubleTensorType
from support import CLASSIFIERS, cat, classes, lgbm, numbers, session

from skl2onnx_ext import InputError, OptionError, RejectedRowError, feeds, load
from skl2onnx_ext.cli import main
from skl2onnx_ext.onnx_utils import metadata

X, Y = numbers(np.float64)
X = X[:, :2]
MODEL = CLASSIFIERS["lgbm"]().fit(X, classes(Y))
GRADER = CLASSIFIERS["lgbm"]().fit(X, np.array(["low", "high"])[classes(Y)])
RATES = {"basic": 1.0, "pro": 0.5}
ROWS = [{"age": a, "debt": b, "plan": list(RATES)[i % 2]} for i, (a, b) in enumerate(X[:40].tolist())]
UNKNOWN = {**ROWS[0], "plan": "gold"}


def risk(age, debt, plan):
    return MODEL.predict_proba([[age, debt]])[0, 1] * RATES[plan]


def score(customer):
    p = risk(customer["age"], customer["debt"], customer["plan"])
    return {
        "label": "=high" if p > 0.3 else "007",
        "contributions": [p, 1 - p],
        "score_samples": int(p * 100),
        "approved": bool(p < 0.3),
        "age": customer["age"] * 2,
    }


@cache
def exported(**options):
    return to_onnx(score, ROWS[0], options=options)


def assert_results(got, function, rows):
    want = [function(each) for each in rows]
    assert list(got) == list(want[0])
    for name, values in got.items():
        expected = np.array([each[name] for each in want])
        assert (values.shape, values.dtype.kind) == (expected.shape, expected.dtype.kind.replace("U", "O"))
        if values.dtype.kind == "f":
            np.testing.assert_allclose(values, expected, rtol=1e-6)
        else:
            assert values.tolist() == expected.tolist()


@pytest.mark.parametrize("inputs", ["columns", "matrix", "flat"])
def test_predict_gives_each_result_by_its_name(inputs):
    predictor = pickle.loads(pickle.dumps(load(exported(inputs=inputs))))

    for data in (ROWS, pd.DataFrame(ROWS), pa.Table.from_pylist(ROWS)):
        assert_results(predictor.predict(data), score, ROWS)
    for one in (ROWS[3], ROWS[3:4], pd.Series(ROWS[3]), pd.DataFrame(ROWS[3:4])):
        assert_results(predictor.predict(one), score, ROWS[3:4])
    assert predictor.predict([])["contributions"].shape == (0, 2)
    assert list(predictor.run(ROWS)) == ["label", "contributions", "score_samples", "approved", "age_out"]


def test_threads_share_a_predictor_and_a_large_table():
    predictor = load(exported(), threads=2)

    with ThreadPoolExecutor(4) as pool:
        for row, got in zip(ROWS * 5, pool.map(predictor.predict, ROWS * 5), strict=True):
            assert got["age"] == row["age"] * 2
    assert_results({name: each[-40:] for name, each in predictor.predict(ROWS * 300).items()}.copy(), score, ROWS)


def test_final_types_rename_the_outputs_and_not_the_results():
    def both(row):
        return {"p": risk(**row), "twice": 2 * risk(**row)}

    predictor = load(to_onnx(both, ROWS[0], final_types=[(name, DoubleTensorType([None, 1])) for name in "ab"]))

    assert list(predictor.run(ROWS)) == ["a", "b"]
    assert_results(predictor.predict(ROWS), both, ROWS)


@pytest.mark.parametrize(
    "function",
    [
        lambda row: risk(**row),
        lambda row: int(risk(**row) * 10),
        lambda row: risk(**row) > 0.3,
        lambda row: "high" if risk(**row) > 0.3 else "low",
        lambda row: MODEL.predict_proba([[row["age"], row["debt"]]])[0],
    ],
)
def test_a_result_without_a_name_is_an_array(function):
    predictor = load(to_onnx(function, ROWS[0]))

    assert_results({"": predictor.predict(ROWS)}, lambda row: {"": function(row)}, ROWS)
    assert_results({"": predictor.predict(ROWS[1])}, lambda row: {"": function(row)}, ROWS[1:2])


@pytest.mark.parametrize("at_export", [False, True])
@pytest.mark.parametrize("bad", [UNKNOWN, {"age": 1.0}, {**ROWS[0], "age": "old"}])
def test_a_rejected_row_has_no_answer_in_any_result(at_export, bad):
    predictor = load(exported(on_invalid="nan")) if at_export else load(exported(), on_invalid="nan")

    got = predictor.predict([bad, *ROWS])

    assert got["approved"].tolist() == [None, *(score(each)["approved"] for each in ROWS)]
    assert got["label"][0] == "" and np.isnan(got["age"][0]) and got["score_samples"][0] == np.iinfo(np.int64).min
    assert predictor.predict(bad)["approved"].tolist() == [None]
    assert_results(predictor.predict(ROWS), score, ROWS)


def test_a_rejected_row_is_named_by_default():
    with pytest.raises(RejectedRowError, match=r"Row 2 .*'plan' is 'gold'"):
        load(exported()).predict([*ROWS[:2], UNKNOWN])


@pytest.mark.parametrize(
    "function",
    [
        lambda row: risk(**row) > 0.3,
        lambda row: {"flagged": risk(**row) > 0.3, "reason": "risk" if risk(**row) > 0.3 else ""},
    ],
)
def test_no_answer_is_refused_where_it_would_look_like_an_answer(function):
    with pytest.raises(OptionError, match="would look like an answer"):
        to_onnx(function, ROWS[0], options={"on_invalid": "nan"})
    with pytest.raises(OptionError, match="would look like an answer"):
        load(to_onnx(function, ROWS[0]), on_invalid="nan")


@pytest.mark.parametrize(
    "text",
    [
        lambda row: "high" if risk(**row) > 0.3 else "low",
        lambda row: f"{risk(**row):.0%} risk",
        lambda row: f"{risk(**row):.1f}",
        lambda row: GRADER.predict([[row["age"], row["debt"]]])[0],
    ],
)
def test_text_that_is_never_empty_shows_a_rejection(text):
    def function(row):
        return {"text": text(row), "is_basic": RATES[row["plan"]] > 0.7}

    got = load(to_onnx(function, ROWS[0]), on_invalid="nan").predict([UNKNOWN, *ROWS[:2]])

    assert got["is_basic"].tolist() == [None, True, False]


def nested(order):
    p = risk(order["customer"]["age"], sum(order["debts"]), order["customer"]["plan"])
    return {"p": p * (1 - order["customer"].get("discount", 0))}


def as_order(age, debt, plan):
    return {"customer": {"age": age, "plan": plan}, "debts": [debt, 0.25]}


def test_nested_records_are_read_by_their_keys():
    orders = [as_order(**each) for each in ROWS]
    predictor = load(onx := to_onnx(nested, orders[0]))
    flat = [{"customer.age": r["age"], "customer.plan": r["plan"], "debts.0": r["debt"], "debts.1": 0.25} for r in ROWS]

    for data in (orders, flat, pd.DataFrame(flat)):
        assert_results(predictor.predict(data), nested, orders)
    assert_results(predictor.predict(orders[1]), nested, orders[1:2])
    assert session(onx).run(None, feeds(onx, orders[1]))[0].item() == pytest.approx(nested(orders[1])["p"])
    for change, message in [
        ({"debts": [1.0, 2.0, 3.0]}, "'debts' has 3 values, and the file takes 2"),
        ({"customer": None}, "'customer' is None, and must be a record"),
        ({"customer": {"age": 1.0}}, "'customer' has no key 'plan'"),
        ({"customer": {"age": 1.0, "plan": "pro", "discount": 0.1}}, "'customer' has the key 'discount'"),
        ({"debts": [[1.0], 2.0]}, "'debts.0' is a list"),
    ]:
        with pytest.raises(InputError, match=message):
            predictor.predict({**orders[0], **change})


class Plan(Enum):
    BASIC, PRO = "basic", "pro"


@dataclass
class Customer:
    age: float
    debt: float
    plan: str


class CustomerTuple(NamedTuple):
    age: float
    debt: float
    plan: str


def of_instance(customer):
    return {"p": risk(customer.age, customer.debt, customer.plan)}


@pytest.mark.parametrize("cls", [Customer, CustomerTuple])
def test_instances_are_records(cls):
    instances = [cls(**each) for each in ROWS]
    predictor = load(to_onnx(of_instance, instances[0]))

    assert_results(predictor.predict(instances), of_instance, instances)
    assert_results(predictor.predict(instances[1]), of_instance, instances[1:2])
    assert_results(predictor.predict(cls(**{**ROWS[1], "plan": Plan.PRO})), of_instance, instances[1:2])


def test_pydantic_models_are_read_by_alias_and_never_converted_twice():
    pydantic = pytest.importorskip("pydantic", minversion="2")

    class Request(pydantic.BaseModel):
        age: float = pydantic.Field(alias="Age in years")
        debt: float
        plan: str

        @pydantic.field_validator("debt")
        @classmethod
        def from_cents(cls, debt):
            return debt / 100 if debt > 100 else debt

    def function(request: Request):
        return {"p": risk(request.age, request.debt, request.plan)}

    given = [{"Age in years": each["age"], "debt": each["debt"], "plan": each["plan"]} for each in ROWS]
    predictor, requests = load(to_onnx(function, given[0])), [Request(**each) for each in given]

    assert_results(predictor.predict(requests), function, requests)
    assert_results(predictor.predict(given), function, requests)
    with pytest.raises(InputError, match="Give the dict that it was built from"):
        predictor.predict(Request(**{**given[0], "debt": 1e6}))


@pytest.mark.parametrize("container", [list, np.array])
def test_a_flat_list_is_one_row(container):
    def function(values):
        return {"p": MODEL.predict_proba(np.array(values).reshape(1, -1))[0, 1]}

    predictor = load(to_onnx(function, container(X[0].tolist())))

    for one in (X[1], X[1].tolist(), tuple(X[1]), X[1:2], X[1:2].tolist()):
        assert_results(predictor.predict(one), function, X[1:2])
    assert_results(predictor.predict(X[:9].tolist()), function, X[:9])
    with pytest.raises(InputError, match="has 3 values, and the file takes 2"):
        predictor.predict([1.0, 2.0, 3.0])


def test_a_function_of_one_value_takes_that_value():
    def function(age):
        return {"p": risk(age, 0.5, "pro")}

    predictor = load(to_onnx(function, 0.5))

    assert_results(predictor.predict(0.25), function, [0.25])
    assert_results(predictor.predict([0.25, -1.0]), function, [0.25, -1.0])


def with_defaults(row):
    p = risk(row["age"], row.get("debt", 3.0), row.get("plan", "pro"))
    return {"p": p / 2 if "coupon" in row else p}


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"age": 1.0, "coupon": "a"}, "no key 'debt'.*the function's default"),
        ({"age": 1.0, "debt": 1.0}, "no key 'coupon'"),
        ({"age": 1.0, "debt": 1.0, "coupon": "a", "plan": "basic"}, "has the key 'plan'.*Export again"),
    ],
)
def test_a_record_of_another_shape_than_the_sample_gets_no_answer(record, message):
    sample = {"age": 0.5, "debt": 0.5, "coupon": "a"}
    onx = to_onnx(with_defaults, sample)

    with pytest.raises(RejectedRowError, match=f"Row 0.*{message}"):
        load(onx).predict(record)
    with pytest.raises(RejectedRowError, match=f"Row 1.*{message}"):
        load(onx).predict([sample, record])
    got = load(onx, on_invalid="nan").predict([record, {**sample, "id": 7}])["p"]
    np.testing.assert_allclose(got, [np.nan, with_defaults(sample)["p"]], rtol=1e-6)


def test_none_and_nan_in_a_record_do_not_stand_for_each_other():
    def function(row):
        debt = 0.0 if row["debt"] is None else row["debt"]
        return {"p": risk(row["age"] * 2, debt, "pro") + debt}

    predictor, row = load(to_onnx(function, [{"age": 0.5, "debt": 0.5}, {"age": 0.5, "debt": None}])), ROWS[0]
    missing = {"age": np.nan, "debt": None}

    assert_results(predictor.predict(missing), function, [missing])
    assert_results(predictor.predict(pa.table({"age": [None, 0.5], "debt": [None, 0.5]})[:1]), function, [missing])
    with pytest.raises(RejectedRowError, match=r"'age' holds None.*Give a number, or NaN"):
        predictor.predict({**row, "age": None})
    with pytest.raises(RejectedRowError, match=r"Row 1.*'debt' holds NaN.*Give a number, or None"):
        predictor.predict([row, {**row, "debt": np.nan}])


def test_missing_text_in_a_record_is_none_and_not_empty_text():
    def function(row):
        return {"p": risk(row["age"], 0.0, "pro") + (1 if row["note"] is None else 2 if row["note"] == "" else 3)}

    rows = [{"age": 0.5, "note": each} for each in ("a", None, "")]
    predictor = load(to_onnx(function, rows[0]))

    assert_results(predictor.predict(rows), function, rows)
    for row in rows:
        assert_results(predictor.predict(row), function, [row])


@pytest.mark.parametrize(
    "change",
    [{"takes": "rows"}, {"keys": [[]]}, {"keys": [["a", "b"]]}, {"absent_keys": [1]}, {"files": [{}]}, {"name": None}],
)
def test_a_damaged_description_of_the_function_is_refused(change):
    onx = onnx.load_from_string(exported().SerializeToString())
    (entry,) = (each for each in onx.metadata_props if each.key == metadata.KEY)
    fields = json.loads(entry.value)
    entry.value = json.dumps({**fields, "function": fields["function"] | change})

    with pytest.raises(InputError, match="metadata"):
        load(onx)


def test_serving_a_function_imports_no_table_or_model_library(tmp_path):
    onnx.save(to_onnx(nested, as_order(**ROWS[0])), tmp_path / "f.onnx")
    code = f"""
import sys, skl2onnx_ext
got = skl2onnx_ext.load(sys.argv[1], on_invalid="nan").predict([{as_order(**ROWS[1])}, {{}}])
print(got["p"][0], *{{"pandas", "sklearn", "scipy", "pydantic"}} & set(sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", code, tmp_path / "f.onnx"], capture_output=True, check=True)

    assert float(done.stdout) == pytest.approx(nested(as_order(**ROWS[1]))["p"])


@pytest.fixture
def command(tmp_path, monkeypatch):
    def run(onx, line, status=0):
        onnx.save(onx, "f.onnx")
        result = CliRunner().invoke(main, line.split())
        assert result.exit_code == status, result.output
        return result.output

    monkeypatch.chdir(tmp_path)
    pd.DataFrame(ROWS).to_csv("rows.csv", index=False)
    return run


def test_the_command_writes_each_result_with_its_name_and_type(command):
    shown = command(exported(), "predict f.onnx rows.csv -o out.parquet --keep age --keep plan")
    command(exported(), "predict f.onnx rows.csv -o out.csv")

    table = pd.read_parquet("out.parquet")
    assert list(table)[:2] == ["age_in", "plan"] and "is named 'age_in'" in shown
    assert table["age_in"].astype(float).tolist() == [each["age"] for each in ROWS]
    for frame in (table, pd.read_csv("out.csv", dtype={"label": str}).replace({"'=high": "=high"})):
        frame = frame.assign(label=frame["label"].astype(object))
        got = {name: frame.filter(regex=rf"^{name}(_\d)?$").to_numpy().squeeze() for name in score(ROWS[0])}
        assert_results(got, score, ROWS)


def test_the_command_leaves_the_cells_of_a_rejected_row_empty(command):
    pd.DataFrame([UNKNOWN, *ROWS]).to_csv("rows.csv", index=False)

    shown = command(exported(), "predict f.onnx rows.csv -o out.parquet --on-invalid nan")

    assert pd.read_parquet("out.parquet").isna().sum(axis=1).tolist() == [6, *[0] * len(ROWS)]
    assert "no answer: 1 of 41" in shown


def test_an_empty_result_is_no_rejection_and_no_rows_give_the_header(command):
    onx = to_onnx(lambda row: {"flagged": risk(**row) > 0.3, "why": "risk" if risk(**row) > 0.3 else ""}, ROWS[0])
    Path("none.csv").write_text("age,debt,plan\n", encoding="utf-8")

    assert "no answer" not in command(onx, "predict f.onnx rows.csv -o out.parquet")
    assert pd.read_parquet("out.parquet")["flagged"].tolist() == [risk(**each) > 0.3 for each in ROWS]
    command(onx, "predict f.onnx none.csv -o out.csv")
    assert Path("out.csv").read_text(encoding="utf-8-sig") == '"flagged","why"\n'


def test_a_table_with_a_key_whose_default_is_built_in_is_refused(command):
    onx = to_onnx(with_defaults, {"age": 0.5, "debt": 0.5})

    assert "has the column 'plan'" in command(onx, "predict f.onnx rows.csv -o out.csv", 2)
    for table in (pd.DataFrame(ROWS), pd.DataFrame(ROWS[:1])):
        with pytest.raises(InputError, match="has the column 'plan'"):
            load(onx).predict(table)


class Interval:
    def __init__(self):
        self.model = lgbm().fit(pd.DataFrame(X, columns=["age", "debt"]), Y)

    def predict(self, frame):
        middle = self.model.predict(frame[["age", "debt"]])
        return pd.DataFrame({"low": middle - 1, "high": middle + 1})


def test_the_targets_of_a_wrapper_name_its_columns(command):
    onx = to_onnx(Interval(), pd.DataFrame(ROWS[:1]))

    command(onx, "predict f.onnx rows.csv -o out.csv")

    assert list(pd.read_csv("out.csv")) == ["prediction_low", "prediction_high"]
    assert "Targets, in order: ['low', 'high']" in command(onx, "inspect f.onnx")


def test_inspect_shows_the_function_its_results_and_its_files(command):
    joblib.dump(MODEL, "model.joblib")

    def from_disk(row):
        return {"age": joblib.load("model.joblib").predict_proba([[row["age"], row.get("debt", 0.0)]])[0, 1]}

    onx = to_onnx(from_disk, {"age": 0.5})

    function = json.loads(command(onx, "inspect f.onnx --json"))["function"]
    assert (function["name"], function["results"]) == ("from_disk", {"age": "age_out"})
    shown = command(onx, "inspect f.onnx")
    assert all(each in shown for each in ("'from_disk'", "{'age': 'age_out'}", "'model.joblib'", "['debt']"))


def test_the_categories_of_a_column_reach_catboost_through_text_methods():
    frame = pd.DataFrame({"age": X[:, 0], "town": np.array(["OSLO", "ROME", "BERN"])[classes(Y, 3)]})
    model = cat(cat_features=["town"]).fit(frame, Y)

    def function(row):
        return {"y": model.predict([[row["age"], row["town"].strip().upper()]])[0]}

    rows = [{"age": 0.5, "town": each} for each in ("oslo", " Rome", "BERN", "Riga")]
    onx = to_onnx(function, rows[0], options={"categories": {"town": ["OSLO", "ROME", "BERN"]}})

    assert_results(load(onx).predict(rows), function, rows)
