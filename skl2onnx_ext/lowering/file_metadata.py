"""What a file records about its model. docs/inputs.md lists the fields."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from ..frontend.describe import Export
from ..ir.plan import to_json
from ..onnx_utils import metadata
from ..program.reference import reference_of
from ..registry.lookup import toolkits_among
from ..registry.structure import final_estimator
from ..registry.table import declared_entry, registered_base
from ..utils.class_names import package_of
from ..utils.versions import VERSION, version_of


def fields_of(export: Export, inputs: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """`inputs` has the entries of the inputs that take the data."""
    context, model = export.context, export.context.request.model
    options = {
        node.path: {name: value for name, value in node.explicit.items() if name not in ("zipmap", "check")}
        for node in context.options.nodes
    }
    fields = {
        "versions": _versions([node.model for node in context.options.nodes]),
        "options": {path: each for path, each in options.items() if each},
        "inputs": inputs,
        "classes": export.classes,
    }
    final, width = final_estimator(model), export.outputs[0].value.width
    if (combination := declared_entry(final).combination(final)) and len(combination.names or ()) == width:
        fields["targets"] = combination.names
    if export.classes is not None and not reference_of(model).has_probabilities:
        fields["has_probabilities"] = False
    if width == 1 and context.predicts_a_matrix(model):
        fields["predict_ndim"] = 2
    if (trees := export.trees_with_offset) is not None:
        fields["offset"] = {"name": metadata.OFFSET, "default": trees.ensemble.default_offset}
    if export.contributions is not None:
        fields["contributions"] = export.contributions.names
    # A model counts once even if its margin and its leaves have the same plan.
    uses = dict.fromkeys((model_id, plan) for (model_id, _), plan in context.log.plans.items())
    plans = Counter(plan for _, plan in uses)
    return {**fields, "plans": [{"step": path, "models": n, **to_json(plan)} for (path, plan), n in plans.items()]}


def _versions(estimators: Sequence[Any]) -> dict[str, str]:
    packages = ["skl2onnx", "onnx", "sklearn", *(each.package for each in toolkits_among(estimators))]
    registered = (base for each in estimators if (base := registered_base(type(each))))
    packages += [name for name in map(package_of, registered) if version_of(name) != "unknown"]
    return {"skl2onnx_ext": VERSION, **{package: version_of(package) for package in packages}}
