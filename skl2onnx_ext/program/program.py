"""`Program`: the description of a whole model. To learn something about a model, read this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..ir.ctr import Ctr
from ..ir.ensemble import Ensemble
from ..ir.table import Column, Table
from ..onnx_utils.builder import Graph, Value
from ..passes.shift_thresholds import RoundingErrors
from .contributions import Contributions
from .estimator_tree import EstimatorNode
from .inputs import ModelInputs
from .parts import Rejection, Step, TracedCode, TreeCall
from .predictions import FunctionFacts, Output
from .reference import Reference

#: See `Ensemble.categories_by_column`.
CategoriesByColumn = Mapping[str, Sequence[Any] | None]


@dataclass(frozen=True, eq=False)
class Program:
    #: The model and all estimators that it uses, each with its options.
    root: EstimatorNode
    inputs: ModelInputs
    #: In the order in which they finish, so an estimator comes after those inside it.
    steps: tuple[Step, ...]
    trees: tuple[TreeCall, ...]
    rejections: tuple[Rejection, ...]
    traced_code: tuple[TracedCode, ...]
    #: The estimators that went to skl2onnx or to a user's converter.
    delegated: tuple[Any, ...]
    #: Those for which the user has registered a converter.
    custom: tuple[Any, ...]
    outputs: tuple[Output, ...]
    #: See `ModelOutputs.classes`.
    classes: Any
    #: Whether Python gives a single value for each row as `[rows, 1]`, and not as `[rows]`.
    predicts_a_matrix: bool
    contributions: Contributions | None
    reference: Reference
    #: For the calls that split on inexact values: the rounding error of each of the ensemble's columns. See
    #: `passes/shift_thresholds.py`.
    rounding_errors: Mapping[TreeCall, RoundingErrors] = field(default_factory=dict)
    #: The names of values that the file computes although no output needs them.
    kept_values: tuple[str, ...] = ()
    function: FunctionFacts | None = None
    #: The names of the columns that the user's own `predict` gives.
    target_names: Sequence[str] | None = None
    #: The columns that a model encodes for its own use, so that they are in no step's result.
    inner_columns: Sequence[Column] = ()

    @property
    def model(self) -> Any:
        return self.root.model

    @property
    def graph(self) -> Graph:
        """It has the nodes of every step but the trees. Whatever is added to it later changes none of its values."""
        return self.inputs.graph

    @cached_property
    def nodes(self) -> Sequence[EstimatorNode]:
        return self.root.subtree()

    @cached_property
    def ensembles(self) -> Mapping[int, Ensemble]:
        """By the id of the tree model."""
        return {id(call.node.model): call.ensemble for call in self.trees}

    @cached_property
    def columns(self) -> Sequence[Column]:
        """All that its steps give, and that its trees test."""
        found = [column for step in self.steps if isinstance(step.result, Table) for column in step.result.columns]
        for ensemble in self.ensembles.values():
            found += [column for column in ensemble.columns if isinstance(column, Column)]
            for tables in dict.fromkeys(column.tables for column in ensemble.columns if isinstance(column, Ctr)):
                found += tables.elements
        return [*found, *self.inner_columns]

    @cached_property
    def categories_by_column(self) -> CategoriesByColumn:
        """Without the columns that reach the trees only as the user's code has changed them."""
        recoded = {column.name for code in self.traced_code for column in code.columns}
        found = (pair for each in self.ensembles.values() for pair in each.categories_by_column.items())
        return {name: each for name, each in found if name not in recoded}

    @property
    def label(self) -> Value | None:
        """If the model gives one for each row."""
        first = self.outputs[0]
        has_one = first.role in ("label", "output_label") and first.value.width == 1
        return first.value if has_one and self.classes is not None and np.ndim(self.classes[0]) == 0 else None

    @property
    def trees_with_offset(self) -> TreeCall | None:
        return next((call for call in self.trees if call.offset is not None), None)

    def has_custom_converter(self, model: Any) -> bool:
        return any(each is model for each in self.custom)
