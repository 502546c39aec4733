"""The predictor passes the records that .ci/clients.py gives to the clients in other languages."""

import json

import pytest
from shared_cases import CASES
from shared_records import fault_in

from skl2onnx_ext import InputError, load

QUICK = ("orders", "clock_in_oslo", "missing_and_empty_text", "nested_records")


def answer_of(predictor, request):
    try:
        return {"results": json.loads(predictor.predict_json(json.dumps(request.records), explain=request.explain))}
    except InputError as error:
        return {"error": str(error)}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if name in QUICK else pytest.mark.slow) for name in CASES]
)
def test_a_request_gets_the_models_answer_or_an_error_with_its_row_and_column(name):
    case = CASES[name]()
    for predictor in (load(case.file), load(case.file, accelerate=False)):
        faults = [fault for each in case.requests if (fault := fault_in(each, answer_of(predictor, each)))]
        assert not faults, "\n".join(faults)
