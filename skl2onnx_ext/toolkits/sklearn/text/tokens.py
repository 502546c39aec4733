"""From a column of text to its tokens, as `[rows, tokens]` with `PADDING` where a row has fewer."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from onnx import TensorProto, helper

from ....errors import UnsupportedModelError
from ....onnx_utils.builder import Value
from ....onnx_utils.runtime import load_error
from ....onnx_utils.tokenizer import emit_tokenizer
from .token_pattern import translate

#: onnxruntime lowercases text under a locale, and its default, en_US.UTF-8, is absent from most containers.
_LOCALES: tuple[dict[str, str], ...] = ({}, {"locale": "C.UTF-8"})
_EACH_CHARACTER = "."


@dataclass(frozen=True, eq=False)
class Tokens:
    value: Value
    #: Whether padding can also stand between a row's tokens.
    has_gaps: bool = False
    may_hold_spaces: bool = True


def emit_tokens(model: Any, text: Value, options: Mapping[str, Any]) -> Tokens:
    """`options` are skl2onnx's for a vectorizer. Its `tokenexp` and `separators` replace the model's own pattern."""
    text = text.reshape(-1)
    if model.lowercase:
        locale = {"locale": options["locale"]} if options.get("locale") else _installed_locale()
        text = text.emit("StringNormalizer", case_change_action="LOWER", **locale)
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
def _installed_locale() -> dict[str, str]:
    """As attributes of StringNormalizer."""
    text, lower = ([helper.make_tensor_value_info(name, TensorProto.STRING, [None])] for name in ("text", "lower"))
    for attributes in _LOCALES:
        node = helper.make_node("StringNormalizer", ["text"], ["lower"], case_change_action="LOWER", **attributes)
        graph = helper.make_graph([node], "lowercase", text, lower)
        if load_error(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 12)], ir_version=7)) is None:
            return attributes
    raise UnsupportedModelError(
        "onnxruntime needs a locale to lowercase text, and this machine has neither en_US.UTF-8 nor C.UTF-8. "
        "Install one, or name another in the vectorizer's option `locale`."
    )
