"""`load`: a file with the interface of the model that it came from."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import onnx

from ..errors import InputError, OptionError, short_message
from ..onnx_utils import metadata
from ..onnx_utils.accelerator import has_accelerated_nodes, installed_library
from ..onnx_utils.files import ModelSource, read_onnx
from ..onnx_utils.protos import with_outputs
from ..onnx_utils.runtime import create_session
from ..utils.arrays import OBJECT, Array
from .feeding import Feeder
from .outputs import EXTRA_OUTPUTS, classes_in_nodes, remove_zipmaps, standard_names
from .signature import signature_of

_MAX_SHARED = 8
_unpickling = threading.Lock()


def load(onx: ModelSource, *, threads: int | None = None) -> Predictor:
    """A predictor for an ONNX file, given as a path, bytes or a proto.

    `threads` is the number that one call may use. The default is `OMP_NUM_THREADS`, or else one for each core.
    """
    if threads is not None and not (isinstance(threads, int) and threads > 0):
        raise OptionError(f"threads must be a whole number from 1 up, or None, not {threads!r}.")
    return Predictor(read_onnx(onx).SerializeToString(), threads)


class Predictor:
    """What `load` returns. It can be pickled, and called from several threads at once.

    Its methods take what `feeds` takes: an array, a table of pandas, polars or Arrow, a list of records or one record.
    """

    def __init__(self, content: bytes, threads: int | None = None) -> None:
        self._content, self._threads = content, threads
        model = onnx.load_model_from_string(content)
        #: The fields that docs/inputs.md lists. Empty for a file from another converter.
        self.metadata = metadata.read(model)
        self.signature = signature_of(model)
        self._feeder = Feeder(self.signature)
        options = metadata.options_in(model)
        self._names = [output.name for output in model.graph.output]
        standard = standard_names(model, options)
        main = [name for name, each in zip(self._names, standard, strict=True) if each not in EXTRA_OUTPUTS]
        self._main_names = main or self._names
        self._session = self._open(self._main_names)

        classes = self.metadata["classes"] if self.metadata else classes_in_nodes(model)
        #: The labels, a list of arrays for several targets, or None if the model has no classes.
        self.classes_ = None if classes is None else _as_labels(classes)
        self._label_dtype = _label_dtype(self.classes_)
        self._is_vector = self.metadata.get("predict_ndim", 1) == 1
        #: False for a regressor, for `raw_scores`, and for a classifier without `predict_proba`.
        self.has_probabilities = bool(
            classes is not None
            and len(self._main_names) > 1
            and self.metadata.get("has_probabilities", not options.get("raw_scores"))
        )
        #: The columns of the output `contributions`, without the base value, which is last. None without that output.
        self.contribution_names: list[str] | None = self.metadata.get("contributions")

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self._content, self._threads)

    def __repr__(self) -> str:
        return f"Predictor(columns={self.signature.column_names}, outputs={self._names})"

    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """The labels or the predictions, in the shape that the Python model gave them."""
        result = self._session.run(self._main_names[:1], self._feeder.feeds(X, offset))[0]
        if self._label_dtype is not None:
            result = result.astype(self._label_dtype, copy=False)
        if result.ndim == 1:
            return result if self._is_vector else result[:, None]
        return result[:, 0] if self._is_vector and result.shape[1] == 1 else result

    def predict_proba(self, X: Any, *, offset: Any = None) -> Any:
        """`[rows, classes]`, or a list of those for several targets."""
        if not self.has_probabilities:
            raise InputError(
                "The file gives no probabilities: its model has none, or it was exported with raw_scores=True. "
                "Call `predict`, or `run` for every output."
            )
        scores = self._session.run(self._main_names[1:], self._feeder.feeds(X, offset))
        if isinstance(self.classes_, list):  # a forest pads all targets to the widest
            return [target[:, : len(labels)] for target, labels in zip(scores[0], self.classes_, strict=True)]
        return np.column_stack(scores) if scores[0].ndim == 1 else scores[0]  # zipmap="columns" has an output a class

    def run(self, X: Any, *, offset: Any = None) -> dict[str, Any]:
        """Every output by its name, as the file gives it. Only a ZipMap comes as a matrix."""
        return dict(zip(self._names, self._full_session.run(None, self._feeder.feeds(X, offset)), strict=True))

    @cached_property
    def _full_session(self) -> Any:
        """onnxruntime runs every node whatever outputs are asked for, so `predict` has a session without the extras."""
        return self._session if self._main_names == self._names else self._open(self._names)

    def _open(self, outputs: Sequence[str]) -> Any:
        model = with_outputs(onnx.load_model_from_string(self._content), outputs)
        remove_zipmaps(model.graph)
        library = installed_library() if has_accelerated_nodes(model) else None
        try:
            return create_session(model, library.path if library else None, self._threads or _thread_limit())
        except Exception as error:  # onnxruntime's errors share no base class
            raise InputError(f"The file does not load; `diagnose` tells why. {short_message(error)}") from error


def _unpickled(content: bytes, threads: int | None) -> Predictor:
    """A cluster unpickles a predictor for every task, so the tasks of one process share it, and its session.

    Users' pickles name this function, so it cannot move.
    """
    with _unpickling:
        return _shared(content, threads, os.getpid())  # a forked process lacks the threads of its parent's session


@lru_cache(maxsize=_MAX_SHARED)
def _shared(content: bytes, threads: int | None, process: int) -> Predictor:
    return Predictor(content, threads)


def _thread_limit() -> int | None:
    """Spark, Dask and joblib set this variable in their workers, to the cores that one task may use."""
    given = os.environ.get("OMP_NUM_THREADS", "")
    return int(given) if given.isdecimal() else None


def _as_labels(classes: Sequence[Any]) -> Any:
    if classes and isinstance(classes[0], list):
        return [_as_labels(each) for each in classes]
    return np.array(classes, OBJECT if any(isinstance(each, str) for each in classes) else None)


def _label_dtype(classes: Any) -> np.dtype[Any] | None:
    """A file gives boolean and float labels as integers."""
    if classes is None:
        return None
    dtype = np.result_type(*(classes if isinstance(classes, list) else [classes]))
    return dtype if dtype.kind in "bf" else None
