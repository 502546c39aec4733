"""From a column of text to its tokens, as `[rows, tokens]` with `PADDING` where a row has fewer."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from onnx import TensorProto, helper

from ....errors import UnsupportedModelError
from ....ir.expressions.text import Case, Pattern, case_table
from ....lowering.features.expressions.patterns import search_in_re2
from ....lowering.features.expressions.strings import (
    STRING_OPSET,
    emit_case,
    emit_full_match,
    emit_if_any,
    emit_with_extra_row,
)
from ....onnx_utils.builder import Target, Value
from ....onnx_utils.runtime import load_error
from ....onnx_utils.tokenizer import emit_tokenizer
from .token_pattern import translate

#: onnxruntime lowercases text under a locale, and its default, en_US.UTF-8, is absent from most containers.
_LOCALE = "C.UTF-8"
_EACH_CHARACTER = "."


@dataclass(frozen=True, eq=False)
class Tokens:
    value: Value
    #: Whether padding can also stand between a row's tokens.
    has_gaps: bool = False
    may_hold_spaces: bool = True


def emit_tokens(model: Any, text: Value, options: Mapping[str, Any]) -> Tokens:
    """`options` are skl2onnx's for a vectorizer. Its `tokenexp` and `separators` replace the model's own pattern.

    The result has one more row than the text.
    """
    text = emit_with_extra_row(text)  # onnxruntime's operators fail on an empty batch
    if model.lowercase:
        text = _emit_lowercase(text, options.get("locale"))
    if options.get("tokenexp") or model.analyzer == "char":
        return Tokens(emit_tokenizer(text, tokenexp=options.get("tokenexp") or _EACH_CHARACTER))
    if options.get("tokenexp") is None and options.get("separators", "DEFAULT") != "DEFAULT":
        return Tokens(emit_tokenizer(text, separators=options["separators"]))
    pattern = translate(model.token_pattern)
    for expression in pattern.expressions:
        text = emit_tokenizer(text, tokenexp=expression)
    has_filter = len(pattern.expressions) > 1
    return Tokens(text.emit("Flatten") if has_filter else text, has_filter, pattern.matches_space)


@cache
def letters_that_no_locale_lowercases() -> Pattern:
    """Python makes two characters of İ, and looks at the neighbours of Σ. The rest are newer than some C libraries."""
    lowered = case_table(Case("lower")).items()
    newer = [old for old, new in lowered if "Cn" in map(unicodedata.ucd_3_2_0.category, old + new)]
    return Pattern(f"[İΣ{''.join(newer)}]")


def can_lowercase_exactly(target: Target) -> bool:
    return target.opset >= STRING_OPSET and target.subgraphs and target.allows_ml("LabelEncoder", since=2)


def _emit_lowercase(texts: Value, locale: str | None) -> Value:
    """Of a vector. A locale is many times as fast as a table, so it takes every batch without one of those letters."""
    column, is_possible = texts.reshape(-1, 1), can_lowercase_exactly(texts.graph.target)

    def by_table() -> Value:
        return emit_case(column, Case("lower"))

    def by_locale() -> Value:
        return texts.emit("StringNormalizer", case_change_action="LOWER", locale=locale or _LOCALE)

    if not locale and not _has_locale():
        if is_possible:
            return by_table().reshape(-1)
        raise UnsupportedModelError(
            f"below opset {STRING_OPSET}, onnxruntime needs a locale to lowercase text, and this machine lacks "
            f"{_LOCALE}. Raise target_opset, or name another locale in the vectorizer's option `locale`."
        )
    if not is_possible:
        return by_locale()
    is_rare = emit_full_match(column, search_in_re2(letters_that_no_locale_lowercases()))
    return emit_if_any(is_rare, by_table, lambda: by_locale().reshape(-1, 1)).reshape(-1)


@cache
def _has_locale() -> bool:
    text, lower = ([helper.make_tensor_value_info(name, TensorProto.STRING, [None])] for name in ("text", "lower"))
    node = helper.make_node("StringNormalizer", ["text"], ["lower"], case_change_action="LOWER", locale=_LOCALE)
    graph = helper.make_graph([node], "lowercase", text, lower)
    return load_error(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 12)], ir_version=7)) is None
