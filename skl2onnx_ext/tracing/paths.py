"""Branches on a row's values. The code runs once for each path through its `if`s, and the results are joined.

`decide` answers True the first time that it meets a condition. `explore` then runs the code again for each such choice,
with the answers before it kept and that one reversed.

A path on which the code raises rejects its rows. Inside a `try`, its conditions instead become a choice of the path
around that `try`, which is False at first. When that is reversed, the exception is let through to the handler.
"""

import dis
from collections.abc import Callable
from typing import Any

import numpy as np

from ..ir.conditions import possible_values
from ..ir.expressions.expr import TRUE, Expr, evaluate
from ..utils.arrays import OBJECT, Array, next_after
from .cells import note_shown
from .session import TRACED_MARK, Path, conditions_met, current, python_raises_if, refuse, require_usable

_MAX_CONDITIONS = 256
_FIX_FOR_FUNCTION = (
    "Define the function in a file or a notebook, so that its source can be read and its branches merged. "
    "Let each branch give the same keys and columns."
)


class NoneError(AttributeError, TypeError):
    """The code uses a value that is None on this path."""


#: What code raises on bad data. Any other error, unless the code raises it itself, is more likely a gap in the proxies.
_DATA_ERRORS = (
    ValueError,
    LookupError,
    ArithmeticError,
    AssertionError,
    StopIteration,
    UnboundLocalError,
    FileNotFoundError,
    NoneError,
)


def decide(condition: Expr) -> bool:
    if condition.is_constant:
        return condition is TRUE
    if condition.op == "logical_not":
        return not decide(~condition)
    paths = current().paths
    facts = {each: holds for path in paths for each, holds in path.facts.items()}
    if condition in facts:
        for path in paths:
            path.ahead.discard(condition)
        return facts[condition]
    require_usable([condition])
    if len(facts) >= _MAX_CONDITIONS:
        fix = "Use a dict, `isin` or `pd.cut` in place of the loop."
        refuse(f"one row meets over {_MAX_CONDITIONS} conditions", fix)
    ahead = {each for path in paths for each in path.ahead}
    outcomes = _possible_outcomes(condition, {each: holds for each, holds in facts.items() if each not in ahead})
    if len(outcomes) == 2:
        paths[-1].choices.append(condition)
        current().branches[condition] = None
    paths[-1].facts[condition] = True in outcomes
    return True in outcomes


def explore(run: Callable[[], Any], join: Callable[[Expr, Any, Any], Any]) -> Any:
    """`join(condition, yes, no)` merges two results. A path on which Python raises takes its sibling's result."""
    count = 0

    def follow(facts: dict[Expr, bool]) -> Any:
        nonlocal count
        if (count := count + 1) > (limit := current().max_paths):
            fix = "Compute each independent condition in an `apply` of its own, or on whole columns."
            fix = _FIX_FOR_FUNCTION if current().function else fix
            refuse(f"the code has over {limit} paths through its conditions", fix)
        path, result = _run_path(run, facts)
        decided = list(path.facts)
        for condition in reversed(path.choices):
            earlier = {each: path.facts[each] for each in decided[: decided.index(condition)]}
            other = follow({**earlier, condition: not path.facts[condition]})
            if isinstance(result, Exception) or isinstance(other, Exception):
                result = result if isinstance(other, Exception) else other
            else:
                result = join(condition, result, other) if path.facts[condition] else join(condition, other, result)
        return result

    if isinstance(result := follow({}), Exception):
        raise result
    return result


def _run_path(run: Callable[[], Any], facts: dict[Expr, bool]) -> tuple[Path, Any]:
    """The result is the exception if Python raises on this path."""
    path, paths = Path(dict(facts), ahead=set(facts)), current().paths
    paths.append(path)
    n_formatted = len(current().formatted)
    try:
        return path, run()
    except Exception as error:  # the user's code can raise anything
        is_expected = any(each.has_missing_value for each in paths) or comes_from_data(error)
        if not path.facts or not is_expected or error is current().unwinding:
            raise
        note_shown(since=n_formatted)
        if not current().handlers:
            python_raises_if(TRUE, f"the code raises {type(error).__name__}{_own_message(error)}")
        elif _reaches_handler():
            current().unwinding = error
            raise
        return path, error
    finally:
        paths.pop()


def is_raised_by_code(error: BaseException) -> bool:
    """By a `raise` statement of the user's."""
    last = error.__traceback__
    assert last is not None
    while last.tb_next is not None:
        last = last.tb_next
    frame = last.tb_frame
    return TRACED_MARK in frame.f_globals and dis.opname[frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"


def comes_from_data(error: BaseException) -> bool:
    if is_raised_by_code(error):
        return error.__context__ is None or comes_from_data(error.__context__)
    return isinstance(error, _DATA_ERRORS)


def _own_message(error: Exception) -> str:
    is_plain = is_raised_by_code(error) and len(error.args) == 1 and isinstance(error.args[0], str)
    return f" ({error.args[0][:100]})" if is_plain and error.args[0].isprintable() else ""


def _reaches_handler() -> bool:
    paths, depth = current().paths, current().handlers[-1]
    reached = conditions_met(paths[depth:])
    condition, holds = (~reached, False) if reached.op == "logical_not" else (reached, True)
    known = next((path.facts[condition] for path in paths[:depth] if condition in path.facts), None)
    if known is None and reached is not TRUE:
        paths[depth - 1].facts[condition] = not holds
        paths[depth - 1].choices.append(condition)
    return reached is TRUE or (known is not None and decide(condition) is holds)


def _possible_outcomes(condition: Expr, facts: dict[Expr, bool]) -> set[bool]:
    """Skips impossible paths, such as `x < 1` after `x > 2`, by trying values around the constants of those tests."""
    subject = _subject(condition)
    related = [each for each in facts if subject is not None and _subject(each) is subject]
    listed = possible_values(subject, facts) if subject is not None and subject.op == "where" else None
    if subject is None or not (related or listed):
        return {True, False}
    values = np.array(listed, subject.dtype) if listed else _telling_values(subject, [condition, *related])
    outcome, *known = evaluate([condition, *related], {subject: values})
    agrees = [each == facts[test] for each, test in zip(known, related, strict=True)]
    is_consistent = np.all([np.ones(len(values), bool), *agrees], axis=0)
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
