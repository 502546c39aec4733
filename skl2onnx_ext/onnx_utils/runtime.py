"""Loading a model in onnxruntime."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..utils.child_process import failure_in_child

if TYPE_CHECKING:
    import onnx

_LOAD_TIMEOUT_SECONDS = 30
_LOADED_BYTES_PER_SECOND = 1_000_000
_LOADER = """
import sys, onnxruntime
onnxruntime.set_default_logger_severity(4)
try:
    onnxruntime.InferenceSession(sys.stdin.buffer.read(), providers=["CPUExecutionProvider"])
except Exception as error:
    sys.stdout.buffer.write(str(error).encode(errors="replace"))
    sys.exit(1)
"""


def is_session(onx: Any) -> bool:
    return hasattr(onx, "get_modelmeta")


def create_session(
    model: onnx.ModelProto | bytes, custom_ops_library: str | None = None, threads: int | None = 1
) -> Any:
    """With `threads` None, onnxruntime takes one for each core."""
    import onnxruntime  # slow to import, and most exports never need it

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = threads or 0
    if custom_ops_library is not None:
        options.register_custom_ops_library(custom_ops_library)
    content = model if isinstance(model, bytes) else model.SerializeToString()
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


def run_unchecked(session: Any, names: Sequence[str], inputs: dict[str, Any]) -> list[Any]:
    """`session.run` without its checks in Python, which take a quarter of the time for one row. C++ repeats them."""
    results: list[Any] = session._sess.run(names, inputs, None)
    return results


def load_error(model: onnx.ModelProto) -> str | None:
    """onnxruntime's message if it cannot load the model, else None."""
    try:
        create_session(model)
    except Exception as error:  # onnxruntime's errors share no base class
        return _one_line(str(error))
    return None


def load_error_in_subprocess(model: onnx.ModelProto) -> str | None:
    """`load_error` in a separate process, because an untrusted file can crash or hang the runtime."""
    data = model.SerializeToString()
    return failure_in_child(["-c", _LOADER], _LOAD_TIMEOUT_SECONDS + len(data) // _LOADED_BYTES_PER_SECOND, data)


def installed_version() -> str:
    import onnxruntime

    return str(onnxruntime.__version__)


def _one_line(message: str) -> str:
    return " ".join(message.split())[:600]
