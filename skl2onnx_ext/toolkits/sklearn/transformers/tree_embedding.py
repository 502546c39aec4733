"""RandomTreesEmbedding: the leaf that a row reaches in each tree, one-hot encoded."""

from __future__ import annotations

from typing import Any

from ....frontend.context import Context
from ....frontend.trees import emit_trees
from ....ir.table import Table
from .encoders import encode_one_hot


def emit_tree_embedding(context: Context, model: Any, table: Table) -> Table:
    leaves = Table.from_tensor(emit_trees(context, model, table).margin, "leaves")
    return encode_one_hot(context, model.one_hot_encoder_, leaves)
