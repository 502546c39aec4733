"""What a file records about its model. docs/inputs.md lists the fields."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from ..ir.plan import to_json
from ..onnx_utils import metadata
from ..onnx_utils.contract import contract_to_json
from ..program.contributions import Contributions
from ..program.program import Program
from ..registry.lookup import toolkits_among
from ..registry.structure import final_estimator
from ..registry.table import declared_entry, registered_base
from ..utils.class_names import package_of
from ..utils.versions import VERSION, version_of
from .input_contract import contract_of
from .trees import LoweredTrees
from .widest_tensor import widest_row_bytes


def fields_of(program: Program, inputs: Sequence[Mapping[str, Any]], lowered: Sequence[LoweredTrees]) -> dict[str, Any]:
    """`inputs` has the entries of the inputs that take the data."""
    options = [
        (node.path, {name: value for name, value in node.explicit.items() if name not in ("zipmap", "check")})
        for node in program.nodes
    ]
    fields = {
        "versions": _versions([node.model for node in program.nodes]),
        "options": {path: each for path, each in options if each},
        "inputs": inputs,
        "contract": contract_to_json(contract_of(program)),
        "outputs": [{"name": each.name, "role": each.role} for each in program.outputs],
        "classes": program.classes,
        "widest_row_bytes": widest_row_bytes(program),
    }
    final, width = final_estimator(program.model), program.outputs[0].value.width
    if (combination := declared_entry(final).combination(final)) and len(combination.names or ()) == width:
        fields["targets"] = combination.names
    elif program.classes is None and len(program.target_names or ()) == width:
        fields["targets"] = program.target_names
    if program.function is not None:
        fields["function"] = program.function.fields
    if program.classes is not None and not program.reference.has_probabilities:
        fields["has_probabilities"] = False
    if width == 1 and program.predicts_a_matrix:
        fields["predict_ndim"] = 2
    if (trees := program.trees_with_offset) is not None:
        fields["offset"] = {"name": metadata.OFFSET, "default": trees.ensemble.default_offset}
    if causes := [each.message for each in program.rejections if each.is_unreadable]:
        fields["unreadable"] = list(dict.fromkeys(causes))
    # A model counts once, even if it is called twice, or its margin and its leaves have the same plan.
    last_use = {id(each.call.node.model): each for each in lowered}.values()
    plans = Counter((each.call.node.path, plan) for each in last_use for plan in dict.fromkeys(each.plans))
    return {**fields, "plans": [{"step": path, "models": n, **to_json(plan)} for (path, plan), n in plans.items()]}


def fields_of_contributions(contributions: Contributions, new_names: Mapping[str, str]) -> dict[str, Any]:
    """`new_names` has those of the tensors that the file has renamed."""
    scores = [
        {
            "steps": list(dict.fromkeys(term.call.node.path for term in score.terms)),
            "models": len(score.terms),
            "scale": score.scale,
            "favours": favoured,
        }
        for score in contributions.scores
        for favoured in score.favoured
    ]
    fields: dict[str, Any] = {"contributions": contributions.names, "explained_scores": scores}
    if (linear := contributions.linear) is not None:
        fields["baseline"] = "scaler" if linear.uncentered is None else "sample"
    if contributions.reasons is not None:
        fields["reasons_from"] = new_names.get(contributions.values.name, contributions.values.name)
    return fields


def _versions(estimators: Sequence[Any]) -> dict[str, str]:
    packages = ["skl2onnx", "onnx", "sklearn", *(each.package for each in toolkits_among(estimators))]
    registered = (base for each in estimators if (base := registered_base(type(each))))
    packages += [name for name in map(package_of, registered) if version_of(name) != "unknown"]
    return {"skl2onnx_ext": VERSION, **{package: version_of(package) for package in packages}}
