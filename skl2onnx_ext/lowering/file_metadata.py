"""What a file records about its model. docs/inputs.md lists the fields."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..frontend.context import Context
from ..frontend.describe import Export
from ..ir.plan import to_json
from ..onnx_utils import metadata
from ..registrations import registered_base
from ..registry.lookup import boosters_among, library_of
from ..toolkits.sklearn.entries import REGISTRY
from ..toolkits.spark.pipeline import is_spark_model
from ..utils.class_names import isinstance_by_name, package_of
from ..utils.versions import VERSION, version_of

_ALWAYS_TWO_AXES = ("sklearn._MultiOutputEstimator", "sklearn._BaseChain", "skl2onnx_ext.MultiOutput")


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
    final, width = REGISTRY.final_estimator(model), export.outputs[0].value.width
    is_named = isinstance_by_name(final, "skl2onnx_ext.MultiOutput") and isinstance(final.models, Mapping)
    if is_named and len(final.models) == width:
        fields["targets"] = list(final.models)
    if export.classes is not None and not (hasattr(model, "predict_proba") or is_spark_model(model)):
        fields["has_probabilities"] = False
    if width == 1 and _predicts_a_matrix(context, model):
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
    packages = ["skl2onnx", "onnx", "sklearn", *(each.package for each in boosters_among(estimators))]
    registered = (base for each in estimators if (base := registered_base(type(each))))
    packages += [name for name in map(package_of, registered) if version_of(name) != "unknown"]
    return {"skl2onnx_ext": VERSION, **{package: version_of(package) for package in packages}}


def _predicts_a_matrix(context: Context, model: Any) -> bool:
    """Whether Python gives a single value for each row as `[rows, 1]`, and not as `[rows]`."""
    model = REGISTRY.final_estimator(model)
    if id(model) in context.log.traced_ndim:
        return context.log.traced_ndim[id(model)] == 2
    if not hasattr(model, "predict") or isinstance_by_name(model, *_ALWAYS_TWO_AXES):
        return True
    if library := library_of(model):
        return library.predicts_a_matrix(model)
    if isinstance_by_name(model, "sklearn.TransformedTargetRegressor"):
        return bool(model._training_dim == 2)
    if isinstance_by_name(model, "skl2onnx_ext.Average") and not REGISTRY.is_classifier(model):
        return _predicts_a_matrix(context, REGISTRY.sub_estimators(model)[0][1])
    return isinstance_by_name(model, "sklearn.RegressorMixin") and np.ndim(getattr(model, "coef_", 0)) == 2
