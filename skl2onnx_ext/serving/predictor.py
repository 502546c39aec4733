"""`load`: a file with the interface of the model that it came from."""

from __future__ import annotations

import json
import threading
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from ..errors import InputError, OptionError, RejectedRowError
from ..onnx_utils import metadata
from ..onnx_utils.files import ModelSource, read_bytes, read_onnx
from ..onnx_utils.rejections import (
    CANNOT_SHOW,
    ON_INVALID,
    all_labels,
    cause_of,
    has_no_answer,
    may_fail,
    without_failures,
)
from ..utils.arrays import OBJECT, Array
from ..utils.loaded import is_sparse
from .bad_values import UnreadableRowsError
from .explanations import explanation_class, explanation_fields
from .feeding import Feeder
from .function_results import with_none_for_booleans
from .json_requests import read_request
from .json_results import as_records
from .json_schemas import request_schema, response_schema
from .opening import Opener
from .outputs import (
    EXPLANATIONS,
    EXTRA_OUTPUTS,
    classes_in_nodes,
    expose_explanations,
    may_need_editing,
    output_names,
    standard_names,
)
from .rejections import first_rejected_row, naming_failures, with_values
from .results import ResultNames, Results
from .sessions import Session, rows_per_run
from .signature import signature_of
from .tables import NamedColumns, opened
from .tensors import made_up_rows
from .threads import MAX_PART_ROWS, default_threads, equal_parts, map_on_threads, useful_threads

_MAX_SHARED = 8
_unpickling = threading.Lock()


def load(
    onx: ModelSource, *, threads: int | None = None, on_invalid: str | None = None, accelerate: bool = True
) -> Predictor:
    """A predictor for an ONNX file, given as a path, bytes or a proto.

    `threads` is the number that one call may use. The default is `OMP_NUM_THREADS`, or else one for each core.
    With `on_invalid="nan"` a rejected row gets no answer and the others do, as if the file were exported that way.
    With `accelerate=False` the file runs as in a plain session, without the accelerator library.
    """
    if threads is not None and not (isinstance(threads, int) and threads > 0):
        raise OptionError(f"threads must be a whole number from 1 up, or None, not {threads!r}.")
    if on_invalid not in (None, *ON_INVALID):
        raise OptionError(f"on_invalid={on_invalid!r} is unknown. Use one of {', '.join(map(repr, ON_INVALID))}.")
    if not isinstance(accelerate, bool):
        raise OptionError(f"accelerate must be True or False, not {accelerate!r}.")
    content = read_bytes(onx)
    try:
        predictor = Predictor(content, threads, on_invalid == "nan", accelerate)
    except (InputError, UnicodeDecodeError):
        read_onnx(onx)  # names the file and its damage, which onnxruntime does not
        raise
    if on_invalid == "error" and predictor.skips_bad_rows:
        raise OptionError("The file was exported with on_invalid='nan', so it cannot fail. Export it without that.")
    if on_invalid == "nan" and (function := predictor.signature.function) and not function["shows_rejections"]:
        raise OptionError(CANNOT_SHOW)
    return predictor


class Predictor:
    """What `load` returns. It can be pickled, and called from several threads at once.

    Its methods take what `feeds` takes: an array, a table of pandas, polars or Arrow, a list of records or one record.
    """

    def __init__(
        self, content: bytes, threads: int | None = None, skips_bad_rows: bool = False, accelerate: bool = True
    ) -> None:
        if skips_bad_rows and may_fail(content):
            content = without_failures(read_onnx(content)).SerializeToString()
        self._content, self._threads, self._accelerate = content, threads, accelerate
        #: The most that one call uses. None for one on each core.
        self.threads = threads or default_threads()
        self._opener = Opener(content, self.threads, accelerate)
        # Importing onnx takes long, so a file that can run as it is gets read from its session.
        parsed = read_onnx(content) if may_need_editing(content) else self._opener.parsed_for_rewriting()
        unedited = None if parsed else self._opener.as_it_is()
        file = unedited.runtime if unedited else parsed
        #: The fields that docs/inputs.md lists. Empty for a file from another converter.
        self.metadata = metadata.read(file)
        self.signature = signature_of(file)
        self._feeder = Feeder(self.signature)
        options, self._names = metadata.options_in(file), output_names(file)
        #: Whether a row that is rejected, or cannot be converted, gets no answer and raises nothing.
        self.skips_bad_rows = skips_bad_rows or options.get("on_invalid") == "nan"
        #: The standard name of each output, by its name in the file.
        self.output_roles = dict(zip(self._names, standard_names(file, options), strict=True))
        main = [name for name, role in self.output_roles.items() if role not in EXTRA_OUTPUTS]
        self.main_outputs = main or self._names
        roles = [self.output_roles[name] for name in self.main_outputs]
        names = [role.removeprefix(metadata.RESULT) for role in roles]
        #: The name of each result of a scoring function, in the order of `main_outputs`. None if they have no names.
        self.result_names = None if names == roles else names

        classes = self.metadata.get("classes")
        if not self.metadata and b"classlabels_" in content:
            classes = classes_in_nodes(parsed or read_onnx(content))
        #: The labels, a list of arrays for several targets, or None if the model has no classes.
        self.classes_ = None if classes is None else _as_labels(classes)
        self._label_dtype = _label_dtype(self.classes_)
        self._is_vector = self.metadata.get("predict_ndim", 1) == 1
        self.has_raw_scores = bool(options.get("raw_scores"))
        has_scores = classes is not None and len(self.main_outputs) > 1
        #: False for a regressor, for `raw_scores`, and for a classifier without `predict_proba`.
        self.has_probabilities = has_scores and bool(self.metadata.get("has_probabilities", not self.has_raw_scores))
        #: The columns of the output `contributions`, without the base value, which is last. None without explanations.
        self.contribution_names: list[str] | None = self.metadata.get("contributions")
        self.n_reasons: int = options.get("reasons") or 0
        score_name = "probabilities" if self.has_probabilities else "scores" if self.has_raw_scores else None
        self._result_names = ResultNames(
            self.metadata,
            self.output_roles,
            self.main_outputs,
            self.result_names,
            self.classes_,
            score_name,
            self.skips_bad_rows,
        )

        self._sessions = {tuple(self._names): unedited} if unedited else {}
        self._session = self._session_for(self.main_outputs, parsed)
        self._first_output = self.main_outputs[:1]
        #: The reason as a sentence, or None if the accelerator library runs the file.
        self.why_not_accelerated = self._session.why_not_accelerated
        self.is_accelerated = self.why_not_accelerated is None

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self._content, self._threads, self.skips_bad_rows, self._accelerate)

    def __repr__(self) -> str:
        return f"Predictor(columns={self.signature.column_names}, outputs={self._names})"

    def predict(self, X: Any, *, offset: Any = None) -> Any:
        """The labels or the predictions, in the shape that the Python model gave them.

        A scoring function with named results gives a dict, with a vector or a matrix for each.
        """
        if (names := self.result_names) is not None:
            results = self._run(self._session, self.main_outputs, X, offset)
            if self.skips_bad_rows:
                results = with_none_for_booleans(results)
            return {name: x if x.shape[1] > 1 else x.ravel() for name, x in zip(names, results, strict=True)}
        result = self._run(self._session, self._first_output, X, offset)[0]
        if self._label_dtype is not None:
            result = _as_label_dtype(result, self._label_dtype)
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
        scores = self._run(self._session, self.main_outputs[1:], X, offset)
        if isinstance(self.classes_, list):  # a forest pads all targets to the widest
            return [target[:, : len(labels)] for target, labels in zip(scores[0], self.classes_, strict=True)]
        return np.column_stack(scores) if scores[0].ndim == 1 else scores[0]  # zipmap="columns" has an output a class

    def predict_records(self, X: Any, *, explain: bool = False, offset: Any = None) -> list[dict[str, Any]]:
        """A dict of named results for each row, ready for JSON. `explain` adds the file's contributions and reasons."""
        results = self.named_results(X, offset, EXPLANATIONS if explain else ())
        return as_records(results, has_reasons=explain and "reasons" in self.output_roles.values())

    def explain(self, X: Any, *, offset: Any = None) -> Any:
        """The contributions as a `shap.Explanation`, with the values of the original columns as its data."""
        explanation, (session, names) = explanation_class(), self._explaining
        values = dict(zip(names, self._run(session, list(names.values()), X := opened(X), offset), strict=True))
        if "reason_values" in values:
            values["contributions"][has_no_answer(values["reason_values"])] = np.nan
        columns = self._feeder.columns_as_given(X)
        return explanation(**explanation_fields(values["contributions"], columns, self.metadata))

    @cached_property
    def _explaining(self) -> tuple[Session, dict[str, str]]:
        names = expose_explanations(model := read_onnx(self._content))
        return self._opener.with_outputs(model, list(names.values()), list(names)), names

    def predict_json(self, body: str | bytes, *, explain: bool = False) -> str:
        """`predict_records` from JSON to JSON. Whatever is wrong with `body` raises an `InputError`."""
        rows, offset = read_request(body, self.signature)
        try:
            with naming_failures():
                return json.dumps(self.predict_records(rows, explain=explain, offset=offset) if rows else [])
        except RejectedRowError as error:  # its advice is not for the sender of a request
            raise InputError(f"Row {error.row}: {error.cause}") from None

    @cached_property
    def json_schema(self) -> dict[str, Any]:
        """The JSON Schemas of the `request` that `predict_json` takes, and of its `response`."""
        response = response_schema(self._result_names, self.sample_results().fields)
        return {"request": request_schema(self.signature), "response": response}

    def named_results(self, X: Any, offset: Any = None, extra_roles: Collection[str] = ()) -> Results:
        return self._result_names.named(self.run(X, offset=offset, outputs=self._result_names.outputs(extra_roles)))

    def sample_results(self, extra_roles: Collection[str] = ()) -> Results:
        """Files declare the shapes of their outputs loosely, so a made-up row shows which results there are."""
        row, offset = made_up_rows(self.signature), 0 if self.signature.offset else None
        with naming_failures("a row of zeros"):
            try:
                return self.named_results(row, offset, extra_roles)
            except RejectedRowError:
                lenient = Predictor(self._content, 1, skips_bad_rows=True, accelerate=False)
                return lenient.named_results(row, offset, extra_roles)

    def run(self, X: Any, *, offset: Any = None, outputs: Sequence[str] | None = None) -> dict[str, Any]:
        """Every output by its name, or only `outputs`, as the file gives it. Only a ZipMap comes as a matrix."""
        names = self._names if outputs is None else list(outputs)
        return dict(zip(names, self._run(self._session_for(names), names, X, offset), strict=True))

    def _run(self, session: Session, names: Sequence[str], X: Any, offset: Any) -> Any:
        X = opened(X)
        if offset is None and (tensors := self._feeder.single_row(X, reuses=True)):
            try:
                return session.run_tensors(names, tensors)
            except Exception:  # the general way says what is wrong
                pass
        if is_sparse(X):
            # The file takes a sparse matrix as a dense one, so a large one is converted in parts.
            size = rows_per_run(8 * X.shape[-1])
            if X.shape[0] > size:
                parts = [slice(start, start + size) for start in range(0, X.shape[0], size)]
                return self._run_parts(session, names, X, offset, parts, session.threads or 1)
        if not session.threads:
            return self._run_at_once(session, names, X, offset)
        threads = min(session.threads, useful_threads(n_rows := _count_rows(X), len(self._content)))
        if n_rows > threads * MAX_PART_ROWS:
            with suppress(InputError):  # which of several faults is named must not depend on the parts
                return self._run_parts(session, names, X, offset, equal_parts(n_rows, threads), threads)
        return self._run_at_once(session, names, X, offset, threads)

    def _run_parts(
        self, session: Session, names: Sequence[str], X: Any, offset: Any, parts: Sequence[slice], threads: int
    ) -> Any:
        n_rows, take = self._feeder.rows_of(X)
        offset = self._feeder.offset_of_rows(offset, n_rows, slice(None))

        def run(part: slice) -> Any:
            try:
                return self._run_at_once(session, names, take(part), self._feeder.offset_of_rows(offset, n_rows, part))
            except RejectedRowError as error:
                raise RejectedRowError(error.cause, part.start + error.row) from None

        return session.joined(names, map_on_threads(run, parts, threads))

    def _run_at_once(self, session: Session, names: Sequence[str], X: Any, offset: Any, threads: int = 1) -> Any:
        """The threads share first the columns, so that each distinct value is converted once, and then the rows."""
        try:
            inputs = self._feeder.inputs(X, offset, threads)
        except UnreadableRowsError as error:
            if not self.skips_bad_rows or self.signature.specs[0].shape[0]:
                raise
            inputs, is_kept = self._feeder.inputs_of_readable(X, offset, error)
            return session.spread(names, session.run(names, inputs, threads), is_kept, all_labels(self.classes_))
        try:
            return session.run(names, inputs, threads)
        except Exception as error:  # onnxruntime's errors share no base class
            if (cause := cause_of(error)) is None:
                raise
        row, own_cause = first_rejected_row(partial(session.run, names), inputs, self.signature.specs[0].shape[0])
        raise RejectedRowError(with_values(own_cause or cause, self._feeder.values_in_row(X, row)), row)

    def _session_for(self, names: Sequence[str], parsed: Any = None) -> Session:
        """onnxruntime runs every node whatever outputs are asked for, so each choice has a session without the rest."""
        if (key := tuple(names)) not in self._sessions:
            if not names or not set(names) <= set(self._names):
                raise InputError(f"`outputs` must list some of {self._names}, and is {names}.")
            roles = [self.output_roles[name] for name in names]
            self._sessions[key] = self._opener.with_outputs(parsed or read_onnx(self._content), names, roles)
        return self._sessions[key]


def _count_rows(X: Any) -> int:
    """0 for what cannot be cut into rows as it is."""
    if isinstance(X, list | tuple):
        return len(X) if X and isinstance(X[0], dict | list | tuple) else 0
    is_matrix = (isinstance(X, np.ndarray) or is_sparse(X)) and X.ndim == 2
    return X.shape[0] if is_matrix or isinstance(X, NamedColumns) else 0


def _unpickled(content: bytes, threads: int | None, skips_bad_rows: bool = False, accelerate: bool = True) -> Predictor:
    """A cluster unpickles a predictor for every task, so the tasks of one process share it, and its session.

    Users' pickles name this function, so it cannot move.
    """
    with _unpickling:
        return _shared(content, threads, skips_bad_rows, accelerate)


@lru_cache(maxsize=_MAX_SHARED)
def _shared(content: bytes, threads: int | None, skips_bad_rows: bool, accelerate: bool) -> Predictor:
    return Predictor(content, threads, skips_bad_rows, accelerate)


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


def _as_label_dtype(labels: Array, dtype: np.dtype[Any]) -> Array:
    """A row without an answer gets NaN, or None among booleans."""
    result = labels.astype(dtype, copy=False)
    if (is_rejected := has_no_answer(labels)).any():
        result = result.astype(OBJECT if dtype.kind == "b" else dtype)
        result[is_rejected] = None
    return result
