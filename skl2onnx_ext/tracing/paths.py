"""Branches on a row's values. The code runs once for each path through its `if`s, and the results are joined.

`decide` answers True the first time that it meets a condition. `explore` then runs the code again for each such choice,
with the answers before it kept and that one reversed.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..ir.expressions.expr import TRUE, Expr, evaluate
from ..utils.arrays import OBJECT, Array, next_after
from .session import Path, current, python_raises_if, refuse, require_usable

_MAX_PATHS, _MAX_CONDITIONS = 2048, 256
#: What code raises on purpose or on bad data. Any other error is more likely a gap in the proxies.
_DATA_ERRORS = (ValueError, LookupError, ArithmeticError, AssertionError)


def decide(condition: Expr) -> bool:
    if condition.is_constant:
        return condition is TRUE
    if condition.op == "logical_not":
        return not decide(~condition)
    paths = current().paths
    facts = {each: holds for path in paths for each, holds in path.facts.items()}
    if condition in facts:
        return facts[condition]
    require_usable([condition])
    if len(facts) >= _MAX_CONDITIONS:
        fix = "Use a dict, `isin` or `pd.cut` in place of the loop."
        refuse(f"one row meets over {_MAX_CONDITIONS} conditions", fix)
    outcomes = _possible_outcomes(condition, facts)
    if len(outcomes) == 2:
        paths[-1].choices.append(condition)
    paths[-1].facts[condition] = True in outcomes
    return True in outcomes


def explore(run: Callable[[], Any], join: Callable[[Expr, Any, Any], Any]) -> Any:
    """`join(condition, yes, no)` merges two results. A path on which Python raises takes its sibling's result."""
    count = 0

    def follow(facts: dict[Expr, bool]) -> Any:
        nonlocal count
        if (count := count + 1) > _MAX_PATHS:
            fix = "Compute each independent condition in an `apply` of its own, or on whole columns."
            refuse(f"the code has over {_MAX_PATHS} paths through its conditions", fix)
        path, result = _run_path(run, facts)
        decided = list(path.facts)
        for condition in reversed(path.choices):
            earlier = {each: path.facts[each] for each in decided[: decided.index(condition)]}
            other = follow({**earlier, condition: False})
            if not isinstance(other, Exception):
                result = other if isinstance(result, Exception) else join(condition, result, other)
        return result

    if isinstance(result := follow({}), Exception):
        raise result
    return result


def _run_path(run: Callable[[], Any], facts: dict[Expr, bool]) -> tuple[Path, Any]:
    """The result is the exception if Python raises on this path."""
    path, paths = Path(dict(facts)), current().paths
    paths.append(path)
    try:
        return path, run()
    except Exception as error:  # the user's code can raise anything
        if not path.facts or not (path.has_missing_value or isinstance(error, _DATA_ERRORS)):
            raise
        python_raises_if(TRUE, f"the code raises {type(error).__name__}")
        return path, error
    finally:
        paths.pop()


def _possible_outcomes(condition: Expr, facts: dict[Expr, bool]) -> set[bool]:
    """Skips impossible paths, such as `x < 1` after `x > 2`, by trying values around the constants of those tests."""
    subject = _subject(condition)
    related = [each for each in facts if subject is not None and _subject(each) is subject]
    if subject is None or not related:
        return {True, False}
    outcome, *known = evaluate([condition, *related], {subject: _telling_values(subject, [condition, *related])})
    is_consistent = np.all([each == facts[test] for each, test in zip(known, related, strict=True)], axis=0)
    return set(outcome[is_consistent].tolist()) or {True, False}


def _subject(test: Expr) -> Expr | None:
    """The value that a test compares with constants."""
    varying = [each for each in test.operands if not each.is_constant]
    return varying[0] if len(varying) == 1 and test.op in ("less", "less_equal", "equal", "lookup", "isnan") else None


def _telling_values(subject: Expr, tests: list[Expr]) -> Array:
    points = [each.parameter for test in tests for each in test.operands if each.is_constant]
    points += [key for test in tests if test.op == "lookup" for key in test.parameter[0]]
    if subject.is_text:
        return np.array([*points, "?" + max(points, key=len, default="")], OBJECT)
    values = np.array([0, *points]).astype(subject.dtype)
    nan = [np.full(1, np.nan, subject.dtype)] if subject.dtype.kind == "f" else []
    return np.concatenate([values, next_after(values, 1), next_after(values, -1), *nan])
