"""Strings of the traced code that may meet a value of the row, as in `"_".join(row)` and `"%.2f" % price`.

The methods of `str` take only real strings and numbers. So such a string is replaced by a subclass that has its own.
"""

import dis
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import pairwise
from types import CodeType
from typing import Any

from ..ir.expressions.expr import is_in
from .broadcasting import cell_of
from .cells import as_text, has_placeholder
from .paths import decide
from .proxies import Proxy, Scalar, has_proxy
from .registry import RULES, StandIn, call

_DIRECTIVE = re.compile(
    r"%(?:\((?P<key>\w+)\))?(?P<flags>[-+ 0#]*)(?P<width>\d*)(?P<precision>\.\d+)?(?P<kind>[a-zA-Z%])"
)


class Template(str, StandIn):
    @property
    def real_(self) -> str:
        return str(self)

    def join(self, items: Any) -> Any:
        return RULES["str.join"].function(str(self), items)

    def __contains__(self, part: Any) -> bool:
        if not isinstance(part, Scalar) and not has_placeholder(part):
            return super().__contains__(part)
        substrings = [self[start:end] for end in range(len(self) + 1) for start in range(end + 1)]
        return decide(is_in(as_text(cell_of(part)).expr, substrings))

    def __mod__(self, values: Any) -> str:
        if not has_proxy([values]):
            return super().__mod__(values)
        remaining = iter(values if isinstance(values, tuple) else [values])
        return _DIRECTIVE.sub(lambda directive: _formatted(directive, values, remaining), self)


def _formatted(directive: re.Match[str], values: Mapping[str, Any], remaining: Iterator[Any]) -> str:
    key, flags, width, precision, kind = directive.groups("")
    if kind == "%":
        return "%"
    value = values[key] if key else next(remaining)
    if not has_proxy(value):
        return f"%{flags}{width}{precision}{kind}" % (value,)
    if not isinstance(value, Scalar):
        return repr(value) if isinstance(value, Proxy) else format(value)
    align = "<" if "-" in flags else "0=" if "0" in flags and kind != "s" else ">"
    if kind == "s":
        return format(call("str", value), f"{align}{width}{precision}")
    sign = "+" if "+" in flags else " " if " " in flags else ""
    value, kind = (call("int", value), "d") if kind in "di" else (value, kind)
    return format(value, f"{align}{sign}{'#' * ('#' in flags)}{width}{precision}{kind}")


def as_template(text: str) -> str:
    """Only for a likely separator or a directive, because some libraries take no subclass of `str`."""
    is_template = type(text) is str and (not any(map(str.isalnum, text)) or _DIRECTIVE.search(text))
    return Template(text) if is_template else text


@lru_cache(256)
def with_templates(code: CodeType, file: str) -> CodeType:
    """Also replaces the constants that are used as templates. Equal code may come from different files."""
    used = {
        first.arg
        for first, second in pairwise(each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG")
        if first.opname == "LOAD_CONST" and (second.opname == "CONTAINS_OP" or second.argval == "join")
    }

    def replaced(position: int, value: Any) -> Any:
        if isinstance(value, CodeType):
            return with_templates(value, file)
        if not isinstance(value, str):
            return value
        return Template(value) if position in used else as_template(value)

    return code.replace(co_consts=tuple(replaced(*each) for each in enumerate(code.co_consts)))
