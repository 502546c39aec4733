"""`to_onnx(function, sample)`: how a function is called, what it returns, and where its models are."""

import dataclasses
import datetime
import enum
import functools
import hashlib
import json
import logging
import os
import pickle
import random
import time
import urllib.request
from typing import Literal, NamedTuple

import joblib
import numpy as np
import pandas as pd
import pytest
import xgboost
from function_support import NUMBERS, customers, exported_function, fitted, outputs_of
from skl2onnx import to_onnx
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.preprocessing import LabelEncoder
from support import cat, lgbm, plans, run, xgb

from skl2onnx_ext import ExportError, InputError, OptionError, load, verify

TABLE = customers()
RECORDS = TABLE.to_dict("records")[:25]
_lazy = None


def vector(record):
    return [[record[name] for name in NUMBERS]]


class Service:
    def __init__(self, model):
        self.__model = model

    def score(self, df):
        return self.__model.predict(df[NUMBERS].values)

    __call__ = score


@pytest.fixture(scope="module")
def m():
    return fitted()


@pytest.mark.parametrize("kind", ["function", "partial", "method", "object", "method of an estimator"])
def test_any_callable_is_a_model(m, kind):
    def function(df, scale=2.0):
        return scale * m.lgbm.predict(df[NUMBERS].to_numpy())

    model, X = {
        "function": (function, TABLE),
        "partial": (functools.partial(function, scale=3), TABLE),
        "method": (Service(m.lgbm).score, TABLE),
        "object": (Service(m.lgbm), TABLE),
        "method of an estimator": (m.binary.predict_proba, TABLE[NUMBERS].to_numpy(float)),
    }[kind]
    onx = to_onnx(model, X[:1], options={"zipmap": False})

    assert [each.name for each in onx.graph.output] == ["variable"]
    np.testing.assert_allclose(load(onx).predict(X), model(X), rtol=1e-5)
    assert verify(model, onx, X).ok


def test_the_python_model_of_mlflow(m):
    pyfunc = pytest.importorskip("mlflow.pyfunc")

    with pytest.warns(UserWarning):

        class Risk(pyfunc.PythonModel):
            def predict(self, context, model_input, params=None):
                return pd.DataFrame({"risk": m.binary.predict_proba(model_input[NUMBERS].values)[:, 1]})

    got = load(to_onnx(Risk(), TABLE[:1])).predict(TABLE)

    np.testing.assert_allclose(got["risk"], Risk().predict(None, TABLE)["risk"], rtol=1e-5)


def test_a_function_of_one_record_gives_a_file_for_batches(m):
    def score(customer):
        row = pd.DataFrame([customer])
        row["income"] = row["income"].clip(upper=70)
        p = m.binary.predict_proba(m.scaler.transform(row[NUMBERS].values) * 20 + 40)[0, 1]
        return {"probability": p, "decision": "review" if p > 0.37 else "accept", "band": int(p * 5), "high": p > 0.5}

    onx, want = to_onnx(score, RECORDS[0]), pd.DataFrame(map(score, TABLE.to_dict("records")))
    probability, decision, band, high = (each.ravel() for each in run(onx, TABLE))

    assert outputs_of(onx) == {
        **{"probability": ("float", 1), "decision": ("text", 1), "band": ("int64", 1), "high": ("bool", 1)}
    }
    np.testing.assert_allclose(probability, want["probability"], rtol=1e-5)
    assert [decision.tolist(), band.tolist(), high.tolist()] == want.iloc[:, 1:].T.values.tolist()
    assert verify(score, onx, RECORDS, made_up_rows=False).ok


def test_verify_finds_another_function(m):
    def score(customer, threshold):
        return {"high": float(m.lgbm.predict(vector(customer))[0]) > threshold, "version": "7"}

    onx = to_onnx(functools.partial(score, threshold=6), RECORDS[0])

    assert onx.SerializeToString() == to_onnx(functools.partial(score, threshold=6), RECORDS[0]).SerializeToString()
    assert verify(functools.partial(score, threshold=6), onx, TABLE).ok
    assert not verify(functools.partial(score, threshold=6.3), onx, TABLE, made_up_rows=False).ok
    with pytest.raises(InputError, match="exported from a function"):
        verify(m.lgbm, onx, TABLE)


@dataclasses.dataclass(frozen=True)
class Customer:
    age: int
    income: float
    visits: float


def test_the_ways_of_taking_one_row(m):
    numbers = [{name: each[name] for name in NUMBERS} for each in RECORDS]

    def by_name(age, income, visits=0.0):
        return m.lgbm.predict([[age, income, visits]])[0]

    def annotated(customer: Customer):
        return by_name(**dataclasses.asdict(customer))

    async def nested(event):
        return by_name(event["person"]["age"], *event["counts"])

    exported_function(by_name, numbers)
    exported_function(annotated, [Customer(**each) for each in numbers])
    exported_function(nested, [{"person": {"age": a}, "counts": rest} for a, *rest in map(dict.values, numbers)])
    exported_function(lambda row: by_name(row["age"], row.income), [pd.Series(each) for each in numbers])
    exported_function(lambda values: by_name(*values), [list(each.values()) for each in numbers])
    exported_function(lambda x: m.lgbm.predict(x.reshape(1, -1)).item(), list(TABLE[NUMBERS].to_numpy(float)))


def test_a_function_of_a_table_may_score_only_its_first_row(m):
    def first(df):
        return {"amount": m.lgbm.predict(df[NUMBERS].values)[0], "is_old": "yes" if df["age"].iloc[0] > 50 else "no"}

    def against_first(df):
        return m.lgbm.predict(df[NUMBERS].values) - m.lgbm.predict(df[NUMBERS].values)[0]

    def centered(df):
        return m.lgbm.predict((df[NUMBERS] - df[NUMBERS].mean() + 40).values)[0]

    assert verify(first, exported_function(first, TABLE[:20]), TABLE, made_up_rows=False).ok
    for function in (against_first, centered):
        with pytest.raises(ExportError, match="served with it"):
            to_onnx(function, TABLE[:1])


def test_a_list_of_records_is_a_table_or_several_samples(m):
    def of_all(records):
        return [{"amount": float(each)} for each in m.lgbm.predict(pd.DataFrame(records)[NUMBERS].values)]

    def of_one(record):
        return of_all([record])[0]

    for function, takes in ((of_all, "records"), (of_one, "record")):
        predictor = load(to_onnx(function, RECORDS[:3]))
        assert predictor.metadata["function"]["takes"] == takes
        np.testing.assert_allclose(predictor.predict(RECORDS)["amount"], pd.DataFrame(of_all(RECORDS))["amount"], 1e-5)


def test_dates_in_a_record_as_text_and_as_objects(m):
    def score(joined, last_seen):
        days = (last_seen - datetime.datetime.strptime(joined, "%Y-%m-%d")).days
        return m.lgbm.predict([[days / 10, 40, last_seen.weekday()]])[0]

    rows = [{"joined": f"2023-0{i}-11", "last_seen": datetime.datetime(2024, i, 3 * i)} for i in range(1, 9)]

    exported_function(score, rows)


def test_annotations_widen_the_inputs(m):
    def score(age: int, income: float, visits: int | None = None):
        return m.lgbm.predict([[age, income, 4 if visits is None else visits]])[0]

    rows = [{"age": 30, "income": 40, "visits": 2}, {"age": 30, "income": 12.5, "visits": None}]
    onx = exported_function(score, rows)

    assert [each.type.tensor_type.elem_type for each in onx.graph.input] == [7, 11, 11]


class Verdict(NamedTuple):
    amount: float
    plan: str


@dataclasses.dataclass
class Reply:
    amount: float
    is_large: bool = False

    def __post_init__(self):
        self.is_large = self.amount > 6


class Level(enum.Enum):
    LOW, HIGH = "low", "high"


def test_a_list_of_instances_whose_field_is_an_enumeration(m):
    @dataclasses.dataclass
    class Order:
        income: float
        level: Level

    def score(orders: list[Order]):
        return [m.lgbm.predict([[70 if each.level is Level.HIGH else 20, each.income, 1]])[0] for each in orders]

    orders = [Order(each["income"], Level.HIGH if each["member"] else Level.LOW) for each in RECORDS]

    np.testing.assert_allclose(load(to_onnx(score, orders[:1])).predict(orders), score(orders), rtol=1e-5)


RESULTS = {
    "a named tuple": (lambda x, r: Verdict(x, r["plan"]), {"amount": ("double", 1), "plan_out": ("text", 1)}),
    "a dataclass": (lambda x, r: Reply(x), {"amount": ("double", 1), "is_large": ("bool", 1)}),
    "a tuple": (lambda x, r: (int(x), f"{x:.1f} kg"), {"output_0": ("int64", 1), "output_1": ("text", 1)}),
    "a list": (lambda x, r: [x - 1, x + 1], {"variable": ("double", 2)}),
    "a frame": (
        lambda x, r: pd.DataFrame({"low": [x - 1], "label": "a"}),
        {"low": ("double", 1), "label": ("text", 1)},
    ),
    "a member": (lambda x, r: Level.HIGH if x > 6 else Level.LOW, {"variable": ("text", 1)}),
    "nested": (lambda x, r: {"a": {"b": x, "c": [1, 2]}}, {"a.b": ("double", 1), "a.c": ("int64", 2)}),
    "None at times": (lambda x, r: {"x": x, "n": 1 if x > 6 else None}, {"x": ("double", 1), "n": ("double", 1)}),
    "a key at times": (
        lambda x, r: {"x": x, **({"note": "large"} if x > 6 else {})},
        {"x": ("double", 1), "note": ("text", 1)},
    ),
}


@pytest.mark.parametrize("kind", RESULTS)
def test_results_keep_their_names_and_types(m, kind):
    make, outputs = RESULTS[kind]

    onx = exported_function(lambda record: make(float(m.lgbm.predict(vector(record))[0]), record), RECORDS)

    assert outputs_of(onx) == outputs


def test_a_frame_gives_its_new_and_changed_columns(m):
    def score(df):
        df["income"] = df["income"].clip(upper=50)
        df["grade"] = m.grades.predict(df[NUMBERS].values)
        df["band"] = pd.cut(df["age"], [0, 30, 100], labels=["young", "old"])
        return df

    onx, want = to_onnx(score, TABLE[:1].copy()), score(TABLE.copy())

    assert outputs_of(onx) == {"income_out": ("double", 1), "grade": ("text", 1), "band": ("text", 1)}
    assert {name: each.tolist() for name, each in load(onx).predict(TABLE).items()} == want[
        ["income", "grade", "band"]
    ].to_dict("list")


def test_a_loop_that_copies_text_into_its_result(m):
    def score(df):
        rows = [{"town": row["town"], "x": m.lgbm.predict([row[NUMBERS].tolist()])[0]} for _, row in df.iterrows()]
        return pd.DataFrame(rows)

    got, want = load(to_onnx(score, TABLE[:1])).predict(TABLE), score(TABLE)

    assert list(got.get("town", want["town"])) == want["town"].tolist()
    np.testing.assert_allclose(got["x"], want["x"], rtol=1e-5)


def test_large_integers_and_empty_text_pass_through(m):
    def score(record):
        return {
            "key": record["id"],
            "next": record["id"] + 1,
            "note": record["note"],
            "x": m.lgbm.predict([[1, 2, 3]])[0],
        }

    predictor = load(to_onnx(score, {"id": 5, "note": "a"}))
    got = predictor.predict({"id": 2**60 + 1, "note": ""})

    assert [got[name].tolist() for name in ("key", "next", "note")] == [[2**60 + 1], [2**60 + 2], [""]]


def test_a_row_for_which_it_returns_an_error_gets_no_answer(m):
    def score(record):
        if record["age"] > 70:
            return {"error": "too old"}
        try:
            code = m.plans.transform([record["plan"]])[0]
        except ValueError as error:
            return {"amount": 0.0, "problem": str(error)}
        return {"amount": m.lgbm.predict([[record["age"], record["income"], code]])[0]}

    predictor = load(exported_function(score, [each for each in RECORDS if each["age"] <= 70]))

    for change, cause in (({"age": 75}, "returns an error"), ({"age": 30, "plan": "gold"}, "message of an error")):
        with pytest.raises(InputError, match=cause):
            predictor.predict({**RECORDS[0], **change})


def test_pydantic_validates_and_converts_as_it_does_in_python(m):
    pydantic = pytest.importorskip("pydantic")

    class Request(pydantic.BaseModel):
        age: int = pydantic.Field(ge=21)
        income: float = pydantic.Field(alias="Income")
        plan: Literal["basic", "plus"]
        level: Level

        @pydantic.field_validator("income")
        @classmethod
        def capped(cls, value):
            return min(value, 45.0)

    class Response(pydantic.BaseModel):
        amount: float
        level: Level

    def score(payload):
        request = Request.model_validate(payload).model_copy()
        values = request.model_dump()
        x = m.lgbm.predict([[values["age"], request.income, 8 * (request.level is Level.HIGH)]])[0]
        return Response(amount=x, level=request.level if x > 6 else Level.LOW)

    levels = ["low", "high", "high", "none"] * 7
    rows = [
        {"age": r["age"], "Income": r["income"], "plan": r["plan"], "level": v}
        for r, v in zip(RECORDS, levels, strict=False)
    ]

    exported_function(score, rows, {"age": 30, "Income": 3.0, "plan": "plus", "level": "low"})


@pytest.mark.parametrize("way", ["joblib", "pickle", "lazy global", "cached", "load_model", "named by the row"])
def test_a_model_that_the_function_loads_is_read_once_and_named(m, tmp_path, way, monkeypatch):
    file = tmp_path / ("model.json" if way == "load_model" else "plus.pkl")
    m.xgb.save_model(file) if way == "load_model" else file.write_bytes(pickle.dumps(m.xgb))
    monkeypatch.setitem(globals(), "_lazy", None)

    def fill():
        global _lazy
        _lazy = joblib.load(file)

    def model_for(record):
        if way == "pickle":
            with open(os.path.join(tmp_path, "plus.pkl"), "rb") as stream:
                return pickle.load(stream)
        if way == "lazy global":
            return _lazy or fill() or _lazy
        if way == "load_model":
            model = xgboost.XGBRegressor()
            model.load_model(file)
            return model
        if way == "named by the row":
            return joblib.load(tmp_path / f"{record['plan']}.pkl")
        return cached() if way == "cached" else joblib.load(str(file))

    cached = functools.lru_cache(lambda: joblib.load(file))

    def score(record):
        if record["age"] > 50:
            return model_for(record).predict([[50, record["income"], 1]])[0]
        return model_for(record).predict(vector(record))[0]

    onx = exported_function(score, RECORDS[:8], {**RECORDS[0], "plan": "plus"}, options={"trees": "operator"})

    digest = hashlib.sha256(file.read_bytes()).hexdigest()
    assert load(onx).metadata["function"]["files"] == [{"name": file.name, "sha256": digest}]
    assert [(each["strategy"], each["models"]) for each in plans(onx)] == [("tree_operator", 1)]
    assert str(tmp_path).encode() not in onx.SerializeToString()


def test_a_cached_loader_gives_the_model_that_its_cache_holds(m):
    @functools.cache
    def trained(name):
        return RandomForestRegressor(3, random_state=np.random.RandomState()).fit(m.train[NUMBERS].values, m.y)

    def score(record):
        return trained("amount").predict(vector(record))[0]

    score(RECORDS[0])
    exported_function(score, RECORDS[:8])

    assert trained.cache_info().currsize == 1


def test_options_reach_its_models(m):
    X = TABLE[["age", "town"]]
    towns, model = list(X["town"].unique()), cat(cat_features=["town"]).fit(X, m.y[: len(X)])

    def score(age, town):
        return model.predict(pd.DataFrame([{"age": age, "town": town}]))[0] + m.lgbm.predict([[age, 1, 1]])[0]

    options = {"categories": {"town": towns}, "precision": "double", type(m.lgbm): {"trees": "tensor"}}
    onx = exported_function(score, X.to_dict("records"), options=options)

    assert load(onx).metadata["options"][""]["precision"] == "double"
    assert any(each["strategy"] != "tree_operator" for each in plans(onx))
    with pytest.raises(OptionError, match="offset"):
        to_onnx(score, {"age": 1, "town": "Oslo"}, options={**options, "offset": True})


def test_the_export_changes_none_of_its_state(m):
    history, counts = [], {"calls": 0}

    def score(record):
        counts["calls"] += 1
        history.append(record.pop("plan"))
        return m.lgbm.predict(vector(record))[0]

    sample = dict(RECORDS[0])
    to_onnx(score, sample)

    assert (history, counts, sample) == ([], {"calls": 0}, RECORDS[0])


@pytest.mark.parametrize("threshold", [0.3, 0.7])
def test_a_share_of_votes_that_lies_on_the_threshold_keeps_its_decision(m, threshold):
    model = RandomForestClassifier(10, random_state=0).fit(m.train[NUMBERS].values, m.is_high)

    def score(df):
        p = model.predict_proba(df[NUMBERS].values)[:, 1]
        return {"above": p > threshold, "from": p >= threshold, "percent": (100 * p).astype(int)}

    X = customers(2000)
    got = load(to_onnx(score, X)).predict(X)

    assert (got["from"] != got["above"]).any()
    for name, want in score(X).items():
        np.testing.assert_array_equal(got[name], want)


def test_a_result_that_lies_between_two_roundings_may_take_either(m):
    model = RandomForestRegressor(10, random_state=0).fit(m.train[NUMBERS].values, m.y.round(2))

    def score(df):
        return {
            "mean": model.predict(df[NUMBERS].values).round(2),
            "p": m.binary.predict_proba(df[NUMBERS])[:, 1].round(5),
        }

    X = customers(3000)
    onx = to_onnx(score, X)

    assert verify(score, onx, X).ok
    np.testing.assert_allclose(load(onx).predict(X)["mean"], score(X)["mean"], atol=0.0101, rtol=0)


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_training_rows_reach_their_leaves_behind_a_step_that_rounds(m, is_wrapped):
    X = m.train[NUMBERS].to_numpy(np.float32)
    pca = PCA(2).fit(X)
    model = xgb().fit(pca.transform(X), m.y)

    class Wrapper:
        def predict(self, rows):
            return model.predict(pca.transform(rows))

    onx = to_onnx(Wrapper() if is_wrapped else Wrapper().predict, X[:1])

    np.testing.assert_allclose(load(onx).predict(X), Wrapper().predict(X), rtol=1e-5)


def test_none_and_nan_get_their_own_answers_or_none(m):
    def score(record):
        income = 40 if record["income"] is None else record["income"]
        plan = record["plan"] or "basic"
        return m.lgbm.predict([[30 + len(plan), income, 1 + record["visits"]]])[0], income > 30

    record = {"income": 3.0, "visits": 2.0, "plan": "pro"}
    changes = [{}, {"income": None}, {"visits": np.nan}, {"visits": None}, {"plan": None}, {"plan": ""}]
    predictor = load(exported_function(score, [{**record, **each} for each in changes]))

    with pytest.raises(InputError, match="income"):
        predictor.predict({**record, "income": np.nan})
    exported_function(score, [{**record, "income": np.nan}, record])


@pytest.mark.parametrize("way", ["get", "merged", "frame", "parameter"])
def test_a_key_that_the_sample_lacks_is_not_ignored(m, way):
    def by_name(age, income, visits=3):
        return m.lgbm.predict([[age, income, visits]])[0]

    function = {
        "get": lambda r: by_name(r["age"], r["income"], r.get("visits", 3)),
        "merged": lambda r: by_name(**{"visits": 3, **r}),
        "frame": lambda r: m.lgbm.predict(pd.DataFrame([r]).reindex(columns=NUMBERS, fill_value=3).values)[0],
        "parameter": by_name,
    }[way]
    predictor = load(exported_function(function, [{"age": 30, "income": 20.0}]))

    with pytest.raises(InputError, match="visits"):
        predictor.predict({"age": 30, "income": 20.0, "visits": 8})


def test_every_line_that_stands_in_the_way_is_reported_at_once(m):
    calls = []

    def score(df):
        calls.append(1)
        df = df.dropna()
        df["income"] = df["income"] - df["income"].mean()
        df["visits"] = df["visits"].shift(1)
        df["age"] = df["age"] + random.random()
        rate = json.load(urllib.request.urlopen("http://127.0.0.1:9/rate"))
        return {"x": m.lgbm.predict(df[NUMBERS].values), "at": time.time()}, rate

    with pytest.raises(ExportError) as caught:
        to_onnx(score, TABLE[:1])

    first, lines = score.__code__.co_firstlineno, str(caught.value).splitlines()
    assert lines[0].startswith("Cannot export the function score: ")
    causes = ["drops or repeats rows", "at training time", "reads other rows", "is random", "outside the model"]
    for offset, cause in enumerate(causes, 2):
        assert any(f"line {first + offset} " in each and cause in each for each in lines), cause


def test_what_is_fitted_on_the_one_record_is_copied_with_a_warning():
    def score(record):
        row = pd.DataFrame([record])
        code = LabelEncoder().fit_transform(row["plan"])[0]
        other = row["town"].astype("category").cat.codes[0] + pd.factorize(row["plan"])[0][0]
        return record["age"] + code + other, len(pd.get_dummies(row, drop_first=True).columns)

    with pytest.warns(UserWarning, match="likely bug") as caught:
        exported_function(score, RECORDS[:5])

    assert sum("likely bug" in str(each.message) for each in caught) == 4


def test_the_clock_may_be_logged_but_not_returned(m):
    def score(record, is_returned):
        start = time.perf_counter()
        x = m.lgbm.predict(vector(record))[0]
        seconds = round(time.perf_counter() - start, 3)
        print(f"{x:.2f} in {seconds} s")
        return {"x": x, "seconds": seconds if is_returned else 0}

    exported_function(functools.partial(score, is_returned=False), RECORDS[:3])
    with pytest.raises(ExportError, match="reads the clock"):
        to_onnx(functools.partial(score, is_returned=True), RECORDS[0])


def test_a_message_need_not_be_traceable(m):
    def score(df):
        logging.getLogger(__name__).debug("got %s", df.to_csv())
        if unknown := sorted(set(df["plan"]) - set(m.plans.classes_)):
            raise ValueError(f"{', '.join(unknown)} in {df['plan'].str.encode('utf-8')}")
        return m.lgbm.predict(df[NUMBERS].values)

    exported_function(score, TABLE[:8].assign(plan=["pro", "gold", None, "basic"] * 2))


def test_a_function_that_writes_a_file_is_refused_before_it_runs(m, tmp_path):
    def score(record):
        x = m.lgbm.predict(vector(record))[0]
        with open(tmp_path / "log.txt", "a") as log:
            log.write(f"{x}\n")
        return x

    for sample in (RECORDS[0], RECORDS[:2]):
        with pytest.raises(ExportError, match="outside the model"):
            to_onnx(score, sample)
    assert not (tmp_path / "log.txt").exists()


@pytest.mark.parametrize(
    ("function", "sample", "message"),
    [
        (lambda record, model: 1, {"age": 1}, "functools.partial"),
        (lambda record: 1, {"age": None}, "its type is not known"),
        (lambda record: 1, {}, "has no values"),
        (lambda record: None, {"age": 1}, "returns no value"),
        (lambda record: record["agee"], {"age": 1}, "KeyError"),
        (lambda record: 1, [{"age": 1}, {"income": 1}], "same keys"),
        (lambda df: df, object(), "The sample must be"),
        (lambda df: df, None, "sample"),
        (lambda df: {"rows": len(df)}, TABLE, "count of rows"),
        (lambda r: fitted().plans.fit_transform([r["plan"]]), RECORDS[0], "fits on the rows"),
    ],
)
def test_bad_functions_and_samples_get_their_cause(function, sample, message):
    with pytest.raises(ExportError, match=message):
        to_onnx(function, sample)


def test_an_estimator_still_takes_no_record():
    with pytest.raises(InputError, match="The sample must be"):
        to_onnx(lgbm().fit(TABLE[NUMBERS], TABLE["age"]), RECORDS[0])


def test_a_wrapper_names_its_targets_and_may_decode_its_labels(m):
    class Interval:
        def predict(self, X):
            return pd.DataFrame({"lower": m.lgbm.predict(X) - 1, "upper": m.lgbm.predict(X) + 1})

    class Named:
        def predict(self, X):
            return m.plans.inverse_transform(m.binary.predict(X))

    X = TABLE[NUMBERS].to_numpy(float)
    onx = to_onnx(Interval(), X[:1])

    assert outputs_of(onx) == {"variable": ("double", 2)} and load(onx).metadata["targets"] == ["lower", "upper"]
    assert load(to_onnx(Named(), X[:1])).predict(X).tolist() == Named().predict(X).tolist()
