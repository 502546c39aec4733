"""The file's side of a comparison: runs it, and reads the outputs of any converter."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import onnx

from ..accelerating import accelerate
from ..errors import short_message
from ..onnx_utils import metadata
from ..onnx_utils.accelerator import Library, has_accelerated_nodes
from ..onnx_utils.protos import declared_shape, nodes_of, with_outputs
from ..onnx_utils.rejections import all_labels, cause_of, have_no_answer, without_failures
from ..onnx_utils.runtime import create_session
from ..probing.data import take_rows
from ..probing.predictions import Predictions, concatenate, from_scores
from ..program.function_reference import FunctionReference
from ..program.reference import Reference
from ..serving.bad_values import UnreadableRowsError
from ..serving.outputs import EXPLANATIONS, EXTRA_OUTPUTS, standard_names
from ..serving.signature import InputSpec, Signature, signature_of
from ..serving.tensors import as_inputs, tensors_for
from ..utils.arrays import Array

#: A larger batch is sure to reach the library's algorithm for batches.
_ACCELERATOR_BLOCK_ROWS = 511
#: Its algorithms all read the same trees, so a few small batches are enough beside the large one.
_MAX_ACCELERATOR_CALLS = 16


class IncomparableError(Exception):
    """The file gives nothing that could be compared."""


class LayoutError(IncomparableError):
    """The file runs, but its outputs do not have the shape of the model's."""


@dataclass(frozen=True, eq=False)
class OnnxModel:
    proto: onnx.ModelProto
    session: Any
    signature: Signature
    #: What its input for an offset gets, so that it predicts as the model does without one.
    default_offset: Sequence[float]
    #: The names of the outputs, as they were before `final_types` changed any.
    output_names: Sequence[str]
    #: The batch sizes above which the file takes another branch.
    batch_thresholds: Sequence[int]
    #: The model's, for the order of a ZipMap and the widths of several targets.
    classes: Any
    #: The names of the outputs that come after the label and the scores, and that Python can give.
    extras: Sequence[str]
    #: For each output that has a value for each pair of rows: its standard name, and its name in the file.
    pairwise: Mapping[str, str]
    #: The same file with the accelerator library.
    accelerated_session: Any = None
    library: Library | None = None

    @classmethod
    def load(cls, whole: onnx.ModelProto, python: Reference) -> OnnxModel:
        """Without the explanations and the pairwise outputs, which cost far more. `whole_outputs.py` checks those.

        A rejected row gets no answer in it, and does not fail its batch.
        """
        proto, names = whole, standard_names(whole, python.options)
        if metadata.read(proto).get("contributions") is not None:
            kept = {
                name: each.name
                for name, each in zip(names, proto.graph.output, strict=True)
                if name not in EXPLANATIONS
            }
            proto, names = with_outputs(proto, kept.values()), list(kept)
        declared = dict(zip(names, proto.graph.output, strict=True))
        pairwise = {
            name: declared[name].name
            for name in python.counterparts.pairwise.keys() & declared.keys()
            if _is_pairwise(declared[name], python.options)
        }
        if pairwise:
            names = [name for name in names if name not in pairwise]
            proto = with_outputs(proto, [declared[name].name for name in names])
        extras = [name for name in names[1:] if name in EXTRA_OUTPUTS or name in python.counterparts.extras]
        extras = names if isinstance(python, FunctionReference) else extras
        try:
            session = create_session(without_failures(proto))
        except Exception as error:  # onnxruntime's errors share no base class
            raise IncomparableError(f"the file does not load; `diagnose` tells why. {short_message(error)}") from error
        plans = metadata.read(proto).get("plans", ())
        thresholds = [int(plan["large_batch"].get("above_rows", 1)) for plan in plans if "large_batch" in plan]
        if not plans and any(node.op_type == "If" for node in nodes_of(proto)):
            thresholds = [1]
        offset = metadata.read(proto).get("offset", {}).get("default", ())
        return cls(whole, session, signature_of(proto), offset, names, thresholds, python.classes, extras, pairwise)

    def with_accelerator(self, library: Library) -> OnnxModel:
        """As `load` runs the file. It gets no second session if the library has no part in that."""
        try:
            proto = accelerate(with_outputs(self.proto, [each.name for each in self.session.get_outputs()]))
            session = create_session(without_failures(proto), library.path) if has_accelerated_nodes(proto) else None
            return replace(self, accelerated_session=session, library=library)
        except Exception as error:  # onnxruntime's errors share no base class
            raise IncomparableError(f"the file does not load with the accelerator. {short_message(error)}") from error

    @property
    def specs(self) -> Sequence[InputSpec]:
        return self.signature.specs

    @cached_property
    def output_width(self) -> int:
        """The most values that an output declares for a row."""
        shapes = (declared_shape(each.type) for each in self.proto.graph.output[: len(self.output_names)])
        return max((shape[-1] or 1 for shape in shapes if len(shape) > 1), default=1)

    def inputs_for(self, tensors: Mapping[str, Array]) -> dict[str, Array]:
        """From a tensor for each of `specs`."""
        inputs = as_inputs(self.signature, tensors)
        if (spec := self.signature.offset) is not None:
            shape = len(next(iter(tensors.values()))), *spec.shape[1:]
            inputs[spec.name] = np.full(shape, self.default_offset, spec.dtype)  # type: ignore[type-var]
        return inputs

    @cached_property
    def has_guards(self) -> bool:
        """Whether `rejects` can tell which rows those are."""
        has_only_booleans = all(each.type == "tensor(bool)" for each in self.session.get_outputs())
        return bool(metadata.read(self.proto).get("has_guards")) and not (self._writes_zero_as_nan or has_only_booleans)

    @cached_property
    def _writes_zero_as_nan(self) -> bool:
        """A vectorizer's option, in a file that gives the result of transformers."""
        return bool(metadata.options_in(self.proto).get("nan")) and len(self.output_names) == 1

    def cannot_take(self, X: Any) -> Array:
        """`[rows]`: those that `feeds` refuses."""
        is_refused = np.zeros(X.shape[0], bool)
        while len(rows := np.flatnonzero(~is_refused)):
            try:
                tensors_for(self.specs, take_rows(X, rows) if is_refused.any() else X)
                break
            except UnreadableRowsError as error:
                is_refused[rows[error.rows]] = True
        return is_refused

    def rejects(self, X: Any) -> Array:
        """`[rows]`: those without an answer. It finds none in a file that fails for them instead."""
        tensors, rows = tensors_for(self.specs, X), np.arange(X.shape[0])
        inputs, size = self.inputs_for(tensors), next(iter(self.specs[0].shape), None) or max(len(rows), 1)
        labels, found = all_labels(metadata.read(self.proto).get("classes")), [np.zeros(0, bool)]
        for start in range(0, len(rows), size):
            batch = np.resize(rows[start : start + size], size)
            try:
                outputs = self.session.run(None, {name: x[batch] for name, x in inputs.items()})
            except Exception:  # onnxruntime's errors share no base class
                outputs = [None]
            first, is_function = outputs[0], len(self.extras) == len(outputs)
            has_rows = isinstance(first, np.ndarray) and first.shape[:1] == (size,)
            is_rejected = have_no_answer(outputs if is_function else [first], labels) if has_rows else False
            found.append(np.zeros(size, bool) | is_rejected)
        return np.concatenate(found)[: len(rows)]

    def failure(self, row: Any) -> str | None:
        """The message with which the file itself fails on one row."""
        try:
            inputs, size = self.inputs_for(tensors_for(self.specs, row)), next(iter(self.specs[0].shape), None) or 1
            create_session(self.proto).run(None, {name: x.repeat(size, axis=0) for name, x in inputs.items()})
        except Exception as error:  # onnxruntime's errors share no base class
            return cause_of(error) or short_message(error)
        return None

    def run_whole(self, X: Any, names: Sequence[str], library: Library | None = None) -> list[Any]:
        """These outputs, also if `session` lacks them."""
        try:
            proto = without_failures(with_outputs(self.proto, names))
            session = create_session(accelerate(proto), library.path) if library else create_session(proto)
            return list(session.run(names, self.inputs_for(tensors_for(self.specs, X))))
        except Exception as error:  # onnxruntime's errors share no base class
            raise IncomparableError(
                f"the file fails to give {', '.join(map(repr, names))}: {short_message(error)}"
            ) from error

    def misdeclared_shape(self, X: Any) -> str | None:
        """Says which output has another shape than the file declares, for one row or for several."""
        tensors, declared = self.inputs_for(tensors_for(self.specs, X)), {o.name: o for o in self.proto.graph.output}
        fixed = next(iter(self.specs[0].shape), None)
        for size in [fixed] if fixed else [1, 2]:
            try:
                outputs = self.session.run(None, {name: x[np.arange(size) % len(x)] for name, x in tensors.items()})
            except Exception as error:  # onnxruntime's errors share no base class
                return f"the file fails for a batch of {size}: {short_message(error)}"
            for output, value in zip(self.session.get_outputs(), outputs, strict=True):
                if (shape := declared_shape(declared[output.name].type)) and not _fits(value.shape, shape):
                    return f"the file declares {output.name!r} as {shape}, but gives {list(value.shape)}."
        return None

    def predict(
        self, tensors: Mapping[str, Array], like: Predictions, max_calls: int
    ) -> list[tuple[Array, Predictions]]:
        """The positions of the rows and their predictions, for each branch of the file.

        All rows run as one batch that is large enough for the last branch. Then up to `max_calls` batches that are
        small enough for the first run again. `like` tells which outputs to expect.
        """
        rows, fixed = len(next(iter(tensors.values()))), next(iter(self.specs[0].shape), None)
        size = fixed or max(rows, *(each + 1 for each in self.batch_thresholds), 1)
        runs = [(np.arange(rows), self._run_in_batches(tensors, np.arange(rows), size, like, pad=True))]
        if self.batch_thresholds and not fixed:
            size = max(min(self.batch_thresholds), 1)
            chosen = np.random.default_rng(0).permutation(rows)[: max_calls * min(size, 64)]
            runs.append((chosen, self._run_in_batches(tensors, chosen, size, like, pad=False)))
        return runs

    def predict_with_accelerator(
        self, tensors: Mapping[str, Array], like: Predictions, max_calls: int
    ) -> list[tuple[Array, Predictions]]:
        """As `predict`, and empty without the library. It has an algorithm of its own for single rows."""
        if self.accelerated_session is None:
            return []
        accelerated = replace(self, session=self.accelerated_session, batch_thresholds=[1, _ACCELERATOR_BLOCK_ROWS])
        return accelerated.predict(tensors, like, min(max_calls, _MAX_ACCELERATOR_CALLS))

    def _run_in_batches(
        self, tensors: Mapping[str, Array], rows: Array, size: int, like: Predictions, pad: bool
    ) -> Predictions:
        parts, inputs = [], self.inputs_for(tensors)
        for start in range(0, len(rows), size):
            batch = np.resize(rows[start : start + size], size) if pad else rows[start : start + size]
            try:
                outputs = self.session.run(None, {name: x[batch] for name, x in inputs.items()})
            except Exception as error:  # onnxruntime's errors share no base class
                raise IncomparableError(f"the file fails when it runs: {short_message(error)}") from error
            parts.append(self._read(outputs, like, len(batch)))
        return concatenate(parts).take(slice(len(rows)))

    def _read(self, outputs: Sequence[Any], like: Predictions, rows: int) -> Predictions:
        named = dict(zip(self.output_names, outputs, strict=True))
        for name, value in named.items():
            if name in self._compared(like) and name != "class_labels" and not _has_rows(value, rows):
                raise LayoutError(f"for {rows} rows, the file's {name!r} has the shape {list(np.shape(value))}.")
        try:
            extras = {name: _as_extra(name, named[name], rows) for name in like.extras}
            found = self._read_main([each for name, each in named.items() if name not in self.extras], like, rows)
        except (ValueError, TypeError, LookupError) as error:
            raise LayoutError(f"the file's outputs are not one row for each row: {short_message(error)}.") from error
        pairs = {"scores": (like.scores, found.scores), "labels": (like.labels, found.labels)}
        for name, (expected, actual) in {**pairs, **{k: (like.extras[k], v) for k, v in extras.items()}}.items():
            if expected is not None and actual is not None and expected.shape[1] != actual.shape[1]:
                raise LayoutError(f"the file gives {actual.shape[1]} {name} a row, and the model {expected.shape[1]}.")
        if self._writes_zero_as_nan and found.scores is not None:
            found = replace(found, scores=np.where(np.isnan(found.scores), 0, found.scores))
        return replace(found, are_probabilities=like.are_probabilities, extras=extras)

    def _read_main(self, outputs: Sequence[Any], like: Predictions, rows: int) -> Predictions:
        if like.scores is None:
            return Predictions(None, np.reshape(outputs[0], (rows, -1)) if outputs else None)
        first = np.asarray(outputs[0])
        has_label = len(outputs) > 1 and (first.dtype.kind != "f" or like.labels is not None)
        if not has_label or (like.labels is None and like.dtype.kind != "f"):  # such as the number of a cluster
            return self._read_scores(outputs[:1], like, rows)
        labels = None if like.labels is None else first.reshape(rows, -1)
        return replace(self._read_scores(outputs[1:], like, rows), labels=labels)

    def _read_scores(self, outputs: Sequence[Any], like: Predictions, rows: int) -> Predictions:
        scores = outputs[0]
        assert like.scores is not None
        if isinstance(scores, list) and isinstance(scores[0], dict):
            keys = {str(key): key for key in scores[0]}
            named = [
                keys.get(str(label), label) for label in np.ravel(() if self.classes is None else self.classes).tolist()
            ]
            order = named if len(named) == len(keys) and all(key in scores[0] for key in named) else sorted(scores[0])
            scores = np.array([[row[key] for key in order] for row in scores], np.float32)
        elif not isinstance(scores, list) and scores.ndim == 3 and like.labels is not None:  # padded to the widest
            scores = [target[:, : len(each)] for target, each in zip(scores, self.classes, strict=True)]
        elif len(outputs) > 1 and np.ndim(scores) == 1:  # zipmap="columns"
            scores = np.column_stack([each for each in outputs if np.ndim(each) == 1])
        parts = scores if isinstance(scores, list) else [scores]
        if sum(each[0].size for each in parts) == like.scores.shape[1] or like.labels is None or like.are_probabilities:
            return from_scores(parts if isinstance(scores, list) else scores, rows)
        parts = [each.reshape(rows, -1) for each in parts]
        mirrored = np.hstack([-each[:, :1] if each.shape[1] == 2 else each for each in parts])
        return from_scores([each[:, 1:] if each.shape[1] == 2 else each for each in parts], rows, mirrored=mirrored)

    def _compared(self, like: Predictions) -> list[str]:
        """By their standard names."""
        main = [name for name in self.output_names if name not in self.extras]
        if len(main) <= 2 or any(len(each.shape) != 1 for each in self.session.get_outputs()[: len(main)]):
            main = main[: (like.labels is not None) + (like.scores is not None)]  # unless zipmap="columns"
        return [*main, *self.extras]

    def uncompared_outputs(self, like: Predictions) -> list[str]:
        """Those for which the Python model has no counterpart that is known here. Votes as scores are not listed."""
        names = [*zip(self.output_names, self.session.get_outputs(), strict=True)][1 if like.labels is None else 2 :]
        return [output.name for name, output in names if name not in self._compared(like)]


def _is_pairwise(output: onnx.ValueInfoProto, options: Mapping[str, Any]) -> bool:
    """Another converter's file does not record its options."""
    is_square = declared_shape(output.type) == [None, None]
    return bool(options.get("return_cov", is_square and not options.get("return_std")))


def _fits(shape: Sequence[int], declared: Sequence[int | None]) -> bool:
    return len(shape) == len(declared) and all(d in (None, size) for size, d in zip(shape, declared, strict=True))


def _has_rows(value: Any, rows: int) -> bool:
    """A forest with several targets has those on its first axis, and the rows on its second."""
    return not isinstance(value, np.ndarray) or rows in value.shape[: 2 if value.ndim == 3 else 1]


def _as_extra(name: str, value: Any, rows: int) -> Array:
    if name != "class_labels":
        return np.reshape(value, (rows, -1))
    return np.tile(np.concatenate(value) if isinstance(value, list) else value, (rows, 1))
