"""`verify`: runs the file and the model on the given rows and on synthetic ones, and reports the differences."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import onnx

from ..casts import RoundToFloat
from ..combining import require_single_model
from ..errors import ColumnTypeError, ExportError, InputError, OptionError, short_message
from ..frontend.context import Context
from ..frontend.contributions.terms import emit_total, margin_of
from ..frontend.options import PLUGIN_OPTIONS
from ..frontend.reading import parse_once
from ..onnx_utils import metadata
from ..onnx_utils.accelerator import has_accelerated_nodes, installed_library
from ..onnx_utils.files import ModelSource, read_onnx
from ..probing.probes import take_rows, width_of
from ..program.reference import Reference, reference_of
from ..registry.lookup import standalone_toolkit_of
from ..registry.samples import read_sample
from ..registry.structure import descendants
from ..serving.signature import input_specs
from ..serving.tensors import tensors_for
from ..utils.arrays import Array
from ..utils.frames import FrameKind
from .batches import Batch, BatchMaker, Budget
from .contributions import require_additive
from .conversion import Conversion, convert_for_analysis
from .file_categories import categories_in
from .onnx_model import IncomparableError, OnnxModel
from .python_inputs import as_declared, in_training_order
from .report import NOT_INSTALLED, Report, WrongRow
from .runner import ACCELERATOR_CAUSE, Result, judge, label_thresholds, run_batches
from .steps import explain
from .tolerance import default_tolerance, uniform_tolerance
from .usage import ColumnUsage, ModelUsage, usage_of

_MAX_EXAMPLES = 3
_BUDGET = Budget(
    random_rows=500,
    special_rows=500,
    listed_rows=5000,
    splits=200_000,
    attempts=8,
    retries=31,
    small_calls=5000,
    values_per_batch=4_000_000,
)
#: Every row runs through every tree, so a model with many trees gets fewer splits, but never below the minimum.
_SPLITS_TIMES_TREES, _MIN_SPLITS = 10**8, 20_000
_ROUNDING = "within rounding error of a threshold or of a tie"


def verify(
    model: Any,
    onx: ModelSource,
    X: Any,
    *,
    made_up_rows: bool = True,
    tolerance: float | None = None,
    all_splits: bool = False,
) -> Report:
    """Compares every output of an ONNX file from any converter with its Python model.

    Besides the rows of `X` it tries synthetic ones, unless `made_up_rows` is false: on both sides of each split, and
    with special values. A very large model gets a sample of its splits, unless `all_splits` is true. `tolerance` is
    the error allowed relative to the largest prediction. By default each prediction is judged on its own scale.
    """
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise OptionError(f"tolerance must be a finite number from 0 up, not {tolerance!r}.")
    proto = read_onnx(onx)
    require_single_model(model)
    X, kind = read_sample(X)
    X = toolkit.select_columns(model, X) if (toolkit := standalone_toolkit_of(model)) else in_training_order(model, X)
    tensors_for(input_specs(proto), X)  # names a missing column before the model can fail on it
    if X.shape[0] == 0:
        raise InputError("X has no rows. Give at least one.")
    try:
        with parse_once():
            return _Verification(model, proto, X, kind).report(made_up_rows, tolerance, all_splits)
    except IncomparableError as error:
        return Report(X.shape[0], problem=str(error))


@dataclass(eq=False)
class _Verification:
    model: Any
    proto: onnx.ModelProto
    X: Any
    frame_kind: FrameKind
    notes: list[str] = field(default_factory=list)
    #: The options for converting the model again, by the path of the step.
    options: dict[str, Any] = field(default_factory=dict)

    def report(self, made_up_rows: bool, relative: float | None, all_splits: bool) -> Report:
        file = OnnxModel.load(self.proto, self.model, metadata.options_in(self.proto))
        is_accelerated = has_accelerated_nodes(self.proto)
        if library := installed_library() if is_accelerated else None:
            file = file.with_accelerator(self.proto, library)
        conversion = self._analyse(made_up_rows)
        context = conversion.context if conversion else None
        python = self._python_model(file, context)
        given = self._given_batch(python)
        if given.python.is_dropped is not None and (n_dropped := given.python.is_dropped.sum()):
            self.notes.append(
                f"{n_dropped} of the given rows were not compared, because handleInvalid='skip' drops them."
            )
        if names := file.uncompared_outputs(given.python):
            self.notes.append(f"The outputs {names} were not compared, because the model has no counterpart for them.")

        usage = usage_of(conversion) if conversion else ModelUsage([ColumnUsage() for _ in range(width_of(self.X))])
        usage = replace(usage, max_integer=file.signature.max_integer)
        maker = BatchMaker(python, usage, _budget(usage, all_splits), self._narrowed)
        ordinary = [given, *maker.random()]
        batches = chain(ordinary[:1], maker.special(), maker.at_splits(), ordinary[1:]) if made_up_rows else [given]
        runs = (run for batch in batches for run in run_batches(file, [batch], _BUDGET.small_calls))
        first, samples = next(runs), [each.python for each in ordinary]
        if relative is None:
            tolerance = default_tolerance(self.model, context, samples, first.branches[0][1].dtype, self._is_our_file)
        else:
            tolerance = uniform_tolerance(relative, samples if made_up_rows else samples[:1])
        thresholds = label_thresholds(self.model, usage.ensembles)
        report = self._summary((judge(run, tolerance, thresholds) for run in chain([first], runs)), python)
        report = replace(report, tolerance=tolerance.relative, notes=self.notes)
        if report.ok and "contributions" in metadata.read(self.proto):
            report = self._with_contributions_checked(report, file)
        if is_accelerated:
            report = replace(report, accelerator=library.instruction_set if library else NOT_INSTALLED)
        return _with_coverage(report, maker) if made_up_rows else report

    def _with_contributions_checked(self, report: Report, file: OnnxModel) -> Report:
        if (own := self._own_graph) is None:
            return replace(report, notes=[*report.notes, "The contributions were not checked."])
        try:
            margin = emit_total(margin_of(own.context, self.model))
            require_additive(self.proto, file, own.context, margin, self._narrowed)
        except (IncomparableError, ExportError) as error:
            return replace(report, problem=str(error))
        return report

    def _python_model(self, file: OnnxModel, context: Context | None) -> Reference:
        options = metadata.options_in(self.proto)
        python = reference_of(self.model, options=options, extras=file.extras, frame_kind=self.frame_kind)
        rounds_input = options.get("precision") == "float" and (not context or context.precision.float32_only)
        return replace(python, prepare=RoundToFloat().transform) if rounds_input else python

    def _given_batch(self, python: Reference) -> Batch:
        try:
            return Batch(self.X, replace(python, are_rows_given=True).predict(self.X))
        except Exception as error:  # each library has its own exception classes
            raise InputError(f"The model cannot predict X: {type(error).__name__}: {short_message(error)}") from error

    @cached_property
    def _is_our_file(self) -> bool:
        return bool(metadata.read(self.proto))

    @cached_property
    def _narrowed(self) -> Any:
        return as_declared(self.X, input_specs(self.proto))

    def _converted(self, is_dry_run: bool = True) -> Conversion:
        return convert_for_analysis(self.model, self._narrowed, self.options, is_dry_run, self.frame_kind)

    def _analyse(self, is_needed: bool) -> Conversion | None:
        """A dry run with the file's options. Categories that neither the model nor `X` gives come from the file."""
        for path, given in metadata.read(self.proto).get("options", {}).items():
            self.options[path] = {name: value for name, value in given.items() if name in PLUGIN_OPTIONS}
        try:
            try:
                return self._converted()
            except OptionError:  # they name the steps of a different model
                self.options.clear()
                return self._converted()
            except ColumnTypeError:
                whole = self.options.setdefault("", {})
                whole["categories"] = {**categories_in(self.proto, self._narrowed), **whole.get("categories", {})}
                return self._converted()
        except ExportError as error:
            if is_needed:
                self.notes.append(f"No synthetic rows reach the splits, because the model could not be read. {error}")
            return None

    @cached_property
    def _own_graph(self) -> Conversion | None:
        """The model converted again, which shows how a file of ours rounds between its steps."""
        if not self._is_our_file:
            return None
        try:
            return self._converted(is_dry_run=False)
        except ExportError:
            return None

    def _is_rounding(self, result: Result, python: Reference) -> Array:
        """`[rows]`"""
        rows, found = np.flatnonzero(result.differences.any), np.zeros(len(result.run.batch), bool)
        if len(rows) and len(list(descendants(self.model))) > 1 and (own := self._own_graph):
            X = take_rows(result.run.batch.X, rows)
            found[rows] = explain(own.context, python, X).is_rounding
        return found

    def _summary(self, results: Iterator[Result], python: Reference) -> Report:
        """A given row counts as different whatever the cause. A synthetic one does not if the cause is rounding."""
        scores, labels, wrong, examples = list[Array](), list[Array](), list[Array](), list[WrongRow]()
        largest, certain = 0.0, {ACCELERATOR_CAUSE}
        for result in results:
            found, is_given = result.differences, result.run.batch.probe is None
            is_rounding = self._is_rounding(result, python)
            counts = ~is_rounding | is_given
            for collected, each in ((scores, found.scores), (labels, found.labels), (wrong, found.any)):
                collected.append(each & counts)
            largest = max(largest, float(found.errors[counts].max(initial=0)))
            for i in np.flatnonzero(wrong[-1])[: min(_MAX_EXAMPLES - len(examples), _MAX_EXAMPLES if is_given else 1)]:
                if spelling := result.missing_text_cause(int(i), python):
                    certain.add(spelling)
                rounding = f"the row is {_ROUNDING}" if is_rounding[i] else None
                examples.append(result.describe(int(i), spelling or rounding))
        cause = None
        if np.concatenate(scores).mean() > 0.9:
            cause = (
                "nearly every row differs: the file has a different link function, base score, column order or model"
            )
        elif np.concatenate(labels).any() and not np.concatenate(scores).any():
            cause = "the scores agree, so the file has a different class order or decision threshold"
        return Report(
            rows_given=len(wrong[0]),
            rows_made_up=sum(map(len, wrong[1:])),
            rows_differing=np.flatnonzero(np.concatenate(wrong)).tolist(),
            labels_differing=np.flatnonzero(np.concatenate(labels)).tolist(),
            largest_error=largest,
            examples=[replace(each, cause=cause) if cause and each.cause not in certain else each for each in examples],
        )


def _budget(usage: ModelUsage, all_splits: bool) -> Budget:
    n_trees = sum(each.trees.n_trees for each in usage.ensembles) or 1
    affordable = int(np.clip(_SPLITS_TIMES_TREES // n_trees, _MIN_SPLITS, _BUDGET.splits))
    return replace(_BUDGET, splits=2**62 if all_splits else affordable)


def _with_coverage(report: Report, maker: BatchMaker) -> Report:
    """Adds how far the synthetic rows got."""
    notes, limit = [*report.notes, *filter(None, [maker.problem])], maker.budget.splits
    if maker.n_splits > limit:
        notes.append(f"The model is large, so {limit} of its splits were sampled. all_splits=True tries all.")
    return replace(report, splits=maker.n_splits, splits_reached=maker.n_splits_reached, notes=notes)
