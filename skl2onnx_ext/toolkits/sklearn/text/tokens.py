"""From a column of text to its tokens, as `[rows, tokens]` with `PADDING` where a row has fewer."""

import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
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
    emit_without_extra_row,
)
from ....onnx_utils.builder import Target, Value
from ....onnx_utils.runtime import create_session
from ....onnx_utils.tokenizer import emit_tokenizer
from ....utils.arrays import OBJECT
from .accents import emit_without_accents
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
    """`options` are skl2onnx's for a vectorizer. The result has one more row than the text."""
    text = emit_with_extra_row(text)  # onnxruntime's operators fail on an empty batch
    if model.lowercase:
        text = _emit_lowercase(text, options.get("locale"))
    if model.strip_accents:
        column = emit_without_extra_row(text).reshape(-1, 1)
        text = emit_with_extra_row(emit_without_accents(column, model.strip_accents))
    if model.analyzer != "word":
        return Tokens(emit_tokenizer(text, tokenexp=_EACH_CHARACTER))
    if splitting := _splitting_by_options(model, options):
        return Tokens(emit_tokenizer(text, **splitting))
    pattern = translate(model.token_pattern)
    for expression in pattern.expressions:
        text = emit_tokenizer(text, tokenexp=expression)
    has_filter = len(pattern.expressions) > 1
    return Tokens(text.emit("Flatten") if has_filter else text, has_filter, pattern.matches_space)


def _splitting_by_options(model: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """skl2onnx's `tokenexp` or `separators`, if the model's own pattern cannot serve. Where it can, it is exact."""
    separators = options.get("separators", "DEFAULT")
    if not options.get("tokenexp") and (not separators or separators == "DEFAULT"):
        return {}
    with suppress(UnsupportedModelError):
        if not translate(model.token_pattern).needs_ascii_words:
            return {}
    return {"tokenexp": options["tokenexp"]} if options.get("tokenexp") else {"separators": separators}


def needs_ascii_words(model: Any, options: Mapping[str, Any]) -> bool:
    if model.analyzer != "word" or model.strip_accents == "ascii" or _splitting_by_options(model, options):
        return False
    return translate(model.token_pattern).needs_ascii_words


@cache
def letters_that_no_locale_lowercases() -> Pattern:
    """Python makes two characters of İ, and looks at the neighbours of Σ. The rest are newer than some C libraries."""
    lowered = case_table(Case("lower")).items()
    newer = [old for old, new in lowered if "Cn" in map(unicodedata.ucd_3_2_0.category, old + new)]
    return Pattern(f"[İΣ{''.join(newer)}]")


def has_character_tables(target: Target) -> bool:
    """Whether the file can look up each character of a text, and join the results."""
    return target.opset >= STRING_OPSET and target.subgraphs and target.allows_ml("LabelEncoder", since=2)


def _emit_lowercase(texts: Value, locale: str | None) -> Value:
    """Of a vector. A locale is many times as fast as a table, so it takes every batch without one of those letters."""
    column, is_possible = texts.reshape(-1, 1), has_character_tables(texts.graph.target)

    def by_table() -> Value:
        return emit_case(column, Case("lower"))

    def by_locale() -> Value:
        return texts.emit("StringNormalizer", case_change_action="LOWER", locale=usable)

    # The user's locale is one that the serving machine has. If it cannot serve, it is best to need none.
    wanted = [locale or _LOCALE] if is_possible else [locale or _LOCALE, _LOCALE]
    if (usable := next(filter(_lowercases_as_python, wanted), None)) is None:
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
def _lowercases_as_python(locale: str) -> bool:
    """On this machine, and but for the letters that no locale is trusted with."""
    text, lower = ([helper.make_tensor_value_info(name, TensorProto.STRING, [None])] for name in ("text", "lower"))
    node = helper.make_node("StringNormalizer", ["text"], ["lower"], case_change_action="LOWER", locale=locale)
    graph = helper.make_graph([node], "lowercase", text, lower)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 12)], ir_version=7)
    letters = letters_that_no_locale_lowercases().compiled.sub("", "".join(case_table(Case("lower"))))
    try:
        return bool(create_session(model).run(None, {"text": np.array([letters], OBJECT)})[0][0] == letters.lower())
    except Exception:  # onnxruntime's errors share no base class
        return False
