"""onnxruntime's Tokenizer: the only operator that cuts text by a pattern. It is built in, but is not standard ONNX."""

from collections.abc import Sequence
from typing import Any

from .builder import Value, element_type

CONTRIB = "com.microsoft"
#: What a Tokenizer gives where a row has fewer tokens than the longest. No token is empty.
PADDING = ""


def tokenizer_attributes(**splitting: str | Sequence[str]) -> dict[str, Any]:
    """`splitting` is `tokenexp` or `separators`."""
    return {"domain": CONTRIB, "mark": 0, "mincharnum": 1, "pad_value": PADDING, **splitting}


def emit_tokenizer(text: Value, **splitting: Any) -> Value:
    text.graph.other_domains[CONTRIB] = 1
    return text.emit("Tokenizer", **tokenizer_attributes(**splitting))


def emit_typed(tokens: Value) -> Value:
    """The checker of onnx 1.16 crashes on a LabelEncoder whose input has no known type, as after a Tokenizer."""
    return tokens.emit("Cast", to=element_type(tokens.dtype))
