"""Models, and the records that every client is tried on. The expected results never come from our own predictor."""

import json
from datetime import datetime
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax
from shared_records import Case, Request, as_json, requests_for
from skl2onnx import to_onnx
from skl2onnx.common.data_types import DoubleTensorType
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.ensemble import IsolationForest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from support import CLASSIFIERS, classes, forest, lgbm, numbers, shops

from skl2onnx_ext import MultiOutput
from skl2onnx_ext.onnx_utils.protos import live_nodes

OSLO = "Europe/Oslo"
RELEASED = Path(__file__).parent / "released"


def exported(model, sample, **options):
    return to_onnx(model, sample, options=options or None).SerializeToString()


def changed(record, *pairs):
    """For each pair of a column and a value: the column, and the record with that value."""
    return [(column, {**record, column: value}) for column, value in pairs]


def variants(record, *pairs):
    return [record, *(each for _, each in changed(record, *pairs))]


def without(record, column):
    return {key: value for key, value in record.items() if key != column}


def by_class(labels, values):
    return dict(zip(labels.tolist(), values, strict=True))


def classified(model, X):
    rows = zip(model.predict(X), model.predict_proba(X), strict=True)
    return [{"label": label, "probabilities": by_class(model.classes_, values)} for label, values in rows]


def predicted(model, X):
    return [{"prediction": each} for each in model.predict(X)]


def rows_of(frame):
    return [dict(zip(frame, row, strict=True)) for row in zip(*(frame[name].tolist() for name in frame), strict=True)]


# A pipeline with dates, text, gaps and rejected rows

ORDER = {"placed": "2024-07-01T09:30:00+02:00", "plan": "plus", "town": "Zürich", "unit price": 7.5, "items": 3}
ORDER |= {"gift": False, "id": "a1"}


def with_calendar(orders):
    placed = orders["placed"].dt
    return orders.drop(columns=["placed", "id"]).assign(hour=placed.hour, weekday=placed.dayofweek)


def as_orders(records):
    frame = pd.DataFrame([{key.replace("_", " "): value for key, value in each.items()} for each in records])
    frame = frame.reindex(columns=list(ORDER)).astype({"unit price": float, "id": str})
    placed = pd.to_datetime(frame["placed"], format="ISO8601", utc=True).dt.tz_convert(OSLO)
    return frame.assign(placed=placed, town=frame["town"].astype(object).where(frame["town"].notna(), np.nan))


@cache
def order_model():
    rng, n = np.random.default_rng(0), 600
    columns = {
        "placed": pd.date_range("2024-01-01", periods=n, freq="13h", tz=OSLO).where(rng.random(n) > 0.1),
        "plan": rng.choice(["basic", "plus", "新"], n).astype(object),
        "town": rng.choice(np.array(["Oslo", "Zürich", "007", np.nan], object), n),
        "unit price": np.where(rng.random(n) < 0.2, np.nan, rng.gamma(2, 5, n)),
        "items": rng.integers(1, 9, n),
        "gift": rng.random(n) < 0.5,
        "id": "a0",
    }
    X = pd.DataFrame(columns)
    score = X["placed"].dt.hour.fillna(30) / 6 + (X["plan"] == "plus") + 2 * X["town"].isna() - (X["town"] == "007")
    score += X["unit price"].fillna(-9) / 9 + X["items"] / 4 + X["gift"]
    encoders = [(OneHotEncoder(), ["plan"]), (OneHotEncoder(handle_unknown="ignore"), ["town"])]
    steps = FunctionTransformer(with_calendar), make_column_transformer(*encoders, remainder="passthrough")
    labels = np.array(["<b>low</b>", "mid", "höch"])[classes(score, 3)]
    return make_pipeline(*steps, CLASSIFIERS["lgbm"]()).fit(X, labels), X


def order_results(model, records):
    return classified(model, as_orders(records))


def orders(**options):
    model, X = order_model()
    dates = ["2024-01-15T23:59:59.999999+01:00", "2024-03-31T03:00:00+02:00", "2024-10-27T02:30:00+01:00", None]
    good = variants(
        ORDER,
        *[("placed", each) for each in dates],
        *[("town", each) for each in (None, "007", "7", "Atlantis", "😀")],
        *[("unit price", each) for each in (None, 12, -0.0, 1e30)],
        *[("plan", "新"), ("items", 8.0), ("items", True), ("gift", True), ("gift", 1), ("id", None), ("unknown", [1])],
    )
    good += [without(ORDER, "id"), dict(reversed(ORDER.items()))]
    raises = changed(ORDER, ("plan", "gold"), ("plan", None), ("plan", ""), ("placed", "2024-02-30"))
    refused = changed(
        ORDER,
        *[("placed", each) for each in ("2024-07-01T07:30:00Z", "2024-07-01T09:30:00+01:00", "01/07/2024", True)],
        *[("town", each) for each in (7, True, "\ufdd1", ["Oslo"], {"name": "Oslo"})],
        *[("unit price", each) for each in ("7.5", "", "NaN", [7.5])],
        *[("items", each) for each in (None, "3", 2.5, 2**63, 1e300)],
        *[("gift", each) for each in (None, "True", "false", 2)],
    )
    either = changed(ORDER, ("town", "Oslo\0x"))
    python = partial(order_results, model)
    rewritten = {**without(ORDER, "unit price"), "unit_price": 30.0}
    requests = [Request([rewritten], as_json(python([rewritten])))]
    requests += [Request([ORDER, without(ORDER, name)], None, 1, name) for name in ("unit price", "town", "placed")]
    if options.get("on_invalid") == "nan":
        (answer,), bad = as_json(python([ORDER])), [record for _, record in raises + refused]
        none = dict.fromkeys(answer)
        requests += [Request([ORDER, *bad, ORDER], [answer, *[none] * len(bad), answer]), Request(bad[-1:], [none])]
        raises = refused = either = []
    requests += requests_for(python, good, raises=raises, refused=refused, either=either)
    return Case(exported(model, X[:1], **options), requests)


# Dates. Each function gives back what it reads, so that an hour's error cannot hide between two splits.


def clock(when):
    return {"year": when.dt.year, "day": when.dt.dayofyear, "hour": when.dt.hour, "minute": when.dt.minute}


def minutes_since(start, when):
    return {"minutes": (when - start) // pd.Timedelta(minutes=1)}


def dates(read, zone, good, refused, either=()):
    def function(table):
        return pd.DataFrame(read(table["when"]))

    def python(records):
        parsed = [pd.Series([each["when"]]).map(partial(parse_date, zone=zone)) for each in records]
        frames = [function(pd.DataFrame({"when": each})) for each in parsed]
        return [rows_of(each.astype("Int64").astype(object).where(each.notna(), None))[0] for each in frames]

    sample = pd.DataFrame({"when": pd.to_datetime(["2024-01-01 12:00", None]).tz_localize(zone)})
    refused, either = ([("when", {"when": each}) for each in texts] for texts in (refused, either))
    requests = requests_for(python, [{"when": each} for each in good], refused=refused, either=either)
    return Case(exported(function, sample), requests)


def parse_date(value, zone):
    if value in (None, ""):
        return pd.Series([None], dtype="M8[us]").dt.tz_localize(zone)[0]
    if isinstance(value, str) and value.startswith(("0001", "9999")):
        return datetime.fromisoformat(value)
    return pd.Timestamp(value, **{} if isinstance(value, str) else {"unit": "ms"})


NO_DATES = ["2024-13-01", "2023-02-29", "2024-01-01T24:00:01", "2024-01-01T10:60", "0000-01-01", "1/2/2024", "July 1"]
NO_DATES += ["2024-01-01T10:00+24:00", " 2024-01-01", "2024-01-01\n", "٢٠٢٤-01-01", "1719826200000"]
LOCAL_TIMES = ["2024-07-01", "2024-03-10T02:30", "2024-11-03 01:30:00", "2024-02-29T23:59:59.9999999", "2024-07-01T09"]
LOCAL_TIMES += ["1969-12-31T23:59:59.5", "1900-03-01T00:00:00", 1719826200000]
INSTANTS = [
    "2024-07-01T09:30:00Z",
    "2024-07-01T09:30:00.123-04:00",
    "2024-12-31T23:30+0545",
    "2024-07-01 09:30:00-00:30",
]
IN_OSLO = ["2024-03-31T01:59:59+01:00", "2024-03-31T03:00:00+02:00", "2024-10-27T02:30:00+02:00"]
IN_OSLO += ["2024-10-27T02:30:00+01:00", "2050-07-01T12:00:00+02:00", "1975-07-01T12:00:00+01"]
NOT_IN_OSLO = ["2024-03-31T02:30:00+01:00", "2024-10-27T03:00:00+02:00", "2050-07-01T12:00:00+01:00", *INSTANTS]
START = pd.Timestamp("2024-01-01")


def since_start(zone):
    return partial(minutes_since, START.tz_localize(zone))


def both(when):
    return clock(when) | since_start("+09:00")(when)


def in_utc(when):
    return clock(pd.to_datetime(when, utc=True))


def is_before_the_change(when):
    return {"before": (when < pd.Timestamp("2024-03-31T03:00", tz=OSLO)).astype(int)}


def durations_and_dates_in_text():
    def function(table):
        day = pd.to_datetime(table["day"], format="%d.%m.%Y")
        return pd.DataFrame({"seconds": table["wait"].dt.total_seconds(), "weekday": day.dt.dayofweek})

    def as_table(records):
        return pd.DataFrame(records).assign(wait=lambda table: pd.to_timedelta(table["wait"], unit="ms"))

    record = {"wait": 90_500, "day": "31.12.2024"}
    requests = requests_for(
        lambda records: rows_of(function(as_table(records))),
        variants(record, ("wait", None), ("wait", -1500.0), ("day", "29.02.2024"), ("day", None)),
        raises=changed(record, ("day", "2024-12-31"), ("day", "30.02.2024")),
        refused=changed(record, ("wait", "2024-01-01"), ("wait", "90500"), ("day", 20241231)),
    )
    return Case(exported(function, as_table([record])), requests)


# Text and numbers


def missing_and_empty_text(**options):
    """The model tells a missing value, empty text and the letters "nan" apart."""
    texts = ["a", "", np.nan, "nan", "None", "NA", " "]
    X = pd.DataFrame({"note": pd.Series(texts * 20, dtype=object)})
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), lgbm()).fit(X, np.arange(len(X)) % len(texts))

    def python(records):
        notes = [np.nan if each["note"] is None else each["note"] for each in records]
        return predicted(model, pd.DataFrame({"note": pd.Series(notes, dtype=object)}))

    good = [{"note": each} for each in ["a", "", None, "nan", "None", "NA", " ", "NaN", "a\ufdd0", "\ufeffa"]]
    refused = [("note", {"note": each}) for each in ["\ufdd0", "\ufdd1", "\ufdd2", "\ufdd3", "\ufdef", 1.5]]
    return Case(exported(model, X[:1], **options), requests_for(python, good, refused=refused))


def documents():
    texts = ["good film", "bad film", "très bon", "nan bread", ""]
    model = make_pipeline(CountVectorizer(), Ridge()).fit(texts, [1, -1, 2, 5, 0])
    good = [[each] for each in [*texts, "nan", "GOOD good " * 500]]
    requests = requests_for(
        lambda rows: predicted(model, [text for (text,) in rows]), good, refused=[("0", [None]), ("0", [5])]
    )
    return Case(exported(model, np.array(texts[:1], object)), requests)


def array_of_objects():
    X = np.array([["a", 1.5, 1], ["b", 2.5, 2], ["a", -1.0, 3], ["c", 4.0, 1]], object)
    columns = make_column_transformer((OneHotEncoder(), [0, 2]), remainder="passthrough")
    model = make_pipeline(columns, Ridge()).fit(X, [1, 2, 3, 5])
    good = [*X.tolist(), ["b", 1e-7, 2.0], ["b", 1e16, 3], ["c", 0.1 + 0.2, 1], ["c", 123456, 1]]
    requests = requests_for(lambda rows: predicted(model, np.array(rows, object)), good, refused=[("1", ["a", "x", 1])])
    return Case(exported(model, X[:1]), requests)


def integers():
    def function(table):
        return pd.DataFrame({"same": table["id"] + 0, "odd": table["id"] % 2 == 1, "sum": table["small"] + table["x"]})

    def as_table(records):
        return pd.DataFrame(records).astype({"id": np.int64, "small": np.int8, "x": np.float32})

    record = {"id": 5, "small": -128, "x": 0.1}
    requests = requests_for(
        lambda records: rows_of(function(as_table(records))),
        variants(record, *[("id", each) for each in (2**53 + 1, 2**63 - 1, 1 - 2**63)], ("small", 127), ("x", 2**60)),
        refused=changed(record, ("id", 2**63), ("id", 2**64), ("id", -1e19), ("id", "5"), ("small", 128), ("x", "1")),
    )
    return Case(exported(function, as_table([record])), requests)


def integers_in_a_matrix():
    def function(table):
        return table["id"] % 10 + table["x"]

    def python(records):
        return [{"prediction": each} for each in function(pd.DataFrame(records))]

    record = {"id": 5, "x": 0.5}
    refused = changed(record, ("id", 2**53 + 1), ("id", None), ("id", 0.5))
    requests = requests_for(python, variants(record, ("id", 2**53 - 1)), refused=refused)
    return Case(exported(function, pd.DataFrame([record]), inputs="matrix"), requests)


def odd_names(**options):
    names = ["__proto__", "constructor", "toString", "price (€)", "price ($)", "a.b", "0", "<i>新</i>", "it's"]
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(40, len(names))), columns=names)
    model = MultiOutput({name: LinearRegression().fit(X, X.sum(axis=1) + X[name]) for name in names[:2]})

    def python(records):
        rows = np.asarray(model.predict(pd.DataFrame(records)))
        return [{"prediction": dict(zip(names, row, strict=False))} for row in rows]

    good = rows_of(X[:2])
    refused = [(name, without(good[0], name)) for name in names[:5]] + changed(good[0], ("it's", "1"))
    raises = changed(good[0], ("__proto__", None), ("price (€)", None))
    return Case(exported(model, X[:1], **options), requests_for(python, good, raises=raises, refused=refused))


# Scoring functions of records


def decide(loan):
    if loan["customer"]["age"] < 18:
        raise ValueError("a minor")
    income = 100.0 if loan["income"] is None else loan["income"]
    burden = sum(loan["debts"]) / income * loan.get("weight", 1.0) + loan["fee"]
    is_known = loan["customer"]["town"] == "Oslo"
    return {"__proto__": burden, "accept": burden < 0.5, "why": "known" if is_known else "new", "pair": [income, 1.0]}


def nested_records(**options):
    loan = {"customer": {"age": 41, "town": "Oslo"}, "income": 130.0, "debts": [10.0, 20.0], "fee": 0.0}
    others = [{"age": 18, "town": each, "more": 1} for each in ("", None, "Rome")]
    good = variants(
        loan, ("income", None), ("debts", [70, 1.5]), ("note", "x"), *[("customer", each) for each in others]
    )
    raises = [("customer.age", {**loan, "customer": {"age": 17, "town": "Oslo"}}), ("fee", without(loan, "fee"))]
    raises += changed(loan, ("income", 0), ("fee", None), ("customer", None), ("debts", 3.0), ("fee", [1.0]))
    refused = changed(loan, ("debts", [1.0]), ("debts", [1.0, 2.0, 3.0]), ("weight", 2.0))
    refused += [("debts.1", {**loan, "debts": [1.0, "2"]}), ("town", {**loan, "customer": {"age": 41}})]
    flat = {"customer.age": 41, "customer.town": "Oslo", "income": 130.0, "debts.0": 10.0, "debts.1": 20.0, "fee": 0.0}
    answer = as_json(decide(loan))
    requests = [Request([flat, loan], [answer, answer])]
    if options:
        bad = [record for _, record in raises + refused]
        requests.append(Request([*bad, loan], [*[dict.fromkeys(answer)] * len(bad), answer]))
        raises = refused = []
    requests += requests_for(lambda records: [*map(decide, records)], good, raises=raises, refused=refused)
    return Case(exported(decide, loan, **options), requests)


def function_of_a_list():
    def function(values):
        return values[0] / values[1]

    requests = requests_for(lambda rows: [{"prediction": function(each)} for each in rows], [[1.0, 2.0], [3, -4]])
    return Case(exported(function, [1.0, 2.0]), [*requests, Request([[1.0, 2.0], [1.0, "2"]], None, 1, "1")])


# The kinds of result

X, Y = numbers(np.float64, targets=2)
TARGETS = np.column_stack([classes(Y[:, 0], 2), classes(Y[:, 1], 3) * 10])


def on_array(model, y, python, **options):
    model.fit(X, y)
    requests = requests_for(
        lambda rows: python(model, np.array(rows)), X[:4].tolist(), refused=[("4", [1, 2, 3, 4, "5"])]
    )
    return Case(exported(model, X[:1], **options), requests)


def labelled(labels, **options):
    return on_array(CLASSIFIERS["forest"](), np.array(labels)[classes(Y[:, 0], len(labels))], classified, **options)


def with_whole_classes(model, X):
    """JSON has one kind of number, so the class 1.0 has the key "1"."""
    rows = classified(model, X)
    return [row | {"probabilities": {int(key): p for key, p in row["probabilities"].items()}} for row in rows]


def by_target(model, X):
    rows = zip(model.predict(X), *model.predict_proba(X), strict=True)
    return [{"label": label, "probabilities": [*map(by_class, model.classes_, values)]} for label, *values in rows]


def named(**methods):
    def python(model, X):
        columns = [getattr(model, method)(X) for method in methods.values()]
        return [dict(zip(methods, row, strict=True)) for row in zip(*columns, strict=True)]

    return python


def with_raw_scores(model, X):
    rows = zip(model.predict(X), model.predict(X, raw_score=True), strict=True)
    return [{"label": label, "scores": by_class(model.classes_, values)} for label, values in rows]


def fixed_batch():
    model = lgbm().fit(X, Y[:, 0])
    file = to_onnx(model, initial_types=[("X", DoubleTensorType([3, 5]))])
    return Case(file.SerializeToString(), [Request(X[:3].tolist(), as_json(predicted(model, X[:3])))])


def offsets(**options):
    """As in a request to the service, each record has its offset."""
    frame, y = shops()
    model, rows = lgbm().fit(frame, y), frame[:3].assign(offset=[1.0, -2.0, 0.5])
    results = [{"prediction": each} for each in model.predict(frame[:3]) + rows["offset"]]
    records = rows_of(rows)
    bad = [without(records[0], "offset"), records[0] | {"offset": "1"}, records[0] | {"offset": [1, 2]}]
    requests = [Request(records, results), *(Request([*records, each], None, 3, "offset") for each in bad)]
    return Case(exported(model, frame[:1], offset=True, **options), requests)


def offsets_in_lists():
    model, added = CLASSIFIERS["lgbm"]().fit(X, TARGETS[:, 1]), np.array([[0, 9.0, 0], [-1, 0, 2.5]])
    results = [
        {"label": model.classes_[each.argmax()], "probabilities": by_class(model.classes_, each)}
        for each in softmax(model.predict(X[:2], raw_score=True) + added, axis=1)
    ]
    return Case(exported(model, X[:1], offset=True), [Request(np.c_[X[:2], added].tolist(), as_json(results))])


def explained(n_classes, **options):
    """`reasons_for` is the first of two classes, toward which the negative values push."""
    frame, y = shops(missing=0.1)
    model, rows = CLASSIFIERS["lgbm"]().fit(frame, classes(y, n_classes)), frame[:12]
    results, records = as_json(classified(model, rows)), as_json(rows_of(rows))
    explanations = []
    for result, values in zip(results, model.predict(rows, pred_contrib=True), strict=True):
        parts = [(dict(zip(frame, each, strict=False)), each[-1]) for each in values.reshape(-1, frame.shape[1] + 1)]
        by_column, base = (
            parts[0] if n_classes == 2 else (by_class(model.classes_, x) for x in zip(*parts, strict=True))
        )
        explanation = {"contributions": by_column, "base_value": base} if "contributions" in options else {}
        if "reasons" in options:
            kept = [pair for pair in by_column.items() if pair[1] < 0 or "reasons_for" not in options]
            largest = sorted(kept, key=lambda pair: -abs(pair[1]))[: options["reasons"]]
            explanation["reasons"] = [{"column": column, "value": value} for column, value in largest]
        explanations.append(result | explanation)
    requests = [Request(records, results), Request(records, as_json(explanations), explain=True)]
    return Case(exported(model, frame[:1], **options), requests)


def with_broken_explanations():
    """The file loads only without the nodes that explain, so a client that passes spends nothing on those."""
    model, X = order_model()
    plain = to_onnx(model, X[:1])
    file = to_onnx(model, X[:1], options={"contributions": True, "reasons": 2})
    live, _ = live_nodes(file.graph.node, [each.name for each in plain.graph.output])
    assert sum(each.ByteSize() for each in live) < 1.1 * sum(each.ByteSize() for each in plain.graph.node)
    for node in [each for each in file.graph.node if each not in live]:
        node.op_type = "Broken"
    return Case(file.SerializeToString(), [Request([ORDER], as_json(order_results(model, [ORDER])))])


# Files of earlier releases, with the outputs that onnxruntime gave when they were stored


def released(release, name):
    frame = shops(missing=0.1)[0]
    texts = shops(text=object)[0]
    days = pd.date_range("2024-01-01", periods=len(texts)).strftime("%Y-%m-%d")
    frames = dict.fromkeys(["frame", "accelerated", "contributions", "matrix", "flat"], frame)
    frames |= {"categories": texts, "dates": texts.assign(day=days)}
    outputs = json.loads((RELEASED / release / "expected.json").read_text(encoding="utf-8"))["outputs"][name]
    records = as_json(rows_of(frames[name]) if name in frames else X)[: len(outputs[0])]
    keys = {"frame": ["no", "yes"], "double": [0, 1, 2]}.get(name)
    results = []
    for first, *others in zip(*outputs, strict=True):
        if keys:
            results.append({"label": first, "probabilities": dict(zip(keys, others[0], strict=True))})
        elif name == "outliers":
            results.append({"label": first[0], "scores": others[0][0]})
        else:
            results.append({"prediction": first if first[1:] else first[0]})
    return Case((RELEASED / release / f"{name}.onnx").read_bytes(), [Request(records, as_json(results))])


CASES = {
    "orders": orders,
    "orders_flat": partial(orders, inputs="flat", zipmap="columns"),
    "orders_matrix": partial(orders, inputs="matrix", zipmap=False),
    "orders_accelerated": partial(orders, trees="accelerated"),
    "orders_skipping": partial(orders, on_invalid="nan"),
    "clock": partial(
        dates, clock, None, [*LOCAL_TIMES, *INSTANTS, None, ""], NO_DATES, ["20240701", "2024-07-01T0930"]
    ),
    "clock_in_oslo": partial(dates, clock, OSLO, [*IN_OSLO, *LOCAL_TIMES], NOT_IN_OSLO),
    "instants_without_zone": partial(dates, since_start(None), None, LOCAL_TIMES, INSTANTS),
    "instants_in_utc": partial(dates, since_start("UTC"), "UTC", INSTANTS + IN_OSLO, LOCAL_TIMES[:3]),
    "instants_at_an_offset": partial(dates, since_start("-03:30"), "-03:30", INSTANTS + IN_OSLO, LOCAL_TIMES[:3]),
    "instants_in_oslo": partial(
        dates, is_before_the_change, OSLO, ["2024-03-31T00:59:59Z", "2024-03-31T01:00:00Z", *INSTANTS], LOCAL_TIMES[:3]
    ),
    "clock_and_instants": partial(dates, both, "+09:00", ["2024-07-01T09:30+09:00"], [*INSTANTS, "2024-07-01"]),
    "taken_for_utc": partial(dates, in_utc, None, LOCAL_TIMES + INSTANTS, NO_DATES[:1]),
    "durations_and_dates_in_text": durations_and_dates_in_text,
    "missing_and_empty_text": missing_and_empty_text,
    "missing_and_empty_text_matrix": partial(missing_and_empty_text, inputs="matrix"),
    "documents": documents,
    "array_of_objects": array_of_objects,
    "integers": integers,
    "integers_in_a_matrix": integers_in_a_matrix,
    "odd_names": odd_names,
    "odd_names_flat": partial(odd_names, inputs="flat"),
    "nested_records": nested_records,
    "nested_records_skipping": partial(nested_records, on_invalid="nan"),
    "function_of_a_list": function_of_a_list,
    "boolean_labels": partial(labelled, [False, True]),
    "large_labels": partial(labelled, [-1, 2**53 + 1, 2**62 + 1], zipmap=False),
    "odd_labels": partial(labelled, ["", "__proto__", "1", "?"]),
    "float_labels": lambda: on_array(CLASSIFIERS["forest"](), TARGETS[:, 1] * 1.0, with_whole_classes),
    "raw_scores": lambda: on_array(CLASSIFIERS["lgbm"](), TARGETS[:, 1], with_raw_scores, raw_scores=True),
    "no_probabilities": lambda: on_array(LinearSVC(), TARGETS[:, 1], named(label="predict")),
    "targets_in_a_sequence": lambda: on_array(MultiOutputClassifier(CLASSIFIERS["lgbm"]()), TARGETS, by_target),
    "targets_of_a_forest": lambda: on_array(CLASSIFIERS["forest"](), TARGETS, by_target),
    "two_regressions": lambda: on_array(forest(), Y, predicted, decision_leaf=True),
    "transformer": lambda: on_array(StandardScaler(), None, named(prediction="transform")),
    "clusters": lambda: on_array(KMeans(3, random_state=0), None, named(label="predict", scores="transform")),
    "outliers": lambda: on_array(
        IsolationForest(n_estimators=5, random_state=0), None, named(label="predict", scores="decision_function")
    ),
    "fixed_batch": fixed_batch,
    "offset": offsets,
    "offset_flat": partial(offsets, inputs="flat"),
    "offsets_in_lists": offsets_in_lists,
    "contributions": partial(explained, 2, contributions=True),
    "contributions_by_class": partial(explained, 3, contributions=True, trees="accelerated"),
    "reasons": partial(explained, 2, reasons=3),
    "reasons_accelerated": partial(explained, 2, reasons=3, contributions=True, trees="accelerated"),
    "reasons_for_a_class": partial(explained, 2, reasons=4, reasons_for=0),
    "broken_explanations": with_broken_explanations,
    **{
        f"release_{path.parent.name}_{path.stem}": partial(released, path.parent.name, path.stem)
        for path in sorted(RELEASED.glob("*/*.onnx"))
    },
}
