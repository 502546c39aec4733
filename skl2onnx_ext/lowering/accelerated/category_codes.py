"""The inputs of a categorical forest: its numerical features, and columns of codes in place of its category sets."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...ir.forest import Splits
from ...onnx_utils.builder import Value
from ...passes.folding.features import SetMembership
from ...utils.arrays import I32
from ..features.feature_matrix import emit_feature_matrix
from ..features.gather import KeyedTensor
from ..features.lookups import TreeEmitter, emit_lookups
from ..folded_ensemble import FoldedEnsemble


@dataclass(frozen=True, eq=False)
class CategoricalInputs:
    features: Value
    codes: Value
    #: The column of `codes` that each group of the `SetTable` tests.
    group_columns: Sequence[int]
    #: Renumbered to the columns of `features`, followed by one for each set.
    splits: Splits


def emit_categorical_inputs(
    sources: Sequence[KeyedTensor], folded: FoldedEnsemble, emit_trees: TreeEmitter | None
) -> CategoricalInputs:
    """`folded` has category sets in place of its one-hot features."""
    table = folded.set_table
    codes = emit_lookups(sources, table.codes, I32, emit_trees)
    if numerical := [each for each in folded.features if not isinstance(each, SetMembership)]:
        x = emit_feature_matrix(sources, numerical, folded.dtype, emit_trees)
    else:  # the function needs at least one column
        x = KeyedTensor(codes.value.cast(folded.dtype), {})
    position: dict[Hashable, int] = {each: x.value.width + i for each, i in table.position.items()}
    position.update(x.position)
    column = np.array([position[each] for each in folded.features])
    splits = replace(folded.splits, feature=column[folded.splits.feature])
    return CategoricalInputs(x.value, codes.value, [codes.position[each] for each in table.codes], splits)
