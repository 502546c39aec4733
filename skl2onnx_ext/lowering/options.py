"""What the caller allows the lowering of one tree model to do."""

from dataclasses import dataclass

from ..onnx_utils.builder import Target

_HELPER_OPERATORS = (
    *("If", "Loop", "Shape", "Size", "Slice", "Pad", "Squeeze", "Expand", "Transpose", "Reshape", "Concat", "Cast"),
    *("Gather", "GatherElements", "ScatterND", "TopK", "MatMul", "MatMulInteger", "ReduceSum", "Greater", "Identity"),
    *("LessOrEqual", "IsNaN", "Where", "Neg", "Add", "Sub", "Mul", "Div", "Min", "Max", "Conv"),
)


@dataclass(frozen=True)
class LoweringOptions:
    target: Target
    #: The `trees` option: "auto", "operator", "tensor" or "accelerated".
    trees: str = "auto"
    #: The number of tree models in the file.
    n_models: int = 1

    @property
    def allows_helper_operators(self) -> bool:
        """Whether nodes may be added only for the sake of speed."""
        return self.trees != "operator" and self.target.subgraphs and all(map(self.target.allows, _HELPER_OPERATORS))

    def operator_version(self, values_per_leaf: int) -> int | None:
        """5 for TreeEnsemble, 3 for TreeEnsembleRegressor of any opset, or None if tree operators are ruled out."""
        if self.trees == "tensor":
            return None
        if self.trees == "accelerated":
            return 3
        if self.target.allows_ml("TreeEnsemble", since=5) and values_per_leaf == 1:
            return 5
        return 3 if self.target.allows_ml("TreeEnsembleRegressor") or self.trees == "operator" else None
