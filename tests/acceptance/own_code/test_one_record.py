"""Code for one record: its frames and arrays of one row, and its many branches."""

import copy
import linecache
import math
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from function_support import NUMBERS, customers, exported_function, fitted
from hypothesis import given, settings
from hypothesis import strategies as st
from skl2onnx import to_onnx
from support import plans

from skl2onnx_ext import ExportError, load
from skl2onnx_ext.onnx_utils.protos import nodes_of

m = fitted()
RECORDS = customers(24).to_dict("records")
RECORDS += [{**RECORDS[1], "plan": "gold"}, {**RECORDS[2], "town": "Bern", "visits": 0.0}]
DUMMIES = ["age", "plan_basic", "plan_plus", "town_Oslo"]
CONSTRUCTS = {}


def construct(function):
    CONSTRUCTS[function.__name__] = function
    return function


def numbers(r):
    return np.array([r[name] for name in NUMBERS])


@construct
def ways_to_take_the_only_row(r):
    frame = pd.DataFrame(r, index=[0])
    frame["x"] = m.lgbm.predict(frame[NUMBERS].values)
    one = frame["x"]
    return one[0], one.iloc[-1], one.values[0], one.item(), frame.at[0, "x"], frame.iloc[0]["x"], one.tolist()[0]


@construct
def ways_to_make_the_only_row(r):
    frames = [
        pd.DataFrame({name: [r[name]] for name in NUMBERS}),
        pd.DataFrame([[r["age"], r["income"], r["visits"]]], columns=NUMBERS),
        pd.DataFrame(numbers(r).reshape(1, -1), columns=NUMBERS),
        pd.Series(r)[NUMBERS].to_frame().T,
        pd.DataFrame(0.0, index=[0], columns=NUMBERS),
        pd.DataFrame(columns=NUMBERS),
    ]
    frames[4].loc[0, "age"] = r["age"]
    frames[5].loc[0] = [r["age"], r["income"], 2]
    return m.lgbm.predict(np.vstack([each.to_numpy(float) for each in frames]))


@construct
def frames_that_are_transposed_stacked_and_aligned(r):
    empty = pd.DataFrame(columns=["extra", *NUMBERS])
    frames = [
        pd.DataFrame.from_dict(r, orient="index").T[NUMBERS],
        pd.DataFrame(np.insert(numbers(r), 0, 1)).transpose(),
        pd.concat([empty, pd.DataFrame([r])[NUMBERS]], ignore_index=True).fillna(2),
        pd.DataFrame([r]).align(empty, join="right", axis=1, fill_value=3)[0],
    ]
    return [each.to_numpy(float)[0, :3] @ [1, 10, 100] for each in frames]


@construct
def a_code_that_falls_back_to_its_text(r):
    row = {name: {"basic": 1, "plus": 2, "pro": 3}.get(each, each) for name, each in r.items()}
    return next(name for limit, name in ((40, "low"), (70, "high")) if row["age"] < limit), row["plan"] * 2.0


@construct
def statistics_of_one_row(r):
    frame = pd.DataFrame([r])[NUMBERS]
    frame = frame.fillna(frame.median()).dropna()
    return len(frame), frame.empty, frame["age"].mean(), frame.isna().any().any(), frame.shape, frame.sum(axis=1)[0]


@construct
def probabilities_by_class(r):
    p = m.grades.predict_proba([numbers(r)])[0]
    best = int(np.argmax(p))
    return m.grades.classes_[best], p[best], max(p), dict(zip(m.grades.classes_, p.round(3).tolist(), strict=True))


@construct
def several_rows_made_from_one(r):
    x = np.tile(numbers(r), (3, 1))
    x[1:, 1] *= [1.1, 0.9]
    return m.lgbm.predict(x) - m.lgbm.predict(x[:1])[0]


@construct
def a_vector_that_is_filled_in(r):
    x = np.zeros(6)
    x[:2] = r["age"], r["income"]
    x[2 + ["basic", "plus", "pro"].index(r["plan"])] = 1
    x[x > 60] = 60
    return x, x @ np.arange(6), np.append(x, 2).sum()


@construct
def dummies_by_formatted_names(r):
    row, frame = dict.fromkeys(DUMMIES, 0), pd.DataFrame(np.zeros((1, 4)), columns=DUMMIES)
    for name in ("plan", "town"):
        if (key := f"{name}_{r[name]}") in row:
            row[key] = 1
        if key in frame.columns:
            frame.at[0, key] = 2
    return list(row.values()), frame.values


@construct
def dummies_that_are_added_and_then_reindexed(r):
    row = {"age": r["age"], "plan_" + r["plan"]: 1}
    row[f"town_{r['town']}"] = 1
    return m.lgbm.predict(pd.DataFrame([row]).reindex(columns=DUMMIES[1:], fill_value=0).values * 50)


@construct
def get_dummies_of_one_row(r):
    frame = pd.DataFrame([r])
    return [
        pd.get_dummies(frame, drop_first=each).reindex(columns=DUMMIES, fill_value=0).sum(axis=1)[0] for each in (0, 1)
    ]


@construct
def an_encoder_with_a_fallback(r):
    try:
        code = m.plans.transform([r["plan"]])[0]
    except ValueError:
        code = -1
    return code, m.plans.inverse_transform([abs(code)])[0]


@construct
def errors_from_deep_inside_a_try(r):
    def ratio(a, b):
        if a > 70:
            raise OverflowError
        return math.log(a / b)

    total = 1.0
    try:
        total += 1 if r["member"] else 2
        total += sum(ratio(each, r["visits"]) for each in (r["age"], r["income"]))
    except ZeroDivisionError:
        total = -total
    finally:
        total *= 2
    return total


@construct
def jumps_from_the_else_of_a_loop(r):
    total = 0
    for name in NUMBERS:
        for limit in (5, 40):
            if r[name] < limit:
                break
        else:
            continue
        total += limit
    return total


@construct
def a_variable_that_some_branches_leave_unset(r):
    if r["plan"] == "basic":
        code = 0
    elif r["plan"] == "plus":
        code = 1
    return code if r["age"] > 30 else 5


@construct
def a_model_that_a_branch_chooses(r):
    model, column = (m.lgbm, "age") if r["member"] else (m.xgb, "income")
    return float(model.predict([numbers(r)])[0]), r[column] * 1.0


@construct
def reasons_that_are_gathered(r):
    reasons = []
    for name, limit in (("age", 50), ("income", 40), ("visits", 4)):
        if r[name] <= limit:
            continue
        reasons.append(f"high {name}")
    return {"all": reasons, "count": len(reasons), "text": ", ".join(reasons[:2]) or "none"}


@construct
def containers_that_branches_change(r):
    row, counts, frame = copy.deepcopy(r), defaultdict(int), pd.DataFrame([r])
    alias = row
    if r["member"]:
        alias["age"] += 1
        counts["member"] += 1
        frame["income"] *= 2
    while row["age"] > 70:
        row["age"] = 69
    return row["age"], counts["member"], frame["income"][0]


@construct
def a_set_that_branches_fill(r):
    found = {"always"}
    for limit in range(20, 80, 3):
        if r["age"] > limit and r["income"] > 100 - limit:
            found.add(f"above {limit // 20}")
    found.add({"basic": "cheap"}.get(r["plan"], "always"))
    return len(found), "above 2" in found, len(found & {"cheap", "above 1"}), ", ".join(sorted(found))


class Scratch:
    def __init__(self):
        self.flags = {"rare": 0}

    def mark(self, town):
        if town == "Bern":
            self.flags["rare"] = 1


ROW, SCRATCH, _last = {}, Scratch(), 0


@construct
def globals_and_attributes_that_branches_change(r):
    def note(plan):
        global _last
        _last = 0
        if plan == "gold":
            _last = 5

    ROW["old"] = SCRATCH.flags["rare"] = 0
    if r["age"] > 60:
        ROW["old"] = 1
    SCRATCH.mark(r["town"])
    note(r["plan"])
    return ROW["old"], SCRATCH.flags["rare"], _last


@construct
def a_filter_on_a_fixed_table(r):
    rows = m.train[:12]
    found = rows[(rows["town"] == r["town"]) & (rows["plan"] != r["plan"])]
    return found["income"].mean() if len(found) else -1.0


SLOW = ("ways_to_make_the_only_row", "get_dummies_of_one_row", "frames_that_are_transposed_stacked_and_aligned")


@pytest.mark.parametrize("name", [pytest.param(each, marks=[pytest.mark.slow] * (each in SLOW)) for each in CONSTRUCTS])
def test_each_record_gets_the_answer_of_python(name):
    exported_function(CONSTRUCTS[name], RECORDS)


def _defined(source, has_source):
    name, namespace = f"<function {hash(source)} {has_source}>", {"m": m, "__name__": "scoring"}
    if has_source:  # as a notebook's cell
        linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    exec(compile(source, name, "exec"), namespace)
    return namespace["score"]


def _with_flags(count):
    flags = "".join(f"    total += {i + 1} if r['income'] > {i} * r['visits'] else 0\n" for i in range(count))
    return f"def score(r):\n    total = 0\n{flags}    return m.lgbm.predict([[total, r['income'], 1]])[0]\n"


@pytest.mark.parametrize(("count", "has_source"), [(40, True), (4, False)])
def test_independent_branches_share_one_copy_of_the_model(count, has_source):
    onx = exported_function(_defined(_with_flags(count), has_source), RECORDS, options={"trees": "operator"})

    assert len(plans(onx)) == sum(node.op_type.startswith("TreeEnsemble") for node in nodes_of(onx)) == 1


def test_source_that_has_changed_since_it_was_compiled_is_not_used():
    function = _defined(source := "def score(r):\n    return 1 if r['age'] < 4321.5 else 2\n", True)
    linecache.cache[function.__code__.co_filename][2][1] = source.splitlines()[1].replace("<", "<=")

    assert load(to_onnx(function, {"age": 1.0})).predict({"age": 4321.5}).tolist() == [2]


@pytest.mark.slow
def test_too_many_branches_without_source_are_refused_with_the_way_out():
    with pytest.raises(ExportError, match="in a file"):
        to_onnx(
            _defined(_with_flags(12).replace("m.lgbm.predict([[total, r['income'], 1]])[0]", "total"), False),
            RECORDS[0],
        )


_TESTS = st.sampled_from(
    [
        "r['age'] > 45",
        "r['member']",
        "r['plan'] in ('plus', 'gold')",
        "a > b",
        "not items",
        "d['k'] % 2",
        "a and r['visits']",
    ]
)
_SIMPLE = st.sampled_from(
    [
        *("a += 1", "b = a * 2.5", "a, b = int(b), a * 1.0", "d['k'] += a", "items.append(a)", "d = {'k': len(items)}"),
        *(
            "b = r['income'] / r['visits']",
            "a = {'basic': 3, 'plus': 4}[r['plan']]",
            "raise KeyError",
            "return -1.0 - a",
        ),
    ]
)


def _indented(lines):
    return [f"    {each}" for each in lines]


def _blocks(statements):
    block = st.lists(statements, min_size=1, max_size=3).map(lambda parts: _indented(sum(parts, [])))  # noqa: RUF017
    return st.one_of(
        st.builds(lambda test, yes, no: [f"if {test}:", *yes, "else:", *no], _TESTS, block, block),
        st.builds(lambda test, body: ["for _ in range(2):", f"    if {test}: continue", *body], _TESTS, block),
        st.builds(lambda body, other: ["try:", *body, "except (KeyError, ZeroDivisionError):", *other], block, block),
    )


@settings(max_examples=settings().max_examples // 2)
@given(st.lists(st.recursive(_SIMPLE.map(lambda each: [each]), _blocks, max_leaves=6), min_size=1, max_size=3))
def test_random_branches_loops_and_handlers(statements):
    lines = ["a, b, d, items = 1, 0.5, {'k': 0}, []", "if r['age'] < 0: return 0.5", *sum(statements, [])]  # noqa: RUF017
    source = "\n".join(["def score(r):", *_indented([*lines, "return a + 7 * b + 31 * d['k'] + 0.1 * sum(items)"])])

    exported_function(_defined(source + "\n", True), RECORDS, {**RECORDS[0], "age": -1})
