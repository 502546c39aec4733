"""How missing and empty text travel to a file. `ir/missing_text.py` has the texts."""

from collections import defaultdict
from collections.abc import Mapping

from ..ir.expressions.expr import inputs_of
from ..ir.missing_text import EMPTY_TEXT, ESCAPED_NAN, NAN_TEXT, NONE_TEXT, Respell, is_resolved
from ..ir.table import Source
from ..onnx_utils.contract import MissingTexts
from ..program.program import Program


def missing_texts(program: Program) -> dict[Source, MissingTexts]:
    """For each input column that holds text."""
    conditions = [leaf.parameter for leaf in inputs_of(each.condition for each in program.rejections)]
    readings = defaultdict[Source, list[Mapping[str, str]]](list)
    for column in (*program.columns, *conditions):
        if column.ops and isinstance(first := column.ops[0], Respell) and "" in first.new:
            readings[column.source].append(first.new)
    traced = {each.source for code in program.traced_code for each in code.examples if not is_resolved(each)}
    steps = [step for step in program.steps if any(step.node.model is each for each in program.delegated)]
    delegated = {each.source for step in steps for each in step.input.columns if not each.ops}
    sources = [column.source for column in program.inputs.table.columns if column.is_text]
    texts = {
        each: _for_other_converter(each) if each in delegated else _for_steps(each, readings[each], each in traced)
        for each in sources
    }
    if program.inputs.table.is_polars_or_arrow:  # they have one missing value
        return {source: each._replace(nan=each.null, none=each.null) for source, each in texts.items()}
    return texts


def _for_steps(source: Source, readings: list[Mapping[str, str]], is_traced: bool) -> MissingTexts:
    """A value travels as plain text wherever every step takes that for the same."""

    def sent(reserved: str, plain: str) -> str:
        is_same = not is_traced and all(each[plain] == each.get(reserved, reserved) for each in readings)
        return plain if is_same else reserved

    stands_for_empty = any(each[""] == each.get(EMPTY_TEXT, EMPTY_TEXT) for each in readings)
    null = NAN_TEXT if (stands_for_empty or (is_traced and source.has_empty_text)) and sent(NAN_TEXT, "") else ""
    return MissingTexts(sent(NAN_TEXT, ""), sent(NONE_TEXT, ""), sent(EMPTY_TEXT, ""), sent(ESCAPED_NAN, "nan"), null)


def _for_other_converter(source: Source) -> MissingTexts:
    """Its nodes know no reserved text. So the empty string stands for the one value that the sample suggests."""
    if source.has_empty_text:
        return MissingTexts(nan=None, none=None, null=None)
    return MissingTexts(nan=None, empty=None) if source.missing_text is None else MissingTexts(none=None, empty=None)
