"""The passes in their order. Each takes the `Editor` of one graph or subgraph."""

from collections.abc import Callable

import onnx

from ..onnx_utils import metadata
from ..onnx_utils.protos import drop_uncalled_functions
from . import Rewritten
from .editor import EditedFile, Editor
from .forests.symmetric import replace_symmetric_trees
from .forests.tree_operators import replace_tree_operators
from .opsets import raise_opset
from .shap import claim_shap_call
from .text.fusion import fuse_text
from .whole_batches import drop_large_batch_branches, inline_shared_branches, unroll_chunk_loops, widest_row_bytes

_PASSES: tuple[Callable[[Editor], None], ...] = (
    drop_large_batch_branches,
    replace_tree_operators,
    replace_symmetric_trees,
    unroll_chunk_loops,
    fuse_text,
)
_STRATEGIES = {"tree_operator": "accelerated_forest", "symmetric_row_major": "accelerated_symmetric_forest"}


def with_native_calls(model: onnx.ModelProto) -> Rewritten:
    file = EditedFile(inline_shared_branches(model))
    if not raise_opset(file.model):
        return Rewritten(model)
    claim_shap_call(file)
    for each in _PASSES:
        file.apply(each)
    if not file.has_new_calls:
        return Rewritten(model)
    row_bytes = widest_row_bytes(file, file.model.graph)
    if file.is_ours:
        _update_metadata(file.model, row_bytes)
    return Rewritten(drop_uncalled_functions(file.model), row_bytes)


def _update_metadata(model: onnx.ModelProto, row_bytes: int) -> None:
    fields = metadata.read(model)
    for plan in (each for each in fields.get("plans", ()) if each["strategy"] in _STRATEGIES):
        kept = {name: plan[name] for name in ("step", "models", "reason") if name in plan}
        kept["strategy"] = _STRATEGIES[plan["strategy"]]
        plan.clear()
        plan.update(kept)
    fields["widest_row_bytes"] = max(row_bytes, fields.get("widest_row_bytes", 0))
    del model.metadata_props[[each.key for each in model.metadata_props].index(metadata.KEY)]
    metadata.write(model, **fields)
