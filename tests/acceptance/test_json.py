"""Results as records, requests as JSON, and the schemas of both."""

import json
import pickle

import onnx
import pytest
from click.testing import CliRunner
from served_files import KINDS, assert_same_json, served
from shared_cases import CASES
from shared_records import fault_in

from skl2onnx_ext import InputError, load
from skl2onnx_ext.cli import main

EVERY_KIND = [KINDS[0], *(pytest.param(kind, marks=[pytest.mark.slow, pytest.mark.every_stack]) for kind in KINDS[1:])]
VALUES = [None, True, 0, 2, -1.5, 2**63, 1e308, "", "text", "\0", "\ud800", "2024-13-01", [], [1], {}, {"a": 1}]


def validators(predictor):
    validator = pytest.importorskip("jsonschema").Draft202012Validator
    for schema in predictor.json_schema.values():
        validator.check_schema(schema)
    return map(validator, json.loads(json.dumps(predictor.json_schema, allow_nan=False)).values())


def changed(row):
    """With each value replaced by each of `VALUES`, and with each key or item left out."""
    if isinstance(row, dict | list):
        for key in row if isinstance(row, dict) else range(len(row)):
            for value in changed(row[key]):
                (copy := row.copy())[key] = value
                yield copy
            (copy := row.copy()).pop(key)
            yield copy
    yield from VALUES


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_the_results_are_pythons(kind):
    onx, rows, want = served(kind)
    predictor = load(onx)
    assert_same_json(json.loads(predictor.predict_json(json.dumps(rows))), want)
    assert_same_json(json.loads(predictor.predict_json(json.dumps(rows[0]).encode())), want[:1])
    assert predictor.predict_json("[]") == "[]"


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_the_schemas_say_what_is_taken_and_given(kind):
    onx, rows, _ = served(kind)
    predictor = load(onx)
    request, response = validators(predictor)
    for body in (rows, rows[0]):
        request.validate(body)
        response.validate(json.loads(predictor.predict_json(json.dumps(body), explain=kind == "contributions")))
    for row in changed(rows[0]):
        try:
            answer = json.loads(predictor.predict_json(json.dumps([row])))
        except InputError as error:
            # A schema cannot say which texts are dates or Unicode, nor what the model rejects.
            causes = "takes dates", "surrogate", "has not seen", "float32", "infinit", "missing", "would round"
            assert not request.is_valid([row]) or any(each in str(error) for each in causes), (row, error)
            str(error).encode()
        else:
            response.validate(answer)
            assert request.is_valid([row]) or set(answer[0].values()) == {None}, row


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("unit price", "NaN", "'unit price' holds NaN"),
        ("unit price", "-1e999", "'unit price' holds a number that no double"),
        ("count", "9" * 5000, "'count' holds a number that no double"),
        ("count", "9" * 30, "'count' holds 999"),
        ("count", "null", "'count' holds nan"),
        ("town", '"\\ud800"', "'town' holds '\\ud800'"),
        ("town", "[[1]]", "'town' holds a list"),
        ("town", "[" * 100_000, "nested too deeply"),
        ("town", "[" * 99 + "]" * 99, "'town' is nested too deeply"),
        ("plan", '"gold"', "Row 1: column 'plan' holds a category"),
        ("placed", '"0001-01-01T00:00:00+14:00"', "'placed' holds"),
        ("placed", "'", "not JSON"),
    ],
    ids=lambda each: each[:20],
)
def test_a_bad_request_is_refused_with_its_column(key, value, words):
    onx, rows, _ = served("pipeline")
    with pytest.raises(InputError) as refusal:
        load(onx).predict_json(json.dumps([rows[0], {**rows[0], key: "?"}]).replace('"?"', value))
    assert words in str(refusal.value)


def test_a_rejected_row_has_only_nulls_and_its_error_can_be_pickled():
    onx, rows, want = served("pipeline")
    mixed = [{**rows[0], "plan": "gold"}, rows[1], {**rows[0], "count": [1]}]
    nothing = {"label": None, "probabilities": None}
    assert_same_json(load(onx, on_invalid="nan").predict_records(mixed), [nothing, want[1], nothing])
    with pytest.raises(InputError) as refusal:
        load(onx).predict_records(mixed[1:])
    assert str(pickle.loads(pickle.dumps(refusal.value))) == str(refusal.value)


@pytest.mark.slow
def test_explanations_come_only_when_asked_for():
    onx, rows, _ = served("contributions")
    predictor = load(onx)
    (result,), values = predictor.predict_records(rows[0], explain=True), predictor.run(rows[0])["contributions"][0]
    assert result["contributions"]["top"] == dict(zip(predictor.contribution_names, values[2], strict=False))
    assert result["base_value"] == dict(zip(["low", "mid", "top"], values[:, -1], strict=True))
    with pytest.raises(InputError, match="no explanations"):
        load(served("pipeline")[0]).predict_records(rows, explain=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_the_records_of_every_client_pass_as_json(name):
    case = CASES[name]()
    predictor = load(case.file)
    _, response = validators(predictor)
    for request in case.requests:
        try:
            answer = {
                "results": json.loads(predictor.predict_json(json.dumps(request.records), explain=request.explain))
            }
            response.validate(answer["results"])
        except InputError as error:
            answer = {"error": str(error)}
        assert not (fault := fault_in(request, answer)), fault


def test_inspect_prints_the_schemas(tmp_path):
    onnx.save(served("pipeline")[0], file := tmp_path / "model.onnx")
    assert json.loads(CliRunner().invoke(main, ["inspect", str(file), "--schema"]).stdout) == load(file).json_schema
