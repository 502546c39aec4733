"""The example service, under several workers. CI runs it in the slim install."""

import json
from pathlib import Path

import pytest
from servers import ask, server
from shared_cases import CASES
from shared_records import fault_in

from skl2onnx_ext import load

pytest.importorskip("fastapi")
pytestmark = pytest.mark.slow
EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module")
def case():
    return CASES["orders"]()


@pytest.fixture(scope="module")
def port(case, tmp_path_factory):
    (file := tmp_path_factory.mktemp("service") / "orders.onnx").write_bytes(case.file)
    words = ["uvicorn", "service:app", "--app-dir", str(EXAMPLES), "--workers", "2"]
    with server("SERVICE_PYTHON", words, "/docs", file.parent, MODEL=str(file)) as port:
        yield port


def test_it_passes_the_records_of_every_client(case, port):
    for request in case.requests:
        status, text = ask(port, "/predict", request.records)
        answer = {"results": json.loads(text)} if status == 200 else {"error": json.loads(text)["detail"]}
        assert status in (200, 422) and not (fault := fault_in(request, answer)), fault


def test_its_docs_hold_the_files_schemas(case, port):
    operation, schemas = (
        json.loads(ask(port, "/openapi.json")[1])["paths"]["/predict"]["post"],
        load(case.file).json_schema,
    )
    validator = pytest.importorskip("jsonschema").Draft202012Validator
    takes, gives = (
        each["content"]["application/json"]["schema"]
        for each in (operation["requestBody"], operation["responses"]["200"])
    )
    assert (takes, gives) == (schemas["request"], schemas["response"])
    validator(takes).validate(records := max((each.records for each in case.requests if not each.column), key=len))
    validator(gives).validate(json.loads(ask(port, "/predict", records)[1]))


def test_no_body_gives_status_500(case, port):
    record = case.requests[0].records[0]
    for body in (b"", b"{", b"null", b"7", b"[[]]", b"[{}]", b"\xff\xfe\x00", b"[" * 100_000, b'{"\\ud800": NaN}'):
        assert ask(port, "/predict", body)[0] == 422
    assert ask(port, "/predict?explain=maybe", record)[0] == ask(port, "/predict?explain=true", record)[0] == 422
    for name in (name for name, spec in load(case.file).signature.columns if spec.contract[0].used):
        for value in ("NaN", "1e999", "9" * 5000, '"\\ud800"', "[1]", "{}", "[" * 500 + "]" * 500):
            status, text = ask(port, "/predict", json.dumps({**record, name: "?"}).replace('"?"', value).encode())
            assert status == 422 and repr(name) in json.loads(text)["detail"], (name, value, text)
