"""Reading and writing ONNX files."""

from __future__ import annotations

import os
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError, Message

from ..errors import InputError
from ..utils.atomic_write import atomic_write

ModelSource = onnx.ModelProto | bytes | str | os.PathLike[str]


def read_onnx(source: ModelSource) -> onnx.ModelProto:
    if isinstance(source, onnx.ModelProto):
        return source
    if not isinstance(source, bytes | bytearray | str | os.PathLike):
        raise InputError(f"Expected an ONNX model, its bytes or its path, not {type(source).__name__}.")
    name = "The data" if isinstance(source, bytes | bytearray) else os.fspath(source)
    try:
        if isinstance(source, bytes | bytearray):
            model = onnx.load_model_from_string(bytes(source))
        else:
            model = onnx.load(name, format="protobuf")
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror or error}.") from error
    except (DecodeError, ValueError) as error:
        raise InputError(f"{name} is not an ONNX file, or is truncated. Copy or export it again.") from error
    except onnx.checker.ValidationError as error:
        raise InputError(
            f"{name} refers to external data that cannot be read: {' '.join(str(error).split())}"
        ) from error
    if not model.HasField("graph") or not model.opset_import:  # both come late in the file
        raise InputError(
            f"{name} has no graph or no opset: it is truncated, or not an ONNX file. Copy or export it again."
        )
    if not _has_valid_text(model):
        raise InputError(f"{name} has names that are not UTF-8: it is damaged. Copy or export it again.")
    return model


def _has_valid_text(message: Message) -> bool:
    """protobuf hands out text that is not UTF-8 as bytes."""
    for field, value in message.ListFields():
        if field.type in (field.TYPE_MESSAGE, field.TYPE_STRING) and field.name != "doc_string":
            items = [value] if isinstance(value, Message | str | bytes) else value
            if not all(_has_valid_text(each) if isinstance(each, Message) else isinstance(each, str) for each in items):
                return False
    return True


def write_onnx(model: onnx.ModelProto, path: Path) -> None:
    with atomic_write(path) as file:
        file.write(model.SerializeToString())
