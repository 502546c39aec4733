"""The records that every client must answer as the Python model does: their form, and the judge of an answer.

`shared_cases.CASES` has a function for each case. A request is strict JSON, so it can go to any language or service.
"""

import json
import math
import re
from dataclasses import dataclass
from functools import partial


@dataclass(frozen=True)
class Request:
    """It must get its `results`, or an error that names its `row` and `column`. If it has both, either will do."""

    records: list
    results: list | None = None
    row: int | None = None
    column: str | None = None
    explain: bool = False
    #: Of a float, relative to its size or to 1. Most files compute in float32.
    tolerance: float = 1e-5


@dataclass(frozen=True)
class Case:
    file: bytes
    requests: list[Request]


def as_json(value):
    """What JSON keeps of it, with null for NaN and infinity."""
    return json.loads(json.dumps(value, default=lambda each: each.tolist()), parse_constant=lambda _: None)


def requests_for(python, good, *, raises=(), refused=(), either=()):
    """`python` gives the model's own results for a list of records. The `good` ones go together and one by one.

    The others are pairs of a column and a record with a fault in it, and each goes in as row 2 among good ones.
    Python `raises` for the first kind. The second is `refused` by the input contract, because Python might read
    something else than was meant. The third may get `either` Python's answer or an error.
    """

    def among_good(record):
        return [good[0], good[-1], record, good[0]]

    results = as_json(python(good))
    requests = [Request(good, results), Request([], [])]
    requests += [Request([record], [result]) for record, result in zip(good, results, strict=True)]
    for _, record in raises:
        try:
            python([record])
        except (ValueError, TypeError, KeyError, ZeroDivisionError):
            continue
        raise AssertionError(f"Python answers {record}")
    for column, record in [*raises, *refused]:
        requests += [Request(among_good(record), None, 2, column), Request([record], None, 0, column)]
    return requests + [Request(among_good(each), as_json(python(among_good(each))), 2, name) for name, each in either]


def fault_in(request, answer):
    """None if it is right. `answer` has the `results`, or the message of an `error`."""
    if "error" in answer:
        column = re.escape(request.column or "")
        wanted = rf"(Row|Record) {request.row}\b", rf"""['"]{column}['"]|Column {column} """
        if request.column is not None and all(re.search(each, answer["error"]) for each in wanted):
            return None
    elif request.results is not None and is_same(answer["results"], request.results, request.tolerance):
        return None
    want = request.results if request.column is None else f"an error for row {request.row} and {request.column!r}"
    return f"{request.records!a:.700}\n   got {answer!a:.700}\n  want {want!a:.700}"


def is_same(got, want, tolerance):
    same = partial(is_same, tolerance=tolerance)
    if isinstance(want, dict):
        return isinstance(got, dict) and got.keys() == want.keys() and all(same(got[k], want[k]) for k in want)
    if isinstance(want, list):
        return isinstance(got, list) and len(got) == len(want) and all(map(same, got, want))
    if isinstance(want, float):
        return type(got) in (int, float) and math.isclose(got, want, rel_tol=tolerance, abs_tol=tolerance)
    return got == want and isinstance(got, bool) == isinstance(want, bool)
