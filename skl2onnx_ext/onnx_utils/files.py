"""Reading and writing ONNX files."""

from __future__ import annotations

import os
import secrets
import shutil
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError, Message

from ..errors import InputError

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
    """The file appears whole or not at all. An existing one keeps its mode, and a symbolic link stays one."""
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}")
    try:
        if target.exists() and not target.is_file():
            raise InputError(f"Cannot write {path}: it is not a regular file.")
        with partial.open("xb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            file.write(model.SerializeToString())
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        if os.path.lexists(partial):
            partial.unlink()
