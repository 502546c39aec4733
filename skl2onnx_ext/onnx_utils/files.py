"""Reading and writing ONNX files."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from ..errors import InputError
from ..utils.atomic_write import atomic_write

if TYPE_CHECKING:
    import onnx
    from google.protobuf.message import Message

ModelSource: TypeAlias = "onnx.ModelProto | bytes | str | os.PathLike[str]"

#: How protobuf writes the entry "location" of a tensor's `external_data`.
_EXTERNAL_DATA = re.compile(rb"\x6a..?\x0a\x08location\x12", re.DOTALL)


def read_bytes(source: ModelSource) -> bytes:
    """The whole model, unchecked. It is parsed only to take in external data."""
    if isinstance(source, bytes | bytearray):
        return bytes(source)
    if isinstance(source, str | os.PathLike):
        try:
            content = Path(source).read_bytes()
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read {source}: {getattr(error, 'strerror', None) or error}.") from error
        if not _EXTERNAL_DATA.search(content):
            return content
    return read_onnx(source).SerializeToString()


def read_onnx(source: ModelSource) -> onnx.ModelProto:
    import onnx
    from google.protobuf.message import DecodeError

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
        cause = " ".join(str(error).split())
        raise InputError(f"{name} refers to external data that cannot be read: {cause}") from error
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
            items = [value] if isinstance(value, str | bytes) or hasattr(value, "ListFields") else value
            if not all(
                isinstance(each, str) if field.type == field.TYPE_STRING else _has_valid_text(each) for each in items
            ):
                return False
    return True


def write_onnx(model: onnx.ModelProto, path: Path) -> None:
    with atomic_write(path) as file:
        file.write(model.SerializeToString())
